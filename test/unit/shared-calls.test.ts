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
