import type { Config } from './config';
import { EmbeddedTemporal } from './embedded-temporal';
import type { Logger } from './log';
import { findTemporal } from './temporal-binary';

/** The embedded server of this configuration, which has not been started yet. */
export async function embeddedTemporal(
  config: Config,
  namespace: string,
  log: Logger,
): Promise<EmbeddedTemporal> {
  const binary = await findTemporal({
    setting: config.temporal.binary,
    announce: (message) => log.info(message),
  });
  return new EmbeddedTemporal({ ...config.temporal, binary, dataDir: config.dataDir, namespace, log });
}
