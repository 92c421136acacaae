// The state of a cluster's restore from a snapshot, and how requests change it. Workflows use this, so it loads no schema.
import type { ClusterRecord, OldServer, RestoreState } from '../../stored/owners';
import type { RestoreStatus } from './schema';

export type RestoreRequest = Pick<
  RestoreState,
  'snapshot' | 'assumeOff' | 'assumeEndpoint' | 'endpointPools' | 'old'
>;

export const isRestoring = ({ status }: Pick<ClusterRecord, 'status'>): boolean =>
  status.restore?.phase === 'Running';

/** Until the restored control plane serves, nothing joins the cluster, and its plan does nothing. */
export const holdsCluster = (record: ClusterRecord): boolean =>
  isRestoring(record) && record.status.restore!.step !== 'growControlPlane';

/** Whether the old control plane is being destroyed or has been, and the new one does not serve yet. */
export const isBetweenControlPlanes = (record: ClusterRecord): boolean =>
  holdsCluster(record) && record.restore!.committedAt !== undefined;

/** A control plane that has failed again while it was growing can only start anew, and often from the same snapshot. */
export const isSameRestore = (record: ClusterRecord, { snapshot }: RestoreRequest): boolean =>
  isRestoring(record) &&
  record.restore!.snapshot.id === snapshot.id &&
  (holdsCluster(record) || record.status.state !== 'Unreachable');

/** Whether the restore that is running has yet to make sure that the old hosts are off, and has nobody's word for it. */
export const mayNeedAssumeOff = (record: ClusterRecord): boolean =>
  holdsCluster(record) && record.status.restore!.step !== 'startControlPlane' && !record.restore!.assumeOff;

export function withServers(known: OldServer[], found: OldServer[]): OldServer[] {
  return [...new Map([...known, ...found].map((server) => [server.uid, server])).values()];
}

/** A request for the restore that is running can only add to what that assumes. One for another snapshot takes its place. */
export function requestRestore(record: ClusterRecord, request: RestoreRequest, by: string, now: Date): void {
  const earlier = record.restore;
  if (isSameRestore(record, request)) {
    earlier!.assumeOff ||= request.assumeOff;
    earlier!.assumeEndpoint ||= request.assumeEndpoint;
    earlier!.endpointPools = request.endpointPools ?? earlier!.endpointPools;
    Object.assign(record.status.restore!, { stalled: false, message: '' });
    return;
  }
  const isUnfinished = earlier && record.status.restore?.phase !== 'Succeeded';
  record.restore = {
    ...request,
    old: withServers(isUnfinished ? earlier.old : [], request.old),
    // The first machine of an earlier restore may still be starting, and has to be able to finish or to resign.
    founding: earlier?.founding,
    // If that one has left no control plane, there is nothing that a cancel could go back to.
    committedAt: isBetweenControlPlanes(record) ? earlier!.committedAt : undefined,
  };
  record.status.restore = {
    snapshot: request.snapshot.id,
    phase: 'Running',
    step: 'verifySnapshot',
    message: '',
    by,
    startedAt: now.toISOString(),
  };
}

export function whyRestoreCannotBeCancelled(record: ClusterRecord): string | undefined {
  const { name } = record.metadata;
  if (record.status.restore?.phase === 'Cancelled') return undefined;
  if (!isRestoring(record)) return `The cluster ${name} is not being restored.`;
  return (
    record.restore!.committedAt &&
    `It is too late to cancel the restore of the cluster ${name}, because its old control plane is being destroyed or has been. You can restore another snapshot instead.`
  );
}

export function endRestore(
  record: ClusterRecord,
  phase: Exclude<RestoreStatus['phase'], 'Running'>,
  message: string,
  now: Date,
): void {
  const ended = { phase, message, step: undefined, stalled: undefined, finishedAt: now.toISOString() };
  if (isRestoring(record)) Object.assign(record.status.restore!, ended);
}
