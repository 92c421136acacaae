// Which changes to the configuration a running process takes up.
import { isDeepStrictEqual } from 'node:util';
import { type Config, configSchema } from './config';

export type Role = 'serve' | 'api' | 'worker';

type Setting = keyof typeof configSchema.shape;

/** Any other setting needs a restart, so a new one is never ignored without a word. */
const LIVE: Setting[] = ['tokens', 'oidc', 'metricsToken', 'providers', 'notifications', 'autoscaler'];

const UNUSED_BY: Record<Role, Setting[]> = {
  serve: ['workerListen'],
  api: ['workerListen'],
  worker: ['listen'],
};

/** Returns the running configuration with all of the wanted one that needs no restart. */
export function withLiveSettings(running: Config, wanted: Config): Config {
  return {
    ...running,
    ...Object.fromEntries(LIVE.map((setting) => [setting, wanted[setting]])),
    // A listener can change its certificate, but not whether it speaks TLS.
    tls: running.tls && (wanted.tls ?? running.tls),
    digest: wanted.digest,
  };
}

export function settingsThatNeedRestart(running: Config, wanted: Config, role: Role): string[] {
  const reachable = withLiveSettings(running, wanted);
  return (Object.keys(configSchema.shape) as Setting[]).filter(
    (setting) =>
      !UNUSED_BY[role].includes(setting) && !isDeepStrictEqual(reachable[setting], wanted[setting]),
  );
}
