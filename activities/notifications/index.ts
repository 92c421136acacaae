import { once } from 'node:events';
import { Context } from '@temporalio/activity';
import type { ReceiverSettings } from '../../model/notifications/schema';
import { readInstallation } from '../../store/installation';
import type { Dependencies } from '../dependencies';
import { runsWithFailover } from '../runtime/context';
import { sleep } from '../runtime/sleep';
import { Collector } from './collector';
import { Lookout } from './lookout';
import { OpenOutbox } from './open-outbox';
import { Sender } from './sender';

export interface NotificationActivities {
  /**
   * Fills a receiver's outbox from the records, and delivers what is in it. Returns when it has sent its workflow many
   * changes, or when the configuration lacks the receiver.
   */
  notifyReceiver(name: string): Promise<{ wasConfigured: boolean; failoverMs?: number }>;
}

const TICK_MS = 1_000;
const UNCONFIGURED_ROUND_MS = 30_000;
/** A few errors in a row pass in silence, so that a refused list does not cut a delivery short. */
const ERRORS_IN_A_ROW = 10;

export function notificationActivities(dependencies: Dependencies): NotificationActivities {
  const { store, receivers, watcherFailoverMs: failoverMs } = dependencies;
  const { clock } = store;
  const lookout = new Lookout(store);
  const settingsOf = (name: string): ReceiverSettings | undefined =>
    Object.hasOwn(receivers(), name) ? receivers()[name] : undefined;

  /** Each loop ends between two of its rounds, so that nothing is sent twice for it. */
  async function serve(name: string, signal: AbortSignal): Promise<void> {
    const outbox = await OpenOutbox.open(store.notifications, name);
    const collector = new Collector(store, lookout, outbox);
    const sender = new Sender(dependencies, outbox, (await readInstallation(store.client, clock)).id, signal);

    const repeat = async (round: (settings: ReceiverSettings) => Promise<void>): Promise<void> => {
      for (
        let errors = 0, settings;
        !signal.aborted && !outbox.hasFilledRound && (settings = settingsOf(name));
      ) {
        try {
          await round(settings);
          errors = 0;
        } catch (error) {
          if (++errors === ERRORS_IN_A_ROW) throw error;
          await clock.sleep(TICK_MS, signal);
        }
      }
    };
    const untilAppended = (): Promise<void> =>
      new Promise((resolve) => {
        const timer = clock.after(TICK_MS, resolve).unref();
        outbox.onAppend = () => (timer.close(), resolve());
      });
    await Promise.all([
      repeat((settings) => collector.collectFailures(settings)),
      repeat((settings) => collector.collectTheRest(settings)),
      repeat((settings) => (sender.isDue(settings) ? sender.deliver(settings) : untilAppended())),
    ]);
  }

  return {
    async notifyReceiver(name) {
      if (!runsWithFailover(failoverMs)) return { wasConfigured: true, failoverMs };
      for (const began = clock.now(); !settingsOf(name); await sleep(TICK_MS, clock)) {
        if (clock.now() - began >= UNCONFIGURED_ROUND_MS) return { wasConfigured: false, failoverMs };
      }
      const { cancellationSignal } = Context.current();
      const ended = new AbortController();
      try {
        cancellationSignal.throwIfAborted();
        // Neither a shared read nor a silent receiver may hold up a shutdown.
        await Promise.race([serve(name, ended.signal), once(cancellationSignal, 'abort')]);
        cancellationSignal.throwIfAborted();
      } finally {
        ended.abort();
      }
      return { wasConfigured: true, failoverMs };
    },
  };
}
