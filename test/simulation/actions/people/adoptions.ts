// What people do with instances that no machine has: nodes that were kept or made by hand, orphans, and used hosts.
import type { Orphan } from '../../../../model/provider/schema';
import { kernel, SECOND } from '../../kernel';
import type { World } from '../../world';
import type { Host } from '../../world/host';
import type { Person } from '../../world/people';
import type { Action, Actions, Turn } from '../action';
import { kubeletActions } from '../kubelets';
import { strayActions } from '../strays';
import { keepFile, think, write } from './edits';
import { drawCluster, drawPlatform, fileOf, SETTINGS } from './manifests';
import { POOL_NAMES } from './pools';
import { isCrowded, pickPool, pickTarget } from './targets';
import { persist, somebody, tolerating, withOptions } from './tokens';

/** The hosts that run, and that Tenure has no machine for. */
const strays = (world: World) =>
  [...world.hosts].filter(
    ({ isOn, tags, provider }) =>
      isOn &&
      !world.records.machines.has(tags?.uid ?? '') &&
      world.platforms.get(provider)?.features.adoption,
  );

/** Strays are few, and most requests about them would find none. So one of the `makers` first makes one, if need be. */
async function pickStray(turn: Turn, makers: (Action | undefined)[], weightOf: (host: Host) => number) {
  const pick = () => pickTarget(turn, strays(turn.world), ({ name, tags }) => [name, tags?.name], weightOf);
  const found = pick();
  if (found || isCrowded(turn.world)) return found;
  await turn.random.pick(makers)!.run(turn);
  await kernel.sleep(2 * SECOND);
  return pick();
}

function nodeOn({ kubelets }: World, host: Host | undefined) {
  const kubelet = host && kubelets.get(host);
  return kubelet && { cluster: kubelet.cluster.name, name: kubelet.nodeName, isServer: kubelet.isServer };
}

export const hostOf = (
  { hosts }: World,
  { provider, instanceId }: { provider: string; instanceId?: string },
) => [...hosts].find((host) => host.provider === provider && host.id === instanceId);

/** A node is adopted as what it is. A plain VM gets its old name or another. */
export function adoptHost(turn: Turn, who: Person, host: Host) {
  const { world, random, say } = turn;
  const node = nodeOn(world, host);
  const name = node?.name ?? random.pick([host.tags?.name ?? host.name, 'found-1', 'found-2'])!;
  const fits = ({ provider, cluster }: { provider: string; cluster?: string }) =>
    provider === host.provider && cluster === node?.cluster;
  const pool = random.chance(0.3) ? pickPool(turn, ({ spec }) => Number(fits(spec.template))) : undefined;
  const adopt = {
    instanceId: host.id,
    pool: pool?.metadata.name,
    unverified: random.chance(0.1) || undefined,
  };
  const spec = { provider: host.provider, cluster: node?.cluster, adopt, protected: random.chance(0.25) };
  const file = keepFile(
    world,
    fileOf(turn, 'Machine', name, { ...spec, timeouts: SETTINGS.timeouts(random) }),
  );
  const options = { pool: adopt.pool, unverified: adopt.unverified, protected: spec.protected };
  const subjects = [name, host.name, host.tags?.name, adopt.pool];
  say(`${who.name} adopts ${host} as ${name}${withOptions(options)}`, ...subjects);
  return persist(turn, () => who.tenure.machines.create(file as never));
}

export function deleteOrphan(turn: Turn, { provider, instanceId, name, uid }: Omit<Orphan, 'state'>) {
  const { world, random, say } = turn;
  const who = somebody(turn);
  const host = hostOf(world, { provider, instanceId });
  const options = {
    uid: random.chance(0.5) ? uid : undefined,
    // Some people know that a VM which is no node needs it.
    force: random.chance(host && world.kubelets.has(host) ? 0.08 : 0.6),
    abandon: random.chance(0.05),
  };
  say(`${who.name} deletes the orphan ${provider}/${instanceId}${withOptions(options)}`, name);
  return persist(turn, () => who.tenure.orphans.delete(provider, instanceId, options));
}

const isWorker = (world: World, host: Host) => !nodeOn(world, host)?.isServer;

