import { Platforms } from '../activities/platform';
import type { Store } from '../store';
import { installationOf } from '../store/namespace';
import type { Config } from './config';
import type { Metrics } from './metrics';

/** The configuration's providers, for the installation that the store belongs to. */
export async function openPlatforms(
  { providers, dataDir, secrets }: Config,
  store: Store,
  metrics: Metrics,
): Promise<Platforms> {
  const installation = await installationOf(store.client);
  return Platforms.open(providers, { dataDir, secrets, claims: store.claims, installation }, (name) =>
    metrics.providerCalled.bind(metrics, name),
  );
}
