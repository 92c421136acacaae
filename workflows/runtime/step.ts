import type { Activities } from '../../activities';
import type { Failure } from '../../model/machine';
import type { MachineRef } from '../../model/machine-ref';
import type { FailureReason } from '../../model/phases';
import type { MachineRecord } from '../../model/record';
import type { PollOptions, PollResult, WaitReason } from '../../model/wait';
import type { Downtime } from './downtime';
import type { ExtendableTimeout } from './timeout';

export type Call<Result> = (activities: Activities) => Promise<Result>;
export type Poll<Result> = (activities: Activities, options: PollOptions) => Promise<PollResult<Result>>;

/** What a step can do with the saga that runs it. */
export interface StepContext {
  /** A step records its results by changing this record. */
  readonly machine: MachineRecord;
  /** The machine in the form that activities take. */
  readonly ref: MachineRef;
  /** Whether an earlier try of this step may have had an effect. */
  readonly retrying: boolean;
  readonly stepElapsedMs: number;
  readonly timeout: ExtendableTimeout;
  readonly downtime: Downtime;
  /** Calls an activity until it succeeds. If the step is stopped, it does not wait for the call. */
  call<Result>(invoke: Call<Result>): Promise<Result>;
  /** Calls an activity that creates something. If the step is stopped, it waits for the call, so that the undo comes after it. */
  create<Result>(invoke: Call<Result>): Promise<Result>;
  /** Calls a polling activity until the wait is over, and shows each new reason for the wait. */
  wait<Result>(invoke: Poll<Result>): Promise<Result>;
  /** Shows what the step is waiting for, in the API and in the Temporal UI. */
  report(reason: WaitReason | undefined): void;
}

export interface Step {
  /** Users see it as `status.step`, and stored records hold it, so it never changes. */
  name: string;
  /** What the Temporal UI shows beside the step's activities. */
  summary: string;
  /** Whether the machine needs this step. By default, every machine does. */
  applies?(machine: MachineRecord): boolean;
  /** The create's timeout does not run during this step, and starts again after it. It is for a wait on other machines. */
  untimed?: boolean;
  /**
   * Its `call`, and the first poll of its `wait`, are first tried as local activities. `activities/runtime/local.ts` defers
   * those that it does not list. A `create` is never local, because a workflow task that has to run again would not know
   * to wait for it.
   */
  short?: boolean;
  /** A delete with `force` leaves this step out, which its waits then say. */
  skippedByForce?: boolean;
  /** The failure reason if the create times out in this step. The default is `CreateTimeout`. */
  timeoutReason?(machine: MachineRecord): FailureReason | undefined;
  run(saga: StepContext): Promise<void>;
}

export interface TeardownStep extends Step {
  /** Describes what stays behind if the step is not done. */
  leftover?(machine: MachineRecord): string;
  /** The step works inside the cluster. While that cluster is being deleted, an error in it counts as it does under `abandon`. */
  inCluster?: boolean;
}

export type StepOutcome = { outcome: 'done' | 'stopped' } | { outcome: 'failed'; failure: Failure };
