import type { TLSConfig } from '@temporalio/client';
import type { PayloadCodec } from '@temporalio/common';

export interface TemporalTarget {
  namespace: string;
  connection: {
    address: string;
    tls?: TLSConfig | boolean | null;
    apiKey?: string;
    metadata?: Record<string, string>;
  };
  /** Whether it is the server that `tenure serve` runs. */
  embedded: boolean;
  /** The folder with the embedded server's database. */
  dataDir?: string;
  uiUrl?: string;
  /** The heartbeat timeout of the watchers' activities, if not the default. */
  watcherFailoverMs?: number;
  /** Encrypts payloads, if the configuration has keys. */
  codec?: PayloadCodec;
}
