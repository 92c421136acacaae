import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { systemClock } from '../io/clock';
import { keyId } from '../io/key-id';
import type { ReceiverStatus } from '../model/notifications/schema';
import { messageOf } from '../model/problem';
import { Providers } from '../providers/runtime/configured-provider';
import { loadDefinitions } from '../providers/runtime/definition';
import { Store } from '../store';
import { readInstallation } from '../store/installation';
import { missingSearchAttributes } from '../store/namespace';
import type { Config } from './config';
import { allOf, checkKeys, type Keys } from './keyring';
import { createLogger } from './log';
import { withStore } from './moving/session';
import { hasTemporal } from './moving/transfer';
import { issuerChecks } from './oidc';
import { checkReceiver } from './receiver-checks';
import { describeRetired } from './sealing';
import { snapshotChecks } from './snapshot-checks';
import { describeForeignSnapshots } from './snapshot-keys';
import { clientFor, connect, temporalTarget } from './temporal';
import { findTemporal } from './temporal-binary';

export interface Finding {
  subject: string;
  ok: boolean;
  /** Set if the finding may be harmless. */
  warning?: boolean;
  message: string;
}

/** Checks Temporal, the keys, the snapshot stores, and each provider's endpoint and credentials. It changes nothing in any of them. */
export async function diagnose(config: Config, announce: (message: string) => void): Promise<Finding[]> {
  const target = await temporalTarget(config);
  let installation: string | undefined;
  let keys: Finding[] | undefined;
  let receivers: ReceiverStatus[] = [];

  const temporal = await finding('temporal', async () => {
    const client = await connect(target).catch((error: unknown) => {
      if (!target.embedded) throw error;
    });
    if (!client) {
      return `not running; tenure serve will start ${await findTemporal({ setting: config.temporal.binary, announce })}`;
    }
    try {
      // This comes first, because it gives the codec the retired keys.
      keys = await keyFindings(config, (work) => work(new Store(client)));
      installation = (await readInstallation(client, systemClock)).id;
      receivers = await new Store(client).notifications.statuses(Object.keys(config.notifications));
      const missing = (await missingSearchAttributes(client)).map(({ name }) => name);
      const lacks =
        missing.length > 0 ? `; Tenure will try to add the search attributes ${missing.join(', ')}` : '';
      return `namespace ${target.namespace} at ${target.connection.address}${lacks}`;
    } finally {
      await client.connection.close();
    }
  });

  if (!keys && temporal.ok && (await hasTemporal(config))) {
    keys = await keyFindings(config, (work) =>
      withStore(config, createLogger({ besideProgress: true }), work),
    );
  }

  const { dataDir, secrets } = config;
  const providers = await Providers.open(await loadDefinitions(config.providers, config.baseDir), {
    claims: new Store(clientFor(target)).claims,
    clock: systemClock,
    dataDir,
    secrets,
    installation: installation ?? 'not-yet-known',
    signal: () => undefined,
  });
  const checks = [...providers.byName.values()].map(async (provider): Promise<Finding[]> => {
    const { name, driver } = provider;
    const subject = `provider ${name}`;
    const own = await finding(subject, async () => {
      if (driver.diagnose) return driver.diagnose();
      const [account, instances] = [await driver.accountId(), await driver.list()];
      return installation
        ? `${account}, with ${instances.length} of this installation's instances`
        : 'answers';
    });
    // Without a database, this installation has no instances yet, so every tag belongs to another.
    const isKnown =
      installation !== undefined || (target.embedded && !existsSync(join(dataDir, 'temporal.db')));
    const message = own.ok && isKnown ? await provider.describeOtherInstallations().catch(messageOf) : '';
    return message ? [own, { subject, ok: true, warning: true, message }] : [own];
  });
  checks.push(...receiverFindings(config, receivers));
  const issuers = issuerChecks(config, systemClock).map(([subject, check]) => finding(subject, check));
  const storeChecks = snapshotChecks(config).map(([subject, check]) => finding(subject, check));
  return [
    temporal,
    ...(await Promise.all([...checks, ...issuers])).flat(),
    ...(await Promise.all(storeChecks)),
    ...(keys ?? []),
  ];
}

function receiverFindings(
  { notifications, secrets }: Config,
  statuses: ReceiverStatus[],
): Promise<Finding[]>[] {
  return Object.entries(notifications).map(async ([name, settings]) => {
    const subject = `receiver ${name}`;
    const status = statuses.find((each) => each.name === name);
    const own = await finding(subject, () => checkReceiver(settings, secrets, status));
    if (settings.secret ?? settings.format === 'slack') return [own];
    const message = 'It has no secret, so its messages are not signed, and anybody could forge one.';
    return [own, { subject, ok: true, warning: true, message }];
  });
}

async function keyFindings(
  config: Config,
  onStore: (work: (store: Store) => Promise<Keys>) => Promise<Keys>,
): Promise<Finding[]> {
  const subject = 'keys';
  const warnings: string[] = [];
  const own = await finding(subject, async () => {
    const keys = await onStore((store) => checkKeys(config, store.keys));
    const foreign = await describeForeignSnapshots(config, keys);
    warnings.push(...describeRetired(config, keys), ...(foreign ? [foreign] : []));
    const [current] = allOf(keys);
    return current ? `the key ${keyId(current)} seals, and all sealed keys open` : 'nothing is sealed yet';
  });
  return [own, ...warnings.map((message) => ({ subject, ok: true, warning: true, message }))];
}

function finding(subject: string, check: () => Promise<string>): Promise<Finding> {
  return check().then(
    (message) => ({ subject, ok: true, message }),
    (error: unknown) => ({ subject, ok: false, message: messageOf(error) }),
  );
}
