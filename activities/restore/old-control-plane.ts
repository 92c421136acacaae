// Destroys a cluster's old control plane for a restore. If one old member served beside the new one, there would be two
// clusters behind one address, so only a host that is confirmed gone, or a person's word, ends this step.
import { readRevision } from '../../kubernetes/managed/etcd-snapshot';
import { serverPoolsOf } from '../../model/cluster/managed/inventory';
import { assumeOffAdvice, namesOf } from '../../model/cluster/restore/rules';
import { withServers } from '../../model/cluster/restore/state';
import { restoredVersion } from '../../model/cluster/restore/version';
import { PAUSED } from '../../model/installation/pause';
import { ABANDON_GIVES_UP, escalates } from '../../model/machine/deletion';
import { isServer } from '../../model/machine/roles';
import type { MachineRecord } from '../../model/stored/machine';
import type { ClusterRecord, OldServer } from '../../model/stored/owners';
import { someOf } from '../../model/text';
import { asOldServer, unconfirmedAmong } from '../../store/old-servers';
import { endBackoff } from '../../workflows/messages/definitions';
import type { Dependencies } from '../dependencies';
import { etcdAccessOf } from '../etcd/snapshots';
import { callingWorkflow } from '../runtime/context';
import { inventoryOf, type RestoreProgress, waiting } from './progress';

const PROBE_MS = 1_500;

/** Tenure's calls for it fail, or have failed for as long as its delete may take. */
const isStuck = ({ status, deletion }: MachineRecord): boolean =>
  Boolean(deletion?.forRestore) &&
  (status.phase === 'Failed' || status.waitingFor.includes(ABANDON_GIVES_UP));

export async function stopControlPlane(
  cluster: ClusterRecord,
  dependencies: Dependencies,
): Promise<RestoreProgress> {
  const { store, providers } = dependencies;
  const { old, assumeOff, snapshot } = cluster.restore!;
  if (await store.pause.current()) return waiting(PAUSED, true);

  // A machine that is Deleted drops out of the list, so each is in the cluster's record before it is deleted. An attempt
  // that runs on after its step can then only delete what that record has, and never a machine of the new control plane.
  const found = withServers(old, (await oldServersOf(cluster, dependencies)).map(asOldServer));
  if (found.length > old.length) {
    return { ...waiting('Destroying the old control plane.'), found: { old: found } };
  }

  const records = await Promise.all(old.map(({ name, uid }) => store.machines.read(name, uid)));
  const left = records
    .filter((record) => record !== undefined)
    .filter(({ status }) => status.phase !== 'Deleted');
  // A pool makes its next machine as soon as these have gone, so the cluster's plan has to give it its version first.
  const version = left.some(({ deletion }) => !deletion?.forRestore) && restoredVersion(cluster, snapshot);
  if (version && serverPoolsOf(await inventoryOf(store, cluster)).some((pool) => pool.version !== version)) {
    return waiting(`Giving the control plane's pools the version ${version}.`);
  }
  await Promise.all(left.map((machine) => destroy(machine, cluster, dependencies)));
  if (left.length > 0) {
    const stuck = left.find(isStuck);
    const cause = stuck && (stuck.status.failure?.message ?? stuck.status.waitingFor);
    return stuck && !assumeOff
      ? waiting(`${assumeOffAdvice([stuck.metadata.name])} ${cause}`, stuck.status.phase === 'Failed')
      : waiting(`Destroying the old control plane: ${someOf(namesOf(left), 10)}.`);
  }

  const [unconfirmed, serving] = await Promise.all([
    assumeOff ? [] : unconfirmedAmong(store, providers, old),
    stillServing(old, cluster, dependencies),
  ]);
  if (serving) return waiting(`An old etcd member still answers at ${serving}. Switch that host off.`, true);
  if (unconfirmed.length > 0) return waiting(assumeOffAdvice(unconfirmed), true);

  // A pool that has failed again and again to mend the old control plane must not make the new one wait for that.
  const pools = serverPoolsOf(await inventoryOf(store, cluster));
  await Promise.all(pools.map(({ metadata }) => store.pools.signal(metadata.name, endBackoff)));
  return { kind: 'done' };
}

/**
 * A machine that was created after the point of no return waits for its turn, and has made nothing. Any machine that was
 * let in before that is listed, because its create begins by waiting for the list.
 */
async function oldServersOf(
  { metadata, restore }: ClusterRecord,
  { store }: Dependencies,
): Promise<MachineRecord[]> {
  const listed = (await store.fleet.machinesSoon({ cluster: metadata.name })).filter(({ spec }) =>
    isServer(spec.roles),
  );
  const current = await Promise.all(
    listed.map(({ metadata }) => store.machines.read(metadata.name, metadata.uid)),
  );
  return current
    .filter((machine) => machine !== undefined)
    .filter(
      ({ metadata, footprint }) =>
        metadata.creationTimestamp <= restore!.committedAt! ||
        footprint.founds !== undefined ||
        !footprint.clean,
    );
}

async function destroy(
  machine: MachineRecord,
  { restore, status }: ClusterRecord,
  { store }: Dependencies,
): Promise<void> {
  const { name, uid } = machine.metadata;
  const options = {
    force: true,
    abandon: restore!.assumeOff && isStuck(machine),
    withCluster: true,
    forRestore: true,
  };
  if (!escalates(machine.deletion, options)) return;
  const reason = `${status.restore!.by} has asked to restore its cluster from the snapshot ${restore!.snapshot.id}.`;
  await store.machines.delete(name, { ...options, uid, by: callingWorkflow(), reason });
}

/** Only a member of this cluster takes its credentials, so another host that has got the address does not count. */
async function stillServing(
  old: OldServer[],
  cluster: ClusterRecord,
  { secrets }: Dependencies,
): Promise<string | undefined> {
  const access = await etcdAccessOf(cluster, secrets);
  const ask = async (host: string): Promise<string> =>
    readRevision(host, access, { needsQuorum: false, timeoutMs: PROBE_MS }).then(() => host);
  return Promise.any(old.flatMap(({ addresses }) => addresses).map(ask)).catch(() => undefined);
}
