import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../model/problem';
import type { Store } from '../store';
import { TerminatedWorkflows } from '../store/terminated';
import type { Logger } from './log';

const INTERVAL_MS = 2_000;

/**
 * Restarts workflows that were terminated in Temporal, including watchers. Any request to a machine does that too. This
 * loop covers the machines that nobody asks for, before their histories expire.
 */
export async function superviseWorkflows(
  store: Store,
  providers: string[],
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  const terminated = new TerminatedWorkflows(store);
  while (await sleep(INTERVAL_MS, true, { signal }).catch(() => false)) {
    const round = new AbortController();
    const abort = (): void => round.abort();
    signal.addEventListener('abort', abort);
    await store
      .until(round.signal, () =>
        Promise.all([terminated.restartTerminated(), store.watchers.ensure(providers)]),
      )
      .catch((error: unknown) => log.debug(`Could not look for terminated workflows: ${messageOf(error)}`));
    signal.removeEventListener('abort', abort);
  }
}
