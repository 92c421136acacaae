import { asyncLocalStorage, Context } from '@temporalio/activity';
import { Paused } from '../../model/errors';
import { PAUSED } from '../../model/installation/pause';
import type { MachineRef } from '../../model/machine/ref';
import { blockedBy, type PollOptions } from '../../model/machine/wait';
import type { OrphanDeletion } from '../../model/provider/schema';
import type { Recheck } from '../../providers/runtime/call-limit';
import type { Store } from '../../store';
import { sleep } from '../runtime/sleep';
import { isHeldUp, type Work } from './holds';

type Activity = (...args: never[]) => Promise<unknown>;

const SAGAS = ['createMachine', 'deleteMachine', 'maintainMachine'];
const POLL_MS = 1_000;

/** For each activity attempt that a pause can hold up: how to find out whether it does. */
const checks = new WeakMap<Context, () => Promise<boolean>>();

/** For each attempt that is in {@link unlessPaused}. */
const rechecks = new WeakMap<Context, () => Promise<void>>();

/** Throws if a pause holds up the current activity. One that runs for long calls this before each thing that it does. */
export async function assertNotPaused(): Promise<void> {
  const context = asyncLocalStorage.getStore();
  if (context && (await checks.get(context)?.())) throw new Paused();
}

/**
 * Makes a change on a platform, unless a pause holds up the current activity. A call can wait for minutes at its
 * provider's limit, so each call of the change asks again as it leaves that queue.
 */
export async function unlessPaused<Result>(change: () => Promise<Result>): Promise<Result> {
  await assertNotPaused();
  const context = asyncLocalStorage.getStore();
  if (!context) return change();
  let wasHeldUp = false;
  rechecks.set(context, async () => {
    wasHeldUp ||= Boolean(await checks.get(context)?.());
    if (wasHeldUp) throw new Error(PAUSED);
  });
  try {
    return await change();
  } catch (error) {
    // Providers wrap their errors, and may share a call with other work, for which this is only a passing error.
    throw wasHeldUp ? new Paused() : error;
  } finally {
    rechecks.delete(context);
  }
}

export const pauseRecheck: Recheck = () => {
  const context = asyncLocalStorage.getStore();
  return context && rechecks.get(context);
};

/** While the answer cannot be read, the work neither goes on nor meets an error that a timeout or `abandon` could act on. */
async function patiently(store: Store, work: Work): Promise<boolean> {
  for (; ; await sleep(POLL_MS, store.clock)) {
    const [answer] = await Promise.allSettled([isHeldUp(store, work)]);
    if (answer.status === 'fulfilled') return answer.value;
  }
}

export async function untilNotHeldUp(store: Store, work: Work): Promise<void> {
  do await sleep(POLL_MS, store.clock);
  while (await patiently(store, work));
}

/**
 * Keeps each activity of a machine's sagas, and of an orphan's delete, from running while a pause holds that work up.
 * A saga's activity fails as paused, and its workflow then waits with its timeout stopped.
 */
export function withPauseGate<All extends Record<keyof All, Activity>>(store: Store, activities: All): All {
  const gated =
    (activity: Activity): Activity =>
    async (...args) => {
      const context = Context.current();
      const { workflowType = '' } = context.info;
      const [subject, poll] = args as unknown[];
      const run = async (work: Work): Promise<unknown> => {
        checks.set(context, () => patiently(store, work));
        await assertNotPaused();
        return activity(...args);
      };
      if (workflowType === 'deleteOrphan') {
        return asWait(store, { orphan: subject as OrphanDeletion }, poll as PollOptions | undefined, run);
      }
      // The activities that take no machine only look at other workflows.
      const isStep = SAGAS.includes(workflowType) && typeof subject === 'object';
      return isStep ? run({ machine: subject as MachineRef }) : activity(...args);
    };
  return Object.fromEntries(
    Object.entries<Activity>(activities).map(([name, activity]) => [name, gated(activity)]),
  ) as All;
}

/** An orphan's delete has no timeout, so for it a pause is one more reason to wait. */
async function asWait(
  store: Store,
  work: Work,
  poll: PollOptions | undefined,
  run: (work: Work) => Promise<unknown>,
): Promise<unknown> {
  for (; ; await untilNotHeldUp(store, work)) {
    try {
      return await run(work);
    } catch (error) {
      if (!(error instanceof Paused)) throw error;
      // The earlier reason stays in the sentence, because the delete learns from it whether it has begun a drain.
      if (poll && !poll.known.startsWith(PAUSED)) return blockedBy(`${PAUSED} ${poll.known}`.trim());
    }
  }
}
