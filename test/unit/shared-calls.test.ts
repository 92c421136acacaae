import { asyncLocalStorage } from '@temporalio/activity';
import { attemptSignal } from '../../activities/runtime/context';
import { withSharedCalls } from '../../activities/runtime/shared-calls';
import { sleep } from '../../activities/runtime/sleep';
import { TestClock } from '../support/clock';

/** Begins an attempt of `checkProvider`, which goes on to a `checkCluster` that would look for ever. */
function checking() {
  const clock = new TestClock();
  const following = { looks: 0, signal: undefined as AbortSignal | undefined };
  const activities = withSharedCalls(
    { clock } as never,
    {
      checkProvider: async () => 'account',
      async checkCluster() {
        following.signal = attemptSignal();
        for (; ; await sleep(1_000, clock)) following.looks++;
      },
    } as never,
  ) as { checkProvider(ref: object): Promise<unknown> };

  let cancel!: (error: Error) => void;
  const cancelled = new Promise<never>((_, reject) => (cancel = reject));
  const attempt = { cancelled, cancellationSignal: new AbortController().signal };
  const result = asyncLocalStorage.run(attempt as never, () => activities.checkProvider({ sharing: {} }));
  return { clock, following, result, cancel };
}

test('a shared call that takes too long is cancelled, and the activity returns what it has', async () => {
  const { clock, following, result } = checking();
  await clock.advance(2_900);
  expect(following.signal!.aborted).toBe(false);
  await clock.advance(200);
  expect(await result).toBe('account');

  const { looks } = following;
  await clock.advance(5_000);
  expect(following).toMatchObject({ looks, signal: { aborted: true } });
});

test('a shared call is cancelled with its activity', async () => {
  const { clock, following, cancel } = checking();
  await clock.advance(500);
  cancel(new Error('No longer wanted.'));
  await clock.advance(0);
  expect(following.signal!.aborted).toBe(true);
});

describe("a delete's activity", () => {
  /** Runs the activities of the given steps, and returns all calls that they have made. */
  async function callsOf(quarantine: string | null, ...steps: string[]) {
    const calls: string[] = [];
    const results = {
      waitUntilGone: { kind: 'done', result: quarantine },
      revokeJoinToken: undefined,
      deleteNode: { kind: 'done', result: null },
    };
    const each = Object.entries(results).map(([name, result]) => [
      name,
      async () => calls.push(name) && result,
    ]);
    const activities: Record<string, (ref: object) => Promise<unknown>> = withSharedCalls(
      { clock: new TestClock() } as never,
      Object.fromEntries(each),
    );
    const attempt = { cancelled: new Promise(() => {}), cancellationSignal: new AbortController().signal };
    const ref = { sharing: {}, deletion: {}, cluster: {} };
    for (const step of steps) await asyncLocalStorage.run(attempt as never, () => activities[step]!(ref));
    return calls;
  }

  test('goes on to delete the Node once the instance is gone', async () => {
    expect(await callsOf(null, 'waitUntilGone')).toEqual(['waitUntilGone', 'revokeJoinToken', 'deleteNode']);
  });

  test('does not delete the Node of a host in quarantine, which has to be fenced first', async () => {
    const steps = ['waitUntilGone', 'revokeJoinToken'];
    expect(await callsOf('Host one, in quarantine', ...steps)).toEqual(steps);
  });
});
