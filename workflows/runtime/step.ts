import type { Activities } from '../../activities';
import type { FailureReason } from '../../model/machine/phases';
import type { MachineRef } from '../../model/machine/ref';
import type { Failure } from '../../model/machine/schema';
import type { Changes, MachineFacts } from '../../model/machine/step-results';
import { isLeftToDo, type TeardownStepName } from '../../model/machine/teardown';
import type { PollOptions, PollResult, WaitReason } from '../../model/machine/wait';
import type { Outcomes } from '../messages/payloads';
import type { Downtime } from './downtime';
import type { ExtendableTimeout } from './timeout';
import { hasVersion } from './version';

export type Call<Result> = (activities: Activities) => Promise<Result>;
export type Poll<Result> = (activities: Activities, options: PollOptions) => Promise<PollResult<Result>>;

/** What a step can do with the saga that runs it. */
export interface StepContext<StepResult = unknown> {
  /** The machine in the form that activities take. It has the delete's options as they are now. */
  readonly ref: MachineRef;
  /** The hooks that have not been released yet. */
  readonly hooks: readonly string[];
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
  /** Records a result that must be known even if the step gets no further. */
  recordSoFar(result: StepResult): void;
}

export interface Step<Result = unknown> {
  /** Users see it as `status.step`, and stored records hold it, so it never changes. */
  name: string;
  /** What the Temporal UI shows beside the step's activities. */
  summary: string;
  /** Whether the machine needs this step. By default, every machine does. */
  applies?(machine: MachineFacts): boolean;
  /** The create's timeout does not run during this step, and starts again after it. It is for a wait on other machines. */
  untimed?: boolean;
  /** Its call can take minutes and gives no reason meanwhile, so its start is written for lists to show. */
  isListed?: boolean;
  /** An uncordon waits for it, because its work goes on whether or not the saga does. */
  runsToEnd?: boolean;
  /** A delete with `force` leaves this step out, which its waits then say. */
  skippedByForce?: boolean;
  /** The failure reason if the create times out in this step. The default is `CreateTimeout`. */
  timeoutReason?(machine: MachineFacts): FailureReason | undefined;
  /** `machine` and `outcomes` are values, from the moment at which the step began. */
  run(saga: StepContext<Result>, machine: MachineFacts, outcomes: Outcomes): Promise<Result>;
  /** Says what the result adds to the facts. It is a pure function. */
  record?(result: Result, machine: MachineFacts): Changes | undefined;
}

export interface TeardownStep<Result = unknown> extends Step<Result> {
  name: TeardownStepName;
  applies(machine: MachineFacts): boolean;
  /** Describes what stays behind if the step is not done. */
  leftover?(machine: MachineFacts): string;
  /** The step works inside the cluster. While that cluster is being deleted, an error in it counts as it does under `abandon`. */
  inCluster?: boolean;
}

/** A teardown's step does not say itself when it is needed, so that `model/machine/teardown.ts` can say that for all of them. */
export function teardownStep<Result>(step: Omit<TeardownStep<Result>, 'applies'>): TeardownStep<Result> {
  return { ...step, applies: (machine) => isLeftToDo(step.name, machine, hasVersion) };
}

export type StepOutcome = { outcome: 'done' | 'stopped' } | { outcome: 'failed'; failure: Failure };
