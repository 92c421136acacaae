// The IDs and other names by which workflows are found. Open workflows depend on every string in here.
import { shortHash } from '../../model/hash';

export const TASK_QUEUE = 'tenure';

/** The memo field of a run that a reset has made. */
export const RESET_MEMO = 'wasReset';

/** The failure type of an activity whose Temporal worker is stopping. Its detail is the time at which that happened. */
export const WORKER_STOPPED = 'WorkerStopped';

/** The failure type of an activity that the installation's pause has kept from running. */
export const HELD_BY_PAUSE = 'Paused';

/** The detail of an activity's failure that says that the platform had no room. */
export const NO_CAPACITY = 'NoCapacity';

/** Temporal's schemas for PostgreSQL and MySQL cannot hold a longer workflow ID. */
const LONGEST_ID = 255;

/** Shortens an ID that is too long. It then ends in `~`, which no name contains, and two hashes of the full ID. */
function fitted(id: string): string {
  return id.length <= LONGEST_ID
    ? id
    : `${id.slice(0, LONGEST_ID - 17)}~${shortHash(id)}${shortHash(`~${id}`)}`;
}

export const workflowId = {
  machine: (name: string): string => fitted(`machine/${name}`),
  create: (uid: string): string => `create/${uid}`,
  delete: (uid: string): string => `delete/${uid}`,
  maintenance: (uid: string): string => `maintenance/${uid}`,
  /** The time is that of the batch's oldest entry. */
  audit: (time: string): string => `audit/${time}`,
  adoption: (key: string, number: number): string => `adoption/${key}/${number}`,
  cluster: (name: string): string => fitted(`cluster/${name}`),
  keys: (clusterUid: string): string => `keys/${clusterUid}`,
  keyring: (generation: number): string => `keyring/${generation}`,
  pool: (name: string): string => `pool/${name}`,
  quota: (number: number): string => `quota/${number}`,
  signOut: (session: string): string => `sign-out/${session}`,
  resource: (kind: string, name: string): string => fitted(`${kind}/${name}`),
  notifier: (receiver: string): string => fitted(`notifications/${receiver}`),
  notificationBatch: (outboxUid: string, number: number): string =>
    `notification-batch/${outboxUid}/${number}`,
  installation: 'installation',
  pause: 'pause',
  addressPools: 'address-pools',
  addressLabels: (id: string): string => `address-pools/${id}`,
  host: (provider: string, host: string): string => `host/${provider}/${host}`,
  orphan: (provider: string, instanceId: string): string => `orphan/${provider}/${instanceId}`,
  watch: (provider: string): string => `watch/${provider}`,
};
