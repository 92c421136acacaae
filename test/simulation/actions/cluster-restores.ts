// People restore a managed cluster from its snapshots, also after a disaster.
import { TenureError } from '../../../model/problem';
import { kernel, MINUTE, SECOND } from '../kernel';
import { filesInMemory, MEMORY } from '../substitutes/files';
import { DISK_FULL } from '../substitutes/snapshot-folder';
import { OTHER_STORE } from '../world';
import type { Turn } from './action';
import { adminOf, persist, somebody, tolerating, withOptions } from './people/tokens';

/** The person goes to the hosts, as `--assume-off` asks of them. */
function switchOffServers({ world, say }: Turn, name: string) {
  const { controlPlanes } = world;
  for (const { host, plane, hasRestored } of [...controlPlanes.servers.values()]) {
    if (plane?.cluster.name !== name || !(host.isCutOff || !host.tags || hasRestored)) continue;
    say(`a person switches ${host} off for good`, name, host.name);
    controlPlanes.lose(host);
    host.powerOff('person');
  }
}

/** Asks for a restore, and does what Tenure says until the old control plane is off. */
export async function restoreCluster(turn: Turn, name: string, who = somebody(turn)) {
  const { world, random, say } = turn;
  const { clusters } = who.tenure;
  const snapshot = random.chance(0.3) ? random.pick(await clusters.snapshots(name))?.id : undefined;
  const { metadata, status } = await clusters.restore(name, { snapshot, dryRun: true });
  const { unconfirmed, destroy, snapshot: chosen } = status.restorePreview!;
  const options = {
    snapshot: chosen.id,
    uid: metadata.uid,
    maxDestroy: destroy.length,
    assumeOff: unconfirmed.length > 0,
  };
  if (options.assumeOff) switchOffServers(turn, name);
  say(`${who.name} restores cluster ${name}${withOptions(options)}`, name);
  await persist(turn, () => clusters.restore(name, options));

  if (random.chance(0.5)) {
    await kernel.sleep(random.spread(1, SECOND / 2));
    say(`${who.name} cancels the restore of ${name}`, name);
    await tolerating(world, clusters.cancelRestore(name), name);
  }
  const current = () => world.records.clusters.get(name)?.status.restore;
  for (let ms = 5 * SECOND; current()?.phase === 'Running' && ms < 5 * MINUTE; ms *= 2) {
    await kernel.sleep(ms);
    if (current()?.step !== 'stopControlPlane' || !/--assume-off|Switch that/.test(current()!.message)) {
      continue;
    }
    switchOffServers(turn, name);
    say(`admin says that the old hosts of ${name} are off`, name);
    await adminOf(world).tenure.clusters.restore(name, { snapshot: chosen.id, assumeOff: true });
    return;
  }
}

/** A cluster that has no snapshot yet gets one first, so that most turns come to a restore. */
export async function snapshotAndRestore(turn: Turn, name: string) {
  const { world, say } = turn;
  const { status } = world.records.clusters.get(name)!;
  if (!status.foundedAt) return;
  if (!status.snapshots?.length) {
    say(`admin asks for a first snapshot of ${name}`, name);
    await adminOf(world)
      .tenure.clusters.snapshot(name, { timeoutMs: 5_000 })
      .catch((error: Error) => {
        if (error instanceof TenureError || !/snapshot/.test(error.message)) throw error;
      });
  }
  await restoreCluster(turn, name);
}

export function fillSnapshotStore({ world, random, say }: Turn, name: string) {
  const marker = `${MEMORY}/${OTHER_STORE}/${DISK_FULL}`;
  say(`the snapshot store ${OTHER_STORE} is full`, name);
  filesInMemory.set(marker, '');
  world.lasting(random.spread(10 * SECOND, 10 * MINUTE), () => filesInMemory.delete(marker));
}