export const adoptionActions: Actions = {
  adoptOne: {
    weight: 1.2,
    async run(turn) {
      const makers = [kubeletActions.joinByHand, strayActions.makeOrphan];
      const host = await pickStray(turn, makers, (each) => Number(isWorker(turn.world, each)));
      return host && !isCrowded(turn.world) && adoptHost(turn, somebody(turn), host);
    },
  },

  /** As `tenure adopt` does it, and mostly into a pool that is applied for the purpose. */
  adoptNodes: {
    weight: 1,
    async run(turn) {
      const { world, random, say } = turn;
      const host = await pickStray(turn, [kubeletActions.joinByHand], (each) =>
        Number(nodeOn(world, each)?.isServer === false),
      );
      const platform = host ? world.platforms.get(host.provider)! : drawPlatform(turn);
      const cluster = nodeOn(world, host)?.cluster ?? (random.chance(0.1) ? drawCluster(turn) : undefined);
      if (!cluster || isCrowded(world)) return;
      const [who, provider] = [somebody(turn), platform.name];
      const unused = [...POOL_NAMES, 'legacy'].filter((name) => !world.records.pools.has(name));
      const pool = random.chance(0.75) ? (random.pick(unused) ?? 'legacy') : undefined;
      say(`${who.name} adopts the nodes of ${cluster} on ${provider}${withOptions({ pool })}`, cluster, pool);
      const template = { provider, cluster, instance: platform.instance(random) };
      const isNew = pool && unused.includes(pool) && random.chance(0.9);
      const file = isNew ? fileOf(turn, 'Pool', pool, { replicas: 0, template }) : undefined;
      if (file) await write(turn, who, file);
      const request = { cluster, provider, pool };
      const plan = (await who.tenure.adoptions.plan(request)).filter(
        ({ roles }) => roles.join() === 'worker',
      );
      await think(turn);
      const { errors } = await who.tenure.adoptions.adopt(request, plan);
      for (const error of errors) world.tell(`an adoption is refused: ${error}`, error.split(':')[0], pool);
      if (!file || random.chance(0.5)) return;
      // A pipeline applies the repository again and again, whether or not it has changed.
      await kernel.sleep(random.spread(100, 30 * SECOND));
      say(`${who.name} applies the file of pool ${pool} again`, pool);
      await write(turn, who, file);
    },
  },

  deleteOrphan: {
    weight: 1,
    async run(turn) {
      const { world, random, say } = turn;
      if (!strays(world).some(({ tags }) => tags) && random.chance(0.9)) return;
      const who = somebody(turn);
      say(`${who.name} lists the orphans`, 'orphans');
      const orphan = pickTarget(turn, await who.tenure.orphans.list(), ({ name }) => [name]);
      await think(turn);
      return orphan && deleteOrphan(turn, orphan);
    },
  },

  /** Several people have seen the same instance, and each deals with it in their own way. */
  contendForStray: {
    weight: 1.2,
    isEssential: true,
    async run(turn) {
      const { world, random } = turn;
      await strayActions.makeOrphan!.run(turn);
      // Only an orphan has a UID to contend for, and only a VM that is no node can get two names.
      const host = random.weighted(
        strays(world),
        (each) => Number(isWorker(world, each)) * (each.tags ? 5 : 1) * (nodeOn(world, each) ? 1 : 3),
      );
      if (!host) return;
      const orphan = host.tags && { ...host.tags, provider: host.provider, instanceId: host.id };
      // An orphan can be deleted only once its provider's watcher has listed it.
      if (orphan && random.chance(0.6)) await kernel.sleep(12 * SECOND);
      const longestMs = random.pick([2, 100, 5 * SECOND])!;
      const requests = Array.from({ length: random.between(2, 3) }, async () => {
        await kernel.sleep(random.between(0, longestMs));
        const request =
          orphan && random.chance(0.4) ? deleteOrphan(turn, orphan) : adoptHost(turn, somebody(turn), host);
        return tolerating<unknown>(world, request, host.name);
      });
      return Promise.all(requests);
    },
  },

  releaseHost: {
    weight: 0.5,
    async run(turn) {
      const { world, random, say } = turn;
      if (![...world.hosts].some(({ isBareMetal }) => isBareMetal)) return;
      const who = somebody(turn);
      say(`${who.name} lists the hosts`, 'hosts');
      const hosts = await who.tenure.hosts.list();
      // A kept host may still be a node, and whoever releases it vouches that it is not.
      const host = random.weighted(hosts, ({ state }) =>
        state === 'Reserved' ? 1 : state === 'Kept' ? 0 : 0.1,
      );
      if (!host) return;
      const uid = random.chance(0.7) || host.state !== 'Reserved' ? host.machine?.uid : undefined;
      await think(turn);
      say(`${who.name} releases the host ${host.name}${withOptions({ uid })}`, host.name, host.machine?.name);
      return who.tenure.hosts.release(host.provider, host.name, { uid });
    },
  },
};
