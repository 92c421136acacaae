// A cluster that was made by hand is adopted, taken over and upgraded. On bare metal, that is done in place.
import { minorOf } from '../../../model/cluster/managed/version';
import { isServer } from '../../../model/machine/roles';
import { kernel, SECOND } from '../kernel';
import type { World } from '../world';
import { addWorkloads } from '../world/kubernetes';
import type { Cluster } from '../world/kubernetes/cluster';
import { makeClusterByHand, withOwnRegistries } from '../world/kubernetes/control-plane/hand-made';
import { BareMetal } from '../world/platforms/bare-metal';
import { FAILING_INSTALL } from '../world/platforms/bare-metal/jobs';
import type { Actions, Turn } from './action';
import { edit, write } from './people/edits';
import { fileOf } from './people/manifests';
import { adminOf, persist, somebody } from './people/tokens';

const NAME = 'depot';
const INSTALL = 'install-kubernetes {{version}}';

/** A person looks a few times, and then turns to something else. */
async function comesTrue(condition: () => unknown) {
  for (let looks = 0; looks < 30 && !condition(); looks++) await kernel.sleep(SECOND);
  return Boolean(condition());
}

const machinesIn = ({ records }: World) =>
  [...records.machines.values()].filter(({ spec }) => spec.cluster === NAME);

function makeCluster({ world, random, say }: Turn) {
  const racks = world.platforms.get('racks');
  const servers = racks instanceof BareMetal ? [...racks.servers.values()] : [];
  const free = servers.filter(({ host, uid, note, isNode }) => host.isOn && !uid && !note && !isNode).length;
  if (free === 0 && random.chance(0.8)) return undefined;
  const made = {
    name: NAME,
    distribution: random.pick(['kubeadm', 'kubeadm', 'rke2', 'k3s'] as const)!,
    servers: (free === 0 || free > 4) && random.chance(0.4) ? (3 as const) : (1 as const),
    workers: free === 1 ? 0 : random.between(0, 1),
  };
  say(`a person makes the ${made.distribution} cluster ${NAME} by hand`, NAME);
  const { cluster } = makeClusterByHand(free > 0 ? racks! : world.platforms.get('cloud')!, made);
  if (random.chance(0.3)) addWorkloads(cluster, random);
  return cluster;
}

async function adopt(turn: Turn, { manifest, kubelets, distribution }: Cluster) {
  const { world, random, say } = turn;
  const admin = adminOf(world);
  const { provider, isBareMetal } = [...kubelets.keys()][0]!;
  const platform = world.platforms.get(provider);
  if (!platform) return;
  say(`admin adopts the nodes of ${NAME} into pools`, NAME);
  // Tenure can fetch the keys from a host on which it logs in.
  const { kubeconfig } = manifest.spec;
  const spec = isBareMetal && random.chance(0.5) ? { distribution, kubeconfig } : manifest.spec;
  if (!world.records.clusters.has(NAME)) await write(turn, admin, fileOf(turn, 'Cluster', NAME, spec));
  // An RKE2 or k3s server takes a moment to give a new Node its roles.
  await kernel.sleep((distribution === 'kubeadm' ? 2 : 20) * SECOND);
  const candidates = await persist(turn, () => admin.tenure.adoptions.plan({ cluster: NAME, provider }));
  for (const candidate of candidates.filter(({ refusal }) => !refusal)) {
    const { roles } = candidate;
    const pool = `${NAME}-${isServer(roles) ? 'control' : 'apps'}`;
    const template = {
      provider,
      instance: isBareMetal ? {} : platform.instance(random),
      cluster: NAME,
      roles,
    };
    const inPlace = isBareMetal ? { install: random.chance(0.2) ? FAILING_INSTALL : INSTALL } : undefined;
    if (!world.records.pools.has(pool)) {
      const file = fileOf(turn, 'Pool', pool, { replicas: 0, template, inPlace });
      if (!isBareMetal) Object.assign(file.metadata.annotations!, withOwnRegistries(distribution));
      await write(turn, admin, file);
    }
    await admin.tenure.adoptions.adopt({ cluster: NAME, provider, pool }, [candidate]);
  }
  await comesTrue(() => machinesIn(world).every(({ status }) => status.phase === 'Running'));
}

const setVersion = (turn: Turn, version: string) =>
  edit(
    turn,
    { kind: 'Cluster', name: NAME, what: `version ${version}`, who: adminOf(turn.world) },
    (spec) => {
      spec.version = version;
    },
  );

/** Goes on from wherever the cluster has got to. */
async function takeOverAndUpgrade(turn: Turn) {
  const { world, random, say } = turn;
  const record = () => world.records.clusters.get(NAME);
  const cluster = world.clusters.get(NAME) ?? (record() ? undefined : makeCluster(turn));
  if (!cluster || cluster.kubelets.size === 0 || record()?.deletion) return;
  if (!record()?.managed) {
    await adopt(turn, cluster);
    await setVersion(turn, cluster.api.version);
    if (!(await comesTrue(() => record()?.status.version))) return;
  } else if (random.chance(0.7)) return;

  const current = record()?.spec.version;
  if (!current) return;
  const minor = minorOf(current);
  await setVersion(turn, current.replace(`.${minor}.`, `.${minor + random.pick([1, 1, 1, 1, -1])!}.`));
  const upgraded = () => machinesIn(world).find(({ status }) => status.maintenance?.upgrade);
  if (!(await comesTrue(upgraded))) return;
  const [{ metadata, owner }, who] = [upgraded()!, somebody(turn, 'operator')];
  say(`${who.name} asks to upgrade machine ${metadata.name}`, metadata.name);
  await persist(turn, () =>
    who.tenure.machines.maintain(metadata.name, 'upgrade', { force: random.chance(0.5) }),
  );
  if (world.records.pools.get(owner!.name)?.spec.inPlace?.install !== FAILING_INSTALL) return;
  await comesTrue(() => upgraded()?.status.maintenance!.problem);
  await edit(
    turn,
    { kind: 'Pool', name: owner!.name, what: 'install' },
    (spec) => (spec.inPlace = { install: INSTALL }),
  );
}

export const takeoverActions: Actions = {
  takeOverAndUpgrade: { weight: 0.8, isEssential: true, run: takeOverAndUpgrade },
};
