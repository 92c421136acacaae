// What a Temporal worker looks at before it takes its first task.
import { withTimeout } from '../io/timeout';
import { PAUSED } from '../model/pause';
import type { Providers } from '../providers/runtime/configured-provider';
import { otherInstallationWarnings, showsLaterWork } from '../store/comparison';
import type { ProcessParts } from './parts';

/** A provider that does not answer delays the start by no more than this. */
const DEADLINE_MS = 8_000;
/** Its timer also keeps the process alive, which those of the store do not. */
const TEMPORAL_DEADLINE_MS = 300_000;

/** Pauses if the platforms show that Temporal's data was put back by hand, and warns if it may be the wrong data. */
export async function checkAtStart({ store, log }: ProcessParts, providers: Providers): Promise<void> {
  const pause = await store.pause.read();
  const [isRestored, warnings] = await withTimeout(
    Promise.all([
      !pause?.restore && showsLaterWork(store, providers, DEADLINE_MS),
      otherInstallationWarnings(store, providers, DEADLINE_MS),
    ]),
    TEMPORAL_DEADLINE_MS,
  );
  if (isRestored) await store.pause.markRestored(await store.pause.read());
  if (pause?.requested ?? pause?.restore?.differs) log.warn(PAUSED);
  for (const warning of warnings) log.warn(warning);
}
