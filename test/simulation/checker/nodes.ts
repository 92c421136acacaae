import { machineUidOf } from '../../../kubernetes/identity';
import { isManaged } from '../../../model/cluster/managed/state';
import { hasGivenUpOrphan } from '../../../model/machine/record';
import { UID_LABEL } from '../../../model/machine/roles';
import { labelOf } from '../world/records';
import type { Entry, Ledger } from './ledger';
import { names } from './leftovers';

/** A cluster that Tenure has founded ends with its Cluster, so nothing is taken out of it. */
const endsWithCluster = ({ record: { deletion, footprint } }: Entry) =>
  deletion?.withCluster &&
  !deletion.forRestore &&
  !deletion.keep &&
  footprint.cluster &&
  isManaged(footprint.cluster.spec);

/** A Deleted machine has no Node and no join token in a cluster that lives on, and its host never comes back into it. */
export function checkNodes(ledger: Ledger) {
  const { world } = ledger;

  /** The cluster of a founder that has not finished runs only on its host, and is a part of that leftover. */
  function isOnNamedFounder(entry: Entry) {
    const { host, hasRun, record } = entry;
    const plane = host && world.controlPlanes.servers.get(host)?.plane;
    const isAlone = plane && [...plane.servers].every((server) => server.host === host);
    return isAlone && record.footprint.founds && !hasRun && names(entry, /instance|^Host /i);
  }

  /** A host that is let go keeps its Node. One whose tags somebody has taken off counts as gone, and is not fenced. */
  const mayHaveNode = (entry: Entry) =>
    entry.record.deletion?.keep ||
    endsWithCluster(entry) ||
    isOnNamedFounder(entry) ||
    (entry.host && ledger.isTamperedWith(entry.host));

  function checkRemains(entry: Entry) {
    const { metadata, spec } = entry.record;
    const objects = world.clusters.get(spec.cluster!)?.api.objects;
    // What has the UID of an orphan whose adoption was given up is that orphan's, and goes with its delete.
    if (!objects || endsWithCluster(entry) || hasGivenUpOrphan(entry.record)) return;
    const violate = (what: string) =>
      world.violate('nothing is left', `${what} of ${labelOf(entry.record)} is left.`, metadata.name);
    const token = objects.list('secrets').find((each) => each.metadata.labels?.[UID_LABEL] === metadata.uid);
    if (token && !names(entry, /join token/)) violate(`The join token ${token.metadata.name}`);

    const node = objects.get('nodes', metadata.name);
    if (!node || mayHaveNode(entry) || names(entry, /Node|not fenced/)) return;
    const isOnHost = entry.host?.isDestroyed && node.status?.nodeInfo?.systemUUID === entry.host.systemUuid;
    if (machineUidOf(node) === metadata.uid || isOnHost) violate('The Node');
  }

  const mayComeBack = (entry: Entry) =>
    !entry.record.spec.cluster || mayHaveNode(entry) || names(entry, /not fenced/);

  /** Few hosts that outlive their machines ever try to come back, so the cluster is asked what it would say to each. */
  function checkFence(entry: Entry) {
    const { host, record } = entry;
    const kubelet = host && ledger.belongsTo(host, record.metadata.uid) && world.kubelets.get(host);
    if (!kubelet || mayComeBack(entry) || kubelet.refusalOfNewNode()) return;
    const message = `Nothing keeps ${host} out of its cluster, after ${labelOf(record)} was removed.`;
    world.violate('a removed host stays out', message, record.metadata.name, host.name);
  }

  /** The clusters whose etcd is their past, from a restore's first delete until its new control plane has been repaired. */
  const unrepaired = new Set<string | undefined>();
  const deleted = () => [...ledger.entries.values()].filter(({ state }) => state === 'deleted');
  const isDue = ({ record }: Entry) => !unrepaired.has(record.spec.cluster);

  ledger.on('deleted', (entry) => {
    if (entry.record.deletion?.forRestore) unrepaired.add(entry.record.spec.cluster);
    if (isDue(entry)) for (const check of [checkRemains, checkFence]) check(entry);
  });
  world.on('clusterRestoring', ({ cluster }) => unrepaired.add(cluster.name));
  world.on('machineChanged', ({ spec, status, footprint }, before) => {
    const isRepaired =
      footprint.restores && status.phase === 'Running' && before?.status.phase === 'Provisioning';
    if (!isRepaired || ledger.restoredAt > -Infinity || !unrepaired.delete(spec.cluster)) return;
    for (const entry of deleted()) {
      // Temporal has forgotten the others.
      const isKnown = world.tenure.temporal.find(`delete/${entry.record.metadata.uid}`);
      if (entry.record.spec.cluster === spec.cluster && isKnown) {
        for (const check of [checkRemains, checkFence]) check(entry);
      }
    }
  });
  world.on('emptied', () => deleted().filter(isDue).forEach(checkRemains));

  world.on('nodeRegistered', ({ host }) => {
    const entry = ledger.of(host);
    if (entry?.state !== 'deleted' || entry.host !== host || mayComeBack(entry) || !isDue(entry)) return;
    const message = `${host} is back in its cluster, after ${labelOf(entry.record)} was removed.`;
    world.violate('a removed host stays out', message, entry.record.metadata.name, host.name);
  });
}
