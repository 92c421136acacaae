import type { Clock } from '../io/clock';
import { signInSettingsIn } from '../model/access/oidc';
import { count } from '../model/text';
import { Identities } from '../server/access/oidc/identities';
import { type Config, refuseSetting } from './config';

/** Throws if a credential cannot be read. It asks no issuer, because Tenure has to start while one is down. */
export async function checkOidc({ oidc, secrets }: Config): Promise<void> {
  const ofWorkloads = (oidc?.workloads ?? []).flatMap(({ ca, token, keys }) => [ca, token, keys]);
  const credentials = [oidc?.clientSecret, oidc?.ca, ...ofWorkloads].flatMap((each) => each ?? []);
  await Promise.all(credentials.map((each) => secrets.text(each))).catch(refuseSetting('oidc'));
}

/** For `tenure doctor`: each issuer, with a check that says what it offers. */
export function issuerChecks(
  config: Config,
  clock: Clock,
): [subject: string, check: () => Promise<string>][] {
  const identities = new Identities(() => config, clock);
  const people = signInSettingsIn(config.oidc);
  return [...(people ? [people] : []), ...(config.oidc?.workloads ?? [])].map((settings) => [
    `issuer ${settings.issuer}`,
    async () => {
      const { metadata, keyCount } = await identities.issuerOf(settings).current();
      const keys = `has ${count(keyCount, 'key')}`;
      if (settings !== people) return keys;
      await identities.provider(people);
      if (!metadata?.authorization_endpoint) {
        throw new Error('Nobody can sign in there. List it under oidc.workloads.');
      }
      return `${keys}, and signs people in by browser${metadata.device_authorization_endpoint ? ' or device code' : ' only'}`;
    },
  ]);
}
