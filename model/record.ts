import type { ClusterSpec } from './cluster';
import type { Deletion } from './deletion';
import type { Failure, Machine, MachineSpec, MachineStatus } from './machine';
import type { Metadata } from './metadata';
import type { EtcdRecord } from './quorum';

/** What a machine has made, or may have: all that its teardown needs beyond its spec. */
export interface CreatedResources {
  /** True while nothing can exist for the machine: before its first change, and after a whole undo. */
  clean: boolean;
  /** The provider's account and installation at the time of the create. */
  scope?: string;
  /** The one instance that may boot. `confirmed` says that it was looked up by its ID before that was recorded. */
  instance?: { id: string; createdAt: number; confirmed?: boolean };
  /** When a create was given up that may yet have an effect. */
  unansweredAt?: number;
  /** When its create was terminated in the middle of the provider's call, which ran on. */
  interruptedAt?: number;
  /** Tells the content that its user data's secret had from any other. */
  userDataDigest?: string;
  addresses?: string[];
  /** A copy of its Cluster, so that its teardown needs no parent. The ID is that of the `kube-system` namespace. */
  cluster?: { spec: ClusterSpec; id: string };
  /** The hardware ID that its kubelet reported. */
  systemUuid?: string;
  etcd?: EtcdRecord;
  /** It got far enough to run workloads, so its teardown drains it and waits for its hooks. */
  served?: boolean;
  /** `timeouts.drain` has run out, by which the operator has said to go on past any budget. */
  drainTimedOut?: boolean;
}

export type SagaKind = 'create' | 'delete';

/** A machine as its workflows store it. Stored records outlive releases: fields may be added, never changed. */
export interface MachineRecord {
  metadata: Metadata;
  spec: MachineSpec;
  status: MachineStatus;
  footprint: CreatedResources;
  deletion?: Deletion;
  deletionReason?: string;
  /** The pool that made it, and the revision of the pool's template. */
  owner?: { name: string; uid: string; revision: string };
  /** The sagas that are running for it, oldest first. The first has its latest progress. */
  sagas: SagaKind[];
}

/** The part of a record that a saga changes. */
export type Progress = Pick<MachineRecord, 'status' | 'footprint'>;

export function hooksOf({ hooks }: MachineSpec): string[] | undefined {
  return hooks && Object.values(hooks).flat();
}

export function newRecord(metadata: Metadata, spec: MachineSpec): MachineRecord {
  return {
    metadata,
    spec,
    status: {
      phase: 'Pending',
      waitingFor: '',
      addresses: [],
      leftovers: [],
      hooks: hooksOf(spec),
      steps: [],
    },
    footprint: { clean: true },
    sagas: [],
  };
}

/** Takes in a saga's progress. The phase, the failure and the hooks are the machine workflow's to decide. */
export function absorb(record: MachineRecord, progress: Progress | undefined): void {
  if (!progress) return;
  record.footprint = progress.footprint;
  const { phase, failure, hooks } = record.status;
  record.status = { ...progress.status, phase, failure, hooks };
}

/** Takes in the last report of a saga that was terminated. A create may have got further than that. */
export function absorbTerminated(
  record: MachineRecord,
  saga: SagaKind,
  progress: Progress | undefined,
): void {
  absorb(record, progress);
  if (saga !== 'create') return;
  record.footprint.clean = false;
  const step = record.status.steps.at(-1);
  if (step?.name === 'createInstance' && !step.finishedAt) record.footprint.interruptedAt = Date.now();
}

/** Takes in what a machine's running sagas show. `memoOf` gives a saga's memo, if it has one. */
export function absorbSagas(
  record: MachineRecord,
  memoOf: (saga: SagaKind) => Record<string, unknown> | undefined,
): void {
  const [first, second] = record.sagas.map(memoOf);
  absorb(record, first?.progress as Progress | undefined);
  if (second?.createStuck) record.status = { ...record.status, waitingFor: second.createStuck as string };
}

export function fail(record: MachineRecord, failure: Failure): void {
  record.status.phase = 'Failed';
  record.status.failure = failure;
  record.status.waitingFor = '';
}

/** Fails a machine whose workflow was terminated. */
export function interrupt(record: MachineRecord, workflowId: string): void {
  fail(record, {
    reason: 'Interrupted',
    message: `The workflow ${workflowId} was terminated or reset, so Tenure stopped where it was. Delete the machine to tear down whatever it had made.`,
  });
}

export function toMachine({ metadata, spec, status, deletionReason }: MachineRecord): Machine {
  return { apiVersion: 'tenure/v1', kind: 'Machine', metadata, spec, status: { ...status, deletionReason } };
}
