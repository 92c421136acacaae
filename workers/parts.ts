import type { ProviderDefinitions } from '../providers/runtime/definition';
import type { Store } from '../store';
import type { TemporalTarget } from '../store/target';
import type { Config } from './config';
import type { Logger } from './log';
import type { Metrics } from './metrics';

/** What the API and the Temporal worker of one process share. */
export interface ProcessParts {
  config: Config;
  definitions: ProviderDefinitions;
  target: TemporalTarget;
  store: Store;
  log: Logger;
  metrics: Metrics;
}
