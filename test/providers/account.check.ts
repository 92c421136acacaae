// The contract, on a platform of your own: TENURE_ACCOUNT=account.yaml npm run check-account
import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { parse } from 'yaml';
import { providerContract } from './contract';

const ATTENTION_AFTER_MS = 15 * 60_000;

const file = process.env.TENURE_ACCOUNT;
if (!file) {
  throw new Error('Set TENURE_ACCOUNT to a file with `provider` and `instance`, as docs/providers.md shows.');
}
const { provider, instance } = parse(readFileSync(file, 'utf8'));

jest.setTimeout(3 * ATTENTION_AFTER_MS);
providerContract(() => ({ dir: dirname(resolve(file)), settings: provider, fields: instance }), {
  uniqueNames: true,
  backDoor: false,
  patienceMs: ATTENTION_AFTER_MS,
});
