import {
  ActivityCancellationType,
  ActivityFailure,
  type ActivityOptions,
  ApplicationFailure,
  CancellationScope,
  condition,
  log,
  makeContinueAsNewFunc,
  proxyActivities,
  sleep,
  TimeoutFailure,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import type { Activities } from '../activities';
import { formatDuration } from '../model/duration';
import type { Failure, StepRun } from '../model/machine';
import { FAILURE_REASONS, type FailureReason } from '../model/phases';
import type { MachineRecord, Progress } from '../model/record';
import { type Obstacle, type Sighting, troubled, type Vigil } from '../model/sighting';
import { type Subject, subjectOf } from '../model/subject';
import { Countdown } from './countdown';
import { showDetails } from './details';
import { Downtime } from './downtime';
import { type Resumption, type SagaEnd, WORKER_STOPPED } from './messages';
import { meters } from './meters';
import { since } from './version';

export interface Step {
  name: string;
  /** What the Temporal UI shows beside the step's activities. */
  summary: string;
  /** Whether the machine needs this step at all. */
  applies?(machine: MachineRecord): boolean;
  /** The reason to fail with if the create's time runs out in this step, rather than `CreateTimeout`. */
  lateReason?(machine: MachineRecord): FailureReason | undefined;
  run(saga: Saga): Promise<void>;
}

export type StepOutcome = { outcome: 'done' | 'stopped' } | { outcome: 'failed'; failure: Failure };

const STEPS_KEPT = 60;
/** A wait this old is probably a long one: it heartbeats less, and so is slower to survive a worker's crash. */
const SETTLED_AFTER_MS = 15_000;

/** Runs one machine's steps: retries them, stops them, and keeps their progress readable in the memo. */
export class Saga {
  /** What holds up the current step, or held up the last one when it was stopped. */
  obstacle?: Obstacle;
  readonly downtime = new Downtime();
  readonly timeout = new Countdown(this.downtime);
  private current!: {
    step: Step;
    run: StepRun;
    interrupted?: boolean;
    callLimitMs?: () => number | undefined;
  };

  constructor(
    readonly machine: MachineRecord,
    /** The step that the run before this one was in, if it continued as new. */
    private resumedStep?: string,
  ) {}

  get progress(): Progress {
    return { status: this.machine.status, footprint: this.machine.footprint };
  }

  get subject(): Subject {
    return subjectOf(this.machine);
  }

  /** Whether an earlier try of the current step may have had an effect. */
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
    const startedAt = earlier?.startedAt ?? new Date().toISOString();
    const run: StepRun = { name: step.name, stage, startedAt, retries: earlier?.retries ?? 0 };
    this.current = { step, run, callLimitMs };
    status.step = step.name;
    status.steps = [...status.steps, run].slice(-STEPS_KEPT);
    this.report(undefined);

    const scope = new CancellationScope();
    void condition(() => run.outcome !== undefined || shouldStop()).then(() => run.outcome ?? scope.cancel());
    const result = await scope
      .run(() => step.run(this))
      .then(
        (): StepOutcome => ({ outcome: 'done' }),
        (error: unknown): StepOutcome => {
          const failure = permanentFailure(error);
          if (failure) return { outcome: 'failed', failure };
          if (scope.consideredCancelled) return { outcome: 'stopped' };
          throw error;
        },
      );
    run.outcome = result.outcome;
    run.finishedAt = new Date().toISOString();
    meters.stepEnded(this.machine.spec.provider, run);
    return result;
  }

  /** Calls an activity until it succeeds. Stopping the step drops the call. */
  call<Result>(invoke: (activities: Activities) => Promise<Result>): Promise<Result> {
    return this.persist(invoke, { cancellationType: ActivityCancellationType.TRY_CANCEL });
  }

  /** Like {@link call}, for a call that makes something: stopping the step awaits it, so that its undo comes after it. */
  make<Result>(invoke: (activities: Activities) => Promise<Result>): Promise<Result> {
    return this.persist(invoke, { cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED });
  }

  /** Waits in an activity that comes back only when the wait is over, or has a new obstacle to show. */
  async wait<Result>(
    invoke: (activities: Activities, vigil: Vigil) => Promise<Sighting<Result>>,
  ): Promise<Result> {
    const began = Date.now();
    for (let round = 0; ; round++) {
      const settled = Date.now() - began >= SETTLED_AFTER_MS;
      const vigil: Vigil = {
        known: this.obstacle?.waitingFor ?? '',
        // A wait that is over within a moment is not worth a word. One that keeps changing is reported
        // ever more rarely, which bounds its history.
        quietMs: 250 * (round + 1),
        limitMs: Math.max(
          1_000,
          Math.min(settled ? 86_400_000 : SETTLED_AFTER_MS, this.timeout.remainingMs + 500),
        ),
      };
      const sighting = await this.persist((activities) => invoke(activities, vigil), {
        cancellationType: ActivityCancellationType.TRY_CANCEL,
        startToCloseTimeout: vigil.limitMs + 600_000,
        heartbeatTimeout: settled ? '40s' : '10s',
      });
      if (sighting.kind === 'done') return sighting.result;
      // A retry may have shown an error in between.
      const shown = this.obstacle?.waitingFor ?? '';
      if (sighting.waitingFor !== (shown !== vigil.known && since(2) ? shown : vigil.known)) {
        this.report(sighting);
      }
    }
  }

  /** Shows what holds up the current step, in the API and in the Temporal UI. */
  report(obstacle: Obstacle | undefined): void {
    if (obstacle && obstacle.waitingFor !== this.obstacle?.waitingFor) {
      const { name, uid } = this.machine.metadata;
      log.info(`${name} waits in ${this.current.step.name}`, {
        machine: name,
        uid,
        waitingFor: obstacle.waitingFor,
      });
    }
    this.obstacle = obstacle;
    this.machine.status.waitingFor = obstacle?.waitingFor ?? '';
    upsertMemo({ progress: this.progress });
    showDetails([this.current.step.summary, obstacle?.waitingFor]);
  }

  /** Goes on in a new run, with an empty history. The parent does not notice. */
  continueAsNew(resumption: Resumption): Promise<never> {
    const memo = { ...workflowInfo().memo, progress: this.progress };
    const { typedSearchAttributes } = workflowInfo();
    return makeContinueAsNewFunc({ memo, typedSearchAttributes })(this.machine, resumption);
  }

  /** Ends the saga's workflow. A failure fails it, so that the Temporal UI shows the reason. */
  end(failure?: Failure): SagaEnd {
    this.machine.status.waitingFor = '';
    const end = { progress: this.progress, failure, cancelled: this.machine.deletion && true };
    upsertMemo({ progress: this.progress });
    showDetails();
    if (!failure) return end;
    const error = ApplicationFailure.nonRetryable(
      `${failure.reason}: ${failure.message}`,
      failure.reason,
      end,
    );
    throw Object.assign(error, { stack: '' });
  }

  /**
   * Retries in rounds with capped, jittered back-off. The error that ends a round reaches the history and
   * `waitingFor`; the server makes the ever more attempts within a round, which cost no history.
   */
  private async persist<Result>(
    invoke: (activities: Activities) => Promise<Result>,
    options: Partial<ActivityOptions>,
  ): Promise<Result> {
    const { step, run, callLimitMs } = this.current;
    for (let [round, isRetry] = [0, false]; ; isRetry = true) {
      const delayMs = Math.round(Math.min(15_000, 500 * 2 ** round) * (0.5 + Math.random() / 2));
      const maximumAttempts = Math.max(1, round - 3);
      const limitMs = callLimitMs?.();
      const activities = proxyActivities<Activities>({
        summary: (this.obstacle?.waitingFor ?? step.summary).slice(0, 100),
        // Calls queue at their provider's limit, so it is the heartbeat that notices a dead worker.
        startToCloseTimeout: limitMs ?? '10m',
        heartbeatTimeout: '10s',
        retry: {
          initialInterval: delayMs,
          backoffCoefficient: 1,
          maximumAttempts,
          // A teardown has no better course than to try again, whatever the error.
          nonRetryableErrorTypes: run.stage === 'delete' ? [] : [...FAILURE_REASONS],
        },
        ...options,
      });
      try {
        this.downtime.noteCall();
        const result = await invoke(activities);
        // An error is over. What held the step up before an interruption still does.
        if (isRetry && this.obstacle && (this.obstacle.kind === 'error' || !since(2))) {
          this.obstacle = undefined;
        }
        return result;
      } catch (error) {
        if (!(error instanceof ActivityFailure) || CancellationScope.current().consideredCancelled) {
          throw error;
        }
        if (run.stage !== 'delete' && permanentFailure(error)) throw error;
        const interruption = interruptionIn(error);
        if (interruption) {
          this.current.interrupted = true;
          this.downtime.noteSince(interruption.lastSeenAt);
        } else {
          run.retries += maximumAttempts;
          round++;
        }
        if (error.cause instanceof ApplicationFailure && !(interruption && since(2))) {
          this.report(troubled(error.cause.message));
        } else if (
          limitMs &&
          error.cause instanceof TimeoutFailure &&
          error.cause.timeoutType === 'START_TO_CLOSE'
        ) {
          this.report(troubled(`Its call got no answer within ${formatDuration(limitMs)}.`));
        }
        await sleep(delayMs, { summary: 'Back off' });
        // The worker that stopped may have handled its own failure. Another is running by now.
        if (interruption) this.downtime.noteSince();
      }
    }
  }
}

/** An activity names a failure reason as its error's type when trying again cannot help. */
function permanentFailure(error: unknown): Failure | undefined {
  if (!(error instanceof ActivityFailure && error.cause instanceof ApplicationFailure)) return undefined;
  const { type, message } = error.cause;
  const reason = FAILURE_REASONS.find((known) => known === type);
  return reason && { reason, message };
}

/** A worker that stopped or died, which says nothing about the machine. `WorkerShutdown` is the SDK's own type. */
function interruptionIn({ cause }: ActivityFailure): { lastSeenAt?: number } | undefined {
  const time = (detail: unknown): number | undefined => (typeof detail === 'number' ? detail : undefined);
  if (cause instanceof TimeoutFailure && cause.timeoutType === 'HEARTBEAT') {
    return { lastSeenAt: time(cause.lastHeartbeatDetails) };
  }
  if (
    cause instanceof ApplicationFailure &&
    (cause.type === WORKER_STOPPED || cause.type === 'WorkerShutdown')
  ) {
    return { lastSeenAt: time(cause.details?.[0]) };
  }
  return undefined;
}
