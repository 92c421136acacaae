import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { TenureError } from '../model/problem';
import type { Sealing } from '../store/keys';
import type { Config } from './config';
import { generatedSecret } from './data-folder';
import { Encryption } from './encryption';

export const SEALING_KEY = 'sealing-key';

/**
 * Managed clusters' keys are sealed with `encryption.keys`. Without those, a single process uses a key in its data folder.
 * Separate processes may not generate one, because each would get another.
 */
export function sealingFor(config: Config, isOnlyProcess: boolean): Sealing {
  return async () => {
    const keys = await Encryption.keysOf(config);
    if (existsSync(join(config.dataDir, SEALING_KEY)) || (keys.length === 0 && isOnlyProcess)) {
      keys.push(Buffer.from(await generatedSecret(config.dataDir, SEALING_KEY), 'base64'));
    }
    if (keys.length > 0) return new Encryption(keys);
    throw new TenureError(
      400,
      "Tenure seals a cluster's keys, so separate API and worker processes need encryption.keys in their configuration.",
    );
  };
}
