import { attemptSignal } from '../activities/runtime/context';
import { Providers } from '../providers/runtime/configured-provider';
import { readInstallation } from '../store/installation';
import type { ProcessParts } from './parts';

/** Connects the providers to Temporal, of which they know nothing themselves. */
export async function openProviders({
  config,
  definitions,
  store,
  metrics,
}: ProcessParts): Promise<Providers> {
  const { dataDir, secrets } = config;
  const installation = (await readInstallation(store.client)).id;
  const context = { dataDir, secrets, installation, claims: store.claims, signal: attemptSignal };
  return Providers.open(definitions, context, (name) => metrics.providerCalled.bind(metrics, name));
}
