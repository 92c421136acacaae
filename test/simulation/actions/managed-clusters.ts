// The clusters that Tenure founds.
import { minorOf } from '../../../model/cluster/managed/version';
import { TenureError } from '../../../model/problem';
import type { ClusterRecord } from '../../../model/stored/owners';
import { kernel } from '../kernel';
import { fromPem } from '../substitutes/x509';
import { OTHER_STORE } from '../world';
import { NETWORK_PLUG_IN } from '../world/kubernetes/control-plane/founding';
import type { Actions, Turn } from './action';
import { fillSnapshotStore, snapshotAndRestore } from './cluster-restores';
import { applyServerPool, createServer } from './control-planes';
import { edit, think, write } from './people/edits';
import { fileOf } from './people/manifests';
import { drawFate, drawPrecondition, isCrowded } from './people/targets';
import { adminOf, persist, somebody, withOptions } from './people/tokens';

const NAME = 'lab';
const ADD_ONS = `${NAME}-add-ons`;
export const SUFFIXES = { kubeadm: '', rke2: '+rke2r1', k3s: '+k3s1' };

/** Without a network plug-in, no Node of a kubeadm cluster turns Ready. The last object may lack its namespace. */
function writeAddOns({ world, random }: Turn, hasNetwork: boolean) {
  const object = (apiVersion: string, kind: string, name: string, namespace: string, rest: object) =>
    JSON.stringify({ apiVersion, kind, metadata: { name, namespace }, ...rest });
  const data = { stamp: String(world.people.stamp()) };
  const objects = [
    ...(hasNetwork ? [object('apps/v1', 'DaemonSet', NETWORK_PLUG_IN, 'kube-system', { spec: {} })] : []),
    object('v1', 'ConfigMap', 'settings', random.chance(0.05) ? 'missing' : 'default', { data }),
  ];
  world.writeSecret(ADD_ONS, objects.join('\n---\n'));
}

async function foundCluster(turn: Turn) {
  const { world, random, say } = turn;
  if (world.records.clusters.has(NAME) || isCrowded(world)) return;
  const distribution = random.pick(['kubeadm', 'kubeadm', 'rke2', 'k3s'] as const)!;
  const [virtualIp, number] = [random.chance(0.4), Number(world.people.stamp())];
  const hasNetwork = random.chance(0.75);
  const spec = {
    distribution,
    version: `v1.${random.between(31, 33)}.1${SUFFIXES[distribution]}`,
    endpoint: {
      host: virtualIp ? `172.16.${(number >> 7) % 256}.${1 + (number % 128)}` : `${NAME}-${number}.example`,
      virtualIp,
    },
    addons: [{ secret: ADD_ONS }],
    keepSnapshots: random.pick([1, 2, undefined]),
    snapshots: random.pick([
      undefined,
      undefined,
      { store: OTHER_STORE },
      { schedule: '0 3 * * 0', store: OTHER_STORE },
    ]),
    renewAfter: random.pick(['1d', '30d', undefined, undefined, undefined]),
  };
  say(
    `admin applies cluster ${NAME}, to be founded with ${spec.version}${hasNetwork ? '' : ' and no network'}`,
    NAME,
  );
  writeAddOns(turn, hasNetwork);
  world.controlPlanes.firstPullMs = random.pick([0, 0, 8_000])!;
  await write(turn, adminOf(world), fileOf(turn, 'Cluster', NAME, spec), { createOnly: true });
  const cluster = { name: NAME, distribution };
  if (random.chance(0.8)) return applyServerPool(turn, cluster, random.pick([1, 1, 3, 3])!, true);
  await Promise.allSettled([createServer(turn, cluster, false), createServer(turn, cluster, false)]);
  return undefined;
}

/** An action on the cluster, if Tenure has it. */
const onCluster = (weight: number, run: (turn: Turn, cluster: ClusterRecord) => unknown) => ({
  weight,
  run(turn: Turn) {
    const cluster = turn.world.records.clusters.get(NAME);
    return cluster && run(turn, cluster);
  },
});

async function deleteCluster(turn: Turn, cluster: ClusterRecord) {
  const [who, { name }] = [somebody(turn), cluster.metadata];
  const options = { ...drawPrecondition(turn, cluster), ...drawFate(turn) };
  turn.say(`${who.name} deletes cluster ${name}${withOptions(options)}`, name);
  await think(turn);
  return persist(turn, () => who.tenure.clusters.delete(name, options));
}

export async function takeAndDownloadSnapshot(turn: Turn, name: string, who = somebody(turn)) {
  const { world, random, say } = turn;
  say(`${who.name} asks for a snapshot of ${name}, and downloads one`, name);
  await who.tenure.clusters.snapshot(name, { timeoutMs: 5_000 }).catch((error: Error) => {
    if (error instanceof TenureError || !/snapshot/.test(error.message)) throw error;
    say(`the snapshot is not there: ${error.message}`, name);
  });
  const { id, size } = random.pick(await who.tenure.clusters.snapshots(name)) ?? {};
  if (!id) return;
  let text = '';
  for await (const chunk of who.tenure.clusters.downloadSnapshot(name, id)) text += Buffer.from(chunk);
  if (text.length === size && JSON.parse(text).cluster === name) return;
  world.violate(
    'a snapshot is whole',
    `The snapshot ${id} is listed with ${size} bytes, and is ${text}.`,
    name,
  );
}

export async function getKubeconfig(turn: Turn, name: string, who = somebody(turn)) {
  const { world, random, say } = turn;
  say(`${who.name} asks for a kubeconfig of ${name}`, name);
  const { kubeconfig } = await who.tenure.clusters.kubeconfig(name, {
    ttl: random.pick(['1m', '24h', undefined]),
  });
  const { user, notAfter } = fromPem(atob(/client-certificate-data: (\S+)/.exec(kubeconfig)![1]!))!;
  if (user === `tenure:${who.name}` && notAfter < kernel.now + 25 * 3_600_000) return;
  world.violate('no secret is shown', `${who.name} gets a certificate for ${user}, until ${notAfter}.`, name);
}

export const managedClusterActions: Actions = {
  foundCluster: { weight: 0.6, run: foundCluster },
  deleteManagedCluster: onCluster(0.15, deleteCluster),

  /** Some of the versions are refused, and some take an upgrade back. */
  upgradeCluster: onCluster(0.5, (turn, { spec: { version, distribution } }) => {
    const { random } = turn;
    const minor = minorOf(version!) + random.pick([0, 0, 1, 1, 1, -1, 2])!;
    const wanted = `v1.${minor}.${random.between(1, 4)}${SUFFIXES[distribution]}`;
    return edit(
      turn,
      { kind: 'Cluster', name: NAME, what: `version ${wanted}` },
      (spec) => (spec.version = wanted),
    );
  }),

  editAddOns: onCluster(0.3, (turn) => {
    turn.say(`a person edits the add-ons of ${NAME}`, NAME);
    writeAddOns(turn, true);
  }),

  takeSnapshot: onCluster(0.8, (turn) => takeAndDownloadSnapshot(turn, NAME)),

  restoreCluster: onCluster(0.8, (turn) => snapshotAndRestore(turn, NAME)),
  fillSnapshotStore: onCluster(0.2, (turn) => fillSnapshotStore(turn, NAME)),

  getKubeconfig: onCluster(0.4, (turn) => getKubeconfig(turn, NAME)),
};
