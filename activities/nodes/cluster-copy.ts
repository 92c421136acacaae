import { awaitsTakeover } from '../../model/cluster/managed/state';
import { PermanentError } from '../../model/errors';
import { roleErrors } from '../../model/machine/join-errors';
import type { MachineRef } from '../../model/machine/ref';
import type { CreatedResources } from '../../model/stored/machine';
import type { Dependencies } from '../dependencies';

export type ClusterCopy = NonNullable<CreatedResources['cluster']>;

/**
 * Returns the copy of the Cluster that the machine keeps, or null if the Cluster is gone or is being deleted.
 *
 * Call it only once lists show the machine. A cluster's delete first marks the cluster and then lists its machines, so
 * at least one of the two then sees the other.
 */
export async function copyCluster(
  { store, clusters }: Dependencies,
  { roles, cluster: earlier }: MachineRef,
  name: string,
  joins = true,
): Promise<ClusterCopy | null> {
  const cluster = await store.clusters.read(name);
  if (!cluster || cluster.deletion) return null;

  // A cluster that Tenure has yet to take over has only the keys that its manifest names.
  const spec = awaitsTakeover(cluster) ? { ...cluster.spec, version: undefined } : cluster.spec;
  const [refusal] = roleErrors(spec, { roles, cluster: name }, 'spec', joins);
  if (refusal) throw new PermanentError('InvalidSpec', `${refusal.field}: ${refusal.message}`);
  // A create that has been moved from another Temporal may have joined already, wherever the secret leads now.
  return earlier ?? clusters.failOnRefusal(() => clusters.identify(cluster, store.fleet));
}
