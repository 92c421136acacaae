import { cordonedMachines } from '../../kubernetes/cordoned-machines';
import { Backoff } from '../../model/backoff';
import type { Restore } from '../../model/stored/installation';
import { differencesAfter } from '../../store/comparison';
import type { Dependencies } from '../dependencies';
import { callingWorkflow } from '../runtime/context';
import { sleep } from '../runtime/sleep';
import { untilNotHeldUp } from './gate';
import type { Work } from './holds';

export interface PauseActivities {
  /** Returns when no pause holds up the work any more. */
  waitWhilePaused(work: Work): Promise<void>;
  /** Returns once every platform has been read, or as soon as one of them differs. */
  compareAfterRestore(restore: Restore): Promise<'agree' | 'differ'>;
}

const PROVIDER_DEADLINE_MS = 120_000;

export function pauseActivities({ store, providers, clusters }: Dependencies): PauseActivities {
  return {
    waitWhilePaused: (work) => untilNotHeldUp(store, work),

    async compareAfterRestore(restore) {
      const record = (action: string, reason: string): Promise<void> =>
        store.audit.recordOnce({
          kind: 'installation',
          name: 'installation',
          // It tells one restore's events from another's.
          uid: restore.time,
          action,
          by: `workflow/${callingWorkflow()}`,
          reason,
        });
      await record('pause', 'Its records were restored, and are compared with the platforms.');
      const backoff = new Backoff({ firstMs: 1_000, longestMs: 15_000 });
      for (; ; await sleep(backoff.next(), store.clock)) {
        const differences = await differencesAfter(
          restore,
          store,
          providers,
          (own) => cordonedMachines(clusters, own),
          PROVIDER_DEADLINE_MS,
        );
        if (differences.some(({ kind }) => kind !== 'provider')) return 'differ';
        if (differences.length === 0) break;
      }
      await record('resume', 'The restored records agree with the platforms.');
      return 'agree';
    },
  };
}
