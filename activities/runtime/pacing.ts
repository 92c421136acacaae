// Keeps a bulk operation from crowding out other work. A fixed number of machines in flight would not do, because a
// machine that waits for its platform or for a drain costs nothing, and would hold its place for minutes. So the pace
// follows the time that Temporal and its workers take to begin a saga.
import type { Store } from '../../store';
import { describe } from '../../store/executions';
import { sleep } from './sleep';

export const REQUESTS_AT_ONCE = 4;

/**
 * A saga that takes longer than this to begin has queued for too long, as any other request would. With a much shorter
 * queue the processes would keep waiting for each other.
 */
const GOOD_LAG_MS = 450;
/** The pause for each millisecond of lag beyond that. */
const PAUSE_FOR_LAG = 3;
/** The next requests are sent after this time in any case, so that one stuck machine holds no other up. */
const LONGEST_TURN_MS = 1_500;
const LOOK_MS = 80;

export interface Sent<Answer> {
  answer?: Answer;
  /** The ID of the workflow that the request leads to, if it was accepted. */
  saga?: string;
}

/** Sends a request for each item, a few at a time. If one fails, it throws once the others have been sent. */
export async function sendPaced<Item, Answer>(
  store: Store,
  items: Item[],
  send: (item: Item) => Promise<Sent<Answer>>,
): Promise<Answer[]> {
  const turns: Promise<PromiseSettledResult<Sent<Answer>>[]>[] = [];
  for (let next = 0; next < items.length; next += REQUESTS_AT_ONCE) {
    if (next > 0) await waitForTurn(store, turns.at(-1)!);
    turns.push(Promise.allSettled(items.slice(next, next + REQUESTS_AT_ONCE).map(send)));
  }
  return (await Promise.all(turns)).flat().flatMap((each) => {
    if (each.status === 'rejected') throw each.reason;
    return each.value.answer === undefined ? [] : [each.value.answer];
  });
}

async function waitForTurn(
  { client, clock }: Store,
  before: Promise<PromiseSettledResult<Sent<unknown>>[]>,
): Promise<void> {
  const began = clock.monotonic();
  const lagMs = (): number => clock.monotonic() - began;
  let sagas: string[] | undefined;
  void before.then((results) => {
    sagas = results.flatMap((each) => (each.status === 'fulfilled' && each.value.saga) || []);
  });
  // Tasks are served roughly in order, so the last saga stands for the others.
  const hasBegun = async (): Promise<boolean> =>
    sagas !== undefined &&
    (sagas.length === 0 || (await describe(client, sagas.at(-1)!, clock).then(Boolean, () => false)));

  do await sleep(Math.max(LOOK_MS, lagMs() / 3), clock);
  while (lagMs() < LONGEST_TURN_MS && !(await hasBegun()));
  const pauseMs = Math.min(PAUSE_FOR_LAG * (lagMs() - GOOD_LAG_MS), LONGEST_TURN_MS - lagMs());
  if (pauseMs > 0) await sleep(pauseMs, clock);
}
