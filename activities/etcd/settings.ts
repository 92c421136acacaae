// Finds the settings that go with a snapshot. A control plane that started without them would not be the same cluster's.
import { snapshotsIn } from '../../io/snapshots/catalog';
import { withTimeout } from '../../io/timeout';
import { distributionOf } from '../../kubernetes/distributions';
import { type ReadConfigMap, storedConfigMaps } from '../../kubernetes/kubeadm/stored-settings';
import { type EtcdAccess, readValue } from '../../kubernetes/managed/etcd-snapshot';
import { SnapshotReader } from '../../kubernetes/restore/snapshot';
import { accessOf } from '../../model/cluster/managed/state';
import type { FoundingSettings } from '../../model/cluster/snapshots/schema';
import type { ClusterRecord } from '../../model/stored/owners';
import type { Dependencies } from '../dependencies';

const ANSWERS_WITHIN_MS = 2_000;

/**
 * Asks the API server, and then the etcd member that gives the snapshot, which needs no quorum for it. If the ConfigMaps
 * are encrypted there, the newest snapshot that has settings counts.
 */
export async function settingsOf(
  cluster: ClusterRecord,
  dependencies: Dependencies,
  member?: { host: string; access: EtcdAccess },
): Promise<FoundingSettings | undefined> {
  const distribution = distributionOf(cluster.spec);
  if (!distribution.settingsForRestore) return undefined;
  const api = await dependencies.clusters.get(accessOf(cluster)).api();
  const sources: ReadConfigMap[] = [
    async (name) =>
      (await api.find<{ data?: Record<string, string> }>(`/api/v1/namespaces/kube-system/configmaps/${name}`))
        ?.data,
  ];
  if (member) {
    sources.push(storedConfigMaps((key) => readValue(member.host, member.access, key, ANSWERS_WITHIN_MS)));
  }
  for (const source of sources) {
    const reading = distribution.settingsForRestore(source);
    const found = await withTimeout(reading, ANSWERS_WITHIN_MS, api.clock).catch(() => undefined);
    if (found?.cluster) return found;
  }
  return lastKnown(cluster, dependencies);
}

/** A store or a file that cannot be read is passed over, because etcd's data is worth saving in any case. */
async function lastKnown(
  { metadata, spec }: ClusterRecord,
  { snapshotStores, store }: Dependencies,
): Promise<FoundingSettings | undefined> {
  const listed = await Promise.all(
    [...new Set([spec.snapshots?.store, undefined])].map((name) =>
      snapshotStores
        .get(name)
        .then((each) => snapshotsIn(each, metadata))
        .catch(() => []),
    ),
  );
  const { keys } = await store.keys.sealing('open');
  for (const snapshot of listed.flat().sort((one, other) => other.id.localeCompare(one.id))) {
    const note = await new SnapshotReader(snapshotStores, snapshot, keys).note().catch(() => undefined);
    if (note?.cluster.metadata.uid === metadata.uid && note.settings?.cluster) return note.settings;
  }
  return undefined;
}
