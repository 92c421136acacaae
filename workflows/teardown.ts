import { condition, patched, workflowInfo } from '@temporalio/workflow';
import { milliseconds } from '../model/duration';
import type { Failure } from '../model/machine';
import type { MachineRecord } from '../model/record';
import type { Saga, Step, StepOutcome } from './saga';
import { since } from './version';

export interface TeardownStep extends Step {
  /** Names what stays behind if the step is not done. */
  leftover?(machine: MachineRecord): string;
  /** It works in the cluster, so it is given up on as with `abandon` when the cluster is being deleted. */
  inCluster?: boolean;
}

/** How long `abandon` lets a step wait, or a call go unanswered, as long as it meets no error. */
const ABANDON_GRACE_MS = 15_000;

/** A step that has heard nothing yet may only lack a worker. So its calls are timed, each from when a worker takes it. */
const timesCalls = (): boolean => patched('abandon-times-calls');

export interface Continuation {
  /** The step to start at, in a run that has continued as new. */
  from?: string;
  /** Continues the saga as new, at this step. */
  renew: (step: string) => Promise<never>;
}

/**
 * Runs teardown steps in order, for a rollback and a delete alike. Returns why it could not finish, if
 * it could not. `force` and `abandon` are read from the record at every turn: they can be added at any time.
 */
export async function tearDown(
  saga: Saga,
  stage: 'undo' | 'delete',
  all: TeardownStep[],
  { from, renew }: Continuation,
): Promise<Failure | undefined> {
  const { machine } = saga;
  const leftoversOf = (undone: TeardownStep[]): string[] =>
    undone
      .filter((step) => step.applies?.(machine) ?? true)
      .flatMap((step) => step.leftover?.(machine) ?? []);

  saga.timeout.stop();
  const steps = from ? all.slice(all.findIndex(({ name }) => name === from)) : all;
  if (!from) machine.status.leftovers = [];
  // Only what holds a teardown up legitimately can do so for long enough to fill a history.
  const historyIsLong = (): boolean =>
    saga.obstacle?.kind === 'hold' && workflowInfo().continueAsNewSuggested && since(2);
  for (const [index, step] of steps.entries()) {
    const needless = (): boolean => step.applies?.(machine) === false;
    if (needless()) continue;
    const abandoning = (): boolean =>
      Boolean(machine.deletion?.abandon || (step.inCluster && machine.deletion?.withCluster));
    const hopeless = (): boolean => saga.timeout.expired || (abandoning() && saga.obstacle?.kind === 'error');
    const callLimitMs = (): number | undefined =>
      abandoning() && timesCalls() ? ABANDON_GRACE_MS : undefined;
    const result = await timed(saga, abandoning, () =>
      saga.perform(step, stage, () => needless() || hopeless() || historyIsLong(), callLimitMs),
    );
    if (result.outcome === 'done' || needless()) continue;
    if (result.outcome === 'stopped' && historyIsLong()) return renew(step.name);

    if (abandoning()) {
      machine.status.leftovers.push(...leftoversOf([step]));
      continue;
    }
    machine.status.leftovers.push(...leftoversOf(steps.slice(index)));
    const cause =
      result.outcome === 'failed'
        ? `failed: ${result.failure.message}`
        : `did not finish within ${machine.spec.timeouts.delete}. ${saga.obstacle?.waitingFor ?? 'Its call got no answer.'}`;
    return {
      reason: 'TeardownFailed',
      message: `The step ${step.name} ${cause} Fix the cause and delete the machine again, or delete it with abandon to free its name.`,
    };
  }
  saga.timeout.stop();
  machine.footprint.clean = machine.status.leftovers.length === 0;
  machine.status.step = undefined;
  return undefined;
}

/** Keeps the timeout running during a step, except while something legitimate holds it up. */
async function timed(
  saga: Saga,
  abandoning: () => boolean,
  perform: () => Promise<StepOutcome>,
): Promise<StepOutcome> {
  const timeoutMs = milliseconds(saga.machine.spec.timeouts.delete);
  const allowance = (): number | undefined => {
    if (saga.obstacle?.kind === 'hold') return undefined;
    if (!abandoning() || (!saga.obstacle && timesCalls())) return timeoutMs;
    return Math.min(timeoutMs, ABANDON_GRACE_MS);
  };
  saga.obstacle = undefined;
  let granted = allowance();
  if (abandoning() || !saga.timeout.running) saga.timeout.start(granted!, 'teardown');

  let over = false;
  const performing = perform().finally(() => (over = true));
  for (;;) {
    await condition(() => over || allowance() !== granted);
    if (over) {
      // A step's own short allowance must not run out in the next.
      if (abandoning()) saga.timeout.stop();
      return performing;
    }
    granted = allowance();
    if (granted === undefined) saga.timeout.stop();
    else saga.timeout.start(granted, 'teardown');
  }
}
