import type { ClusterKeys } from '../../kubernetes/managed/keys';
import type { Metadata } from '../../model/manifests/metadata';
import type { Store } from '../../store';

/** Seals and stores a cluster's keys, unless it has some. */
export async function storeKeys(store: Store, { name, uid }: Metadata, keys: ClusterKeys): Promise<void> {
  await store.keys.putOnce(uid, keys);
  // An attempt that was cancelled can still run after the cluster's delete has removed the keys.
  if ((await store.clusters.read(name))?.metadata.uid !== uid) await store.keys.remove(uid);
}
