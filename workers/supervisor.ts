import { once } from 'node:events';
import { messageOf } from '../model/problem';
import type { Store } from '../store';
import { AuditCollector } from '../store/audit/collector';
import { TerminatedWorkflows } from '../store/terminated';
import type { Logger } from './log';

const RESTART_EVERY_MS = 2_000;
const COLLECT_EVERY_MS = 5_000;
const WARN_AFTER_MS = 60_000;

/**
 * Restarts workflows that were terminated in Temporal, including watchers. Any request to a machine does that too. This
 * loop covers the machines that nobody asks for, before their histories expire. Also gives a new provider its
 * watcher and a new receiver its outbox, and copies the events that workflows have logged into the audit trail.
 */
export async function superviseWorkflows(
  store: Store,
  providers: () => string[],
  receivers: () => string[],
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  const terminated = new TerminatedWorkflows(store.client, store.clock);
  const collector = new AuditCollector(store);
  const repeat = async (intervalMs: number, what: string, work: () => Promise<unknown>): Promise<void> => {
    let failures = 0;
    for (;;) {
      await store.clock.sleep(intervalMs, signal).catch(() => {});
      if (signal.aborted) return;
      const round = new AbortController();
      const abort = (): void => round.abort();
      signal.addEventListener('abort', abort);
      // A read that is shared with others cannot be cancelled, and must not hold up a shutdown.
      await Promise.race([store.until(round.signal, work), once(round.signal, 'abort')]).then(
        () => (failures = 0),
        (error: unknown) => {
          const level = ++failures === Math.ceil(WARN_AFTER_MS / intervalMs) ? 'warn' : 'debug';
          log[level](`Could not ${what}: ${messageOf(error)}`);
        },
      );
      signal.removeEventListener('abort', abort);
    }
  };
  await Promise.all([
    repeat(RESTART_EVERY_MS, 'look for terminated workflows', () =>
      Promise.all([
        terminated.restartTerminated(),
        store.watchers.ensure(providers()),
        store.notifications.ensure(receivers()),
      ]),
    ),
    repeat(COLLECT_EVERY_MS, "collect the records' events", () => collector.collect()),
  ]);
}
