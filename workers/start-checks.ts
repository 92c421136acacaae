// What a Temporal worker looks at before it takes its first task.
import { withTimeout } from '../io/timeout';
import { PAUSED, whyAssumedPaused } from '../model/installation/pause';
import type { Providers } from '../providers/runtime/configured-provider';
import { otherInstallationWarnings } from '../store/comparison';
import type { LaterWorkCheck } from '../store/comparison/later-work';
import type { ProcessParts } from './parts';

/** A provider that does not answer delays the start by no more than this. */
const DEADLINE_MS = 8_000;
/** Its timer also keeps the process alive, which those of the store do not. */
const TEMPORAL_DEADLINE_MS = 300_000;

/** Pauses if the platforms show that Temporal's data was put back by hand, and warns if it may be the wrong data. */
export async function checkAtStart(
  { store, log }: ProcessParts,
  providers: Providers,
  laterWork: LaterWorkCheck,
): Promise<void> {
  const pause = await store.pause.read();
  const [, warnings] = await withTimeout(
    Promise.all([
      !pause?.restore && laterWork.atStart(DEADLINE_MS),
      otherInstallationWarnings(store, providers, DEADLINE_MS),
    ]),
    TEMPORAL_DEADLINE_MS,
    store.clock,
  );
  if (pause?.unreadable) log.warn(whyAssumedPaused(pause.unreadable));
  else if (pause?.requested ?? pause?.restore?.differs) log.warn(PAUSED);
  for (const warning of warnings) log.warn(warning);
}
