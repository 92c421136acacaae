import {
  ActivityCancellationType,
  ApplicationFailure,
  CancellationScope,
  condition,
  log,
  makeContinueAsNewFunc,
  workflowInfo,
} from '@temporalio/workflow';
import { machineEvents } from '../../model/audit/resource-events';
import { withWayOut } from '../../model/machine/deletion';
import { type MachineRef, refOf } from '../../model/machine/ref';
import type { Failure, StepRun } from '../../model/machine/schema';
import { withChanges } from '../../model/machine/step-results';
import type { WaitReason } from '../../model/machine/wait';
import type { MachineRecord, Progress } from '../../model/stored/machine';
import type { Checkpoint, Outcomes, SagaEnd } from '../messages/payloads';
import { showDetails } from './details';
import { Downtime } from './downtime';
import { permanentFailure } from './failures';
import { upsertMemo } from './memo';
import { metrics } from './metrics';
import { type CurrentStep, retry, type RunningSaga } from './retry';
import { SharedCalls } from './shared-calls';
import type { Call, Poll, Step, StepContext, StepOutcome } from './step';
import { ExtendableTimeout } from './timeout';
import { hasVersion } from './version';
import { waitUntilDone } from './wait';

const STEPS_KEPT = 60;

/** Runs one machine's steps: retries them, stops them, and keeps their progress readable. */
export class Saga implements StepContext, RunningSaga {
  /** What the current step is waiting for. After a step was stopped, it is what that step was waiting for. */
  waitReason?: WaitReason;
  readonly downtime = new Downtime();
  readonly timeout = new ExtendableTimeout(this.downtime);
  current!: CurrentStep;
  readonly outcomes: Outcomes = {};
  readonly sharedCalls: SharedCalls;
  /** Set while the memo lacks the current step. */
  private isMemoBehind = false;
  /** The step that the run before this one was in, if it continued as new. */
  private resumedStep?: string;

  constructor(
    readonly machine: MachineRecord,
    checkpoint?: Checkpoint,
  ) {
    this.sharedCalls = new SharedCalls(machine, this.timeout);
    if (!checkpoint) return;
    this.resumedStep = checkpoint.step;
    // An earlier release has kept the outcomes only in the log.
    this.outcomes =
      checkpoint.outcomes ??
      Object.fromEntries(machine.status.steps.map(({ name, outcome }) => [name, outcome]));
  }

  get progress(): Progress {
    return { status: this.machine.status, footprint: this.machine.footprint };
  }

  get ref(): MachineRef {
    return { ...refOf(this.machine), status: this.isMemoBehind ? this.machine.status : undefined };
  }

  /** It is undefined until the first step has begun. */
  get stage(): StepRun['stage'] | undefined {
    return (this.current as CurrentStep | undefined)?.run.stage;
  }

  get hooks(): string[] {
    return this.machine.status.hooks ?? [];
  }

  get retrying(): boolean {
    return this.current.run.retries > 0 || this.current.interrupted === true;
  }

  get stepElapsedMs(): number {
    return Date.now() - Date.parse(this.current.run.startedAt);
  }

  /** Runs a step until it is done, fails for good, or `shouldStop` holds. A call that outlasts `callLimitMs` is an error. */
  async perform(
    step: Step,
    stage: StepRun['stage'],
    shouldStop: () => boolean,
    callLimitMs?: () => number | undefined,
  ): Promise<StepOutcome> {
    const { status } = this.machine;
    const earlier = this.resumedStep === step.name ? status.steps.pop() : undefined;
    this.resumedStep = undefined;
    const startedAt = earlier?.startedAt ?? this.stepTime();
    const run: StepRun = { name: step.name, stage, startedAt, retries: earlier?.retries ?? 0 };
    const scope = new CancellationScope();
    this.current = { step, run, scope, callLimitMs };
    this.outcomes[step.name] = 'running';
    status.step = step.name;
    status.steps = [...status.steps, run].slice(-STEPS_KEPT);
    if (this.startsQuietly()) {
      this.waitReason = undefined;
      this.isMemoBehind = true;
      showDetails([step.summary]);
    } else this.report(undefined);

    void condition(() => run.outcome !== undefined || shouldStop()).then(() => run.outcome ?? scope.cancel());
    const result = await scope
      .run(async () => this.recordSoFar(await step.run(this, { ...this.machine }, { ...this.outcomes })))
      .then(
        (): StepOutcome => ({ outcome: 'done' }),
        (error: unknown): StepOutcome => {
          const failure = permanentFailure(error);
          if (failure) return { outcome: 'failed', failure };
          if (scope.consideredCancelled) return { outcome: 'stopped' };
          throw error;
        },
      );
    this.outcomes[step.name] = run.outcome = result.outcome;
    run.finishedAt = this.stepTime();
    metrics.stepEnded(this.machine.spec.provider, run);
    return result;
  }

