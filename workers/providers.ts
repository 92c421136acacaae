import { pauseRecheck } from '../activities/pause/gate';
import { attemptSignal } from '../activities/runtime/context';
import { Providers } from '../providers/runtime/configured-provider';
import type { ProcessParts } from './parts';

/** Connects the providers to Temporal, of which they know nothing themselves. */
export async function openProviders(
  { config, live, store, metrics }: ProcessParts,
  installation: string,
): Promise<Providers> {
  const { dataDir, secrets } = config;
  const context = {
    dataDir,
    secrets,
    installation,
    claims: store.claims,
    clock: store.clock,
    signal: attemptSignal,
    recheck: pauseRecheck,
  };
  const providers = await Providers.open(live.definitions, context, (name) => {
    metrics.providerOpened(name);
    return metrics.providerCalled.bind(metrics, name);
  });
  live.listeners.push(() => void providers.update(live.definitions));
  // The configuration may have changed while they were being opened.
  await providers.update(live.definitions);
  return providers;
}
