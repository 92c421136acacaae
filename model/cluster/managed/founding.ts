// The right to found a cluster. One machine has it at a time, and it ends for good once the cluster is founded.
import { type Role, runsEtcd } from '../../machine/roles';
import type { ClusterRecord, Founding } from '../../stored/owners';
import type { ClusterSpec } from '../schema';

export interface Founder {
  name: string;
  uid: string;
}

export type FoundingRequest = {
  machine: Founder;
  /** The request is about the right to start from a snapshot. It has that snapshot's ID. */
  restores?: string;
} &
  /** `after` is the UID of the last founder, whose instance the caller has confirmed gone. */
  ({ action: 'claim'; after?: string } | { action: 'finish' | 'resign' });

/** The state that a request is about. */
export const foundingFor = (
  record: ClusterRecord,
  { restores }: Pick<FoundingRequest, 'restores'>,
): Founding => (restores ? record.restore?.founding : record.founding) ?? {};

/** A machine may start from a snapshot only while the restore of that snapshot waits for one. */
export const isUntimely = (
  { status: { restore } }: ClusterRecord,
  { action, restores }: FoundingRequest,
): boolean =>
  action === 'claim' &&
  restores !== undefined &&
  (restore?.step !== 'startControlPlane' || restore.snapshot !== restores);

/**
 * Returns the state after a request, which is the same object if the request changes nothing. Of a founder's `finish`
 * and its `resign`, only the first has an effect, so a call that arrives late cannot contradict a teardown.
 */
export function afterRequest(founding: Founding, request: FoundingRequest, now: Date): Founding {
  const { founder, resigned, foundedAt } = founding;
  if (foundedAt) return founding;
  const isFounder = founder?.uid === request.machine.uid;
  if (request.action === 'claim') {
    return !isFounder && founder?.uid === request.after ? { founder: request.machine } : founding;
  }
  if (!isFounder || resigned) return founding;
  return request.action === 'finish'
    ? { founder, foundedAt: now.toISOString() }
    : { founder, resigned: true };
}

/** The first machine must run both the API server and etcd. */
export function canFound(spec: ClusterSpec, roles: Role[] = []): boolean {
  return roles.includes('control-plane') && runsEtcd(spec, roles);
}