  /**
   * Whether the current step's start is left out of the memo, which is copied to the visibility store at each change.
   * `store/stored/progress.ts` then finds it in the input of the step's activity.
   */
  private startsQuietly(): boolean {
    const { step, run } = this.current;
    const isUsual = (run.stage === 'create' || run.stage === 'delete') && !this.sharedCalls.hasStopped;
    return isUsual && !step.isListed && !this.machine.status.waitingFor && hasVersion(8);
  }

  /** Steps that have shared an activity all end in one workflow task. Each still shows the time that its own call took. */
  private stepTime(): string {
    const notBefore = Date.parse((this.current as CurrentStep | undefined)?.run.startedAt ?? '') || 0;
    return new Date(Math.max(notBefore, Date.now() - this.sharedCalls.aheadMs)).toISOString();
  }

  recordSoFar(result: unknown): void {
    const { machine, current } = this;
    Object.assign(machine, withChanges(machine, current.step.record?.(result, machine)));
  }

  call<Result>(invoke: Call<Result>): Promise<Result> {
    return retry(this, invoke, { cancellationType: ActivityCancellationType.TRY_CANCEL });
  }

  create<Result>(invoke: Call<Result>): Promise<Result> {
    return retry(this, invoke, { cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED });
  }

  wait<Result>(invoke: Poll<Result>): Promise<Result> {
    return waitUntilDone(this, invoke);
  }

  report(waitReason: WaitReason | undefined): void {
    if (waitReason && waitReason.waitingFor !== this.waitReason?.waitingFor) {
      const { name, uid } = this.machine.metadata;
      log.info(`${name} waits in ${this.current.step.name}`, {
        machine: name,
        uid,
        waitingFor: waitReason.waitingFor,
      });
    }
    this.waitReason = waitReason;
    const { step, run } = this.current;
    const isTeardown = run.stage === 'undo' || run.stage === 'delete';
    this.machine.status.waitingFor =
      (waitReason &&
        (isTeardown ? withWayOut(waitReason, Boolean(step.skippedByForce)) : waitReason.waitingFor)) ??
      '';
    upsertMemo({ progress: this.progress });
    this.isMemoBehind = false;
    showDetails([step.summary, this.machine.status.waitingFor]);
  }

  /** Continues in a new run with an empty history. The parent does not notice. */
  continueAsNew(checkpoint: Checkpoint): Promise<never> {
    const memo = { ...workflowInfo().memo, progress: this.progress };
    const { typedSearchAttributes } = workflowInfo();
    return makeContinueAsNewFunc({ memo, typedSearchAttributes })(this.machine, {
      ...checkpoint,
      outcomes: this.outcomes,
    });
  }

  /** Ends the saga's workflow. A failure fails it, so that the Temporal UI shows the reason. */
  end(failure?: Failure): SagaEnd {
    this.machine.status.waitingFor = '';
    const end = { progress: this.progress, failure, cancelled: this.machine.deletion && true };
    // The audit trail finds a Deleted machine's events in the memo of its delete.
    const audit = workflowInfo().workflowType === 'deleteMachine' && { audit: machineEvents(this.machine) };
    upsertMemo({ progress: this.progress, ...audit });
    showDetails();
    if (!failure) return end;
    const error = ApplicationFailure.nonRetryable(
      `${failure.reason}: ${failure.message}`,
      failure.reason,
      end,
    );
    throw Object.assign(error, { stack: '' });
  }
}
