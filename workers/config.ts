import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { z } from 'zod';
import { Secrets } from '../io/secrets';
import { listsNeedAScope, rightsFields } from '../model/access/grants';
import { oidcSettings } from '../model/access/oidc';
import { storeSettings } from '../model/cluster/snapshots/stores';
import { check, errorsOf } from '../model/manifests/check';
import { parseDocuments } from '../model/manifests/documents';
import { credential, duration, mapping, name, oneOf } from '../model/manifests/fields';
import { receiverSettings } from '../model/notifications/schema';
import { describeFieldError, messageOf, TenureError } from '../model/problem';
import { PROVIDER_TYPES } from '../providers/registry';
import { parseSettings, PLUGIN, type ProviderSettings } from '../providers/runtime/settings';

export const DEFAULT_FILE = 'tenure.yaml';

const port = z.int().min(1, 'must be a port, 1 to 65535').max(65_535, 'must be a port, 1 to 65535');

const NOT_AN_ADDRESS = 'must be host:port, such as 127.0.0.1:7400';
const hostAndPort = z.string({ error: NOT_AN_ADDRESS }).transform((text, context) => {
  const [, bracketed, plain, digits] = /^(?:\[([0-9a-f:.]+)\]|([\w.-]*)):(\d{1,5})$/i.exec(text) ?? [];
  if (digits === undefined || Number(digits) > 65_535) {
    context.addIssue({ code: 'custom', message: NOT_AN_ADDRESS });
  }
  return { host: bracketed ?? (plain || '0.0.0.0'), port: Number(digits) };
});

/** A path stands for `{ file: PATH }`. */
const pem = z.union(
  [
    z
      .string()
      .min(1)
      .transform((file) => ({ file })),
    credential,
  ],
  {
    error: 'must be a path, or { env: NAME }, { file: PATH } or { secret: NAME }',
  },
);

const tokenName = z
  .string()
  .regex(/^\w[\w.@+-]{0,127}$/, 'must be a name of letters, digits and ".@+-_"')
  .refine((given) => given !== 'temporal', 'stands for a cancel in Temporal; choose another name')
  .refine((given) => given !== 'admin', 'stands for the admin token; choose another name');

const tokenSettings = mapping({ token: credential, ...rightsFields }).refine(...listsNeedAScope);

export const PROVIDER_TYPE_NAMES = [...Object.keys(PROVIDER_TYPES), PLUGIN] as unknown as [
  string,
  ...string[],
];

export const configSchema = mapping({
  listen: hostAndPort.prefault('127.0.0.1:7400').describe('Where the API and the dashboard listen.'),
  workerListen: hostAndPort
    .optional()
    .describe('Where a process that runs only a Temporal worker serves /metrics, /healthz and /readyz.'),
  tls: mapping({
    cert: pem.describe('The certificate chain in PEM form, as a path or a credential.'),
    key: pem.describe('Its key in PEM form, as a path or a credential.'),
  })
    .optional()
    .describe('Serves the API, and workerListen, over TLS.'),
  autoscaler: mapping({
    listen: hostAndPort.describe('Where it listens, such as 0.0.0.0:8086.'),
    cert: pem.describe("The server's certificate chain in PEM form, as a path or a credential."),
    key: pem.describe('Its key.'),
    clientCa: pem.describe(
      "The CA of the clients' certificates. A certificate's common name is the one cluster that it may scale, so use a CA that signs nothing else.",
    ),
  })
    .optional()
    .describe('Makes the API process serve the Kubernetes Cluster Autoscaler, with mutual TLS.'),
  tokens: z
    .record(tokenName, tokenSettings)
    .default({})
    .describe(
      'Named tokens, in addition to the admin token. Each has a role (admin, operator or read-only) and a token (a credential), and can be confined to clusters and providers, and have a quota.',
    ),
  oidc: oidcSettings.optional().describe('Single sign-on for people, CI jobs and pods, with OpenID Connect.'),
  metricsToken: credential
    .optional()
    .describe('A token for Prometheus, which opens /metrics and nothing else.'),
  notifications: z
    .record(name, receiverSettings)
    .default({})
    .describe(
      'The webhooks, by name, that are told when something needs a person. Each has a url, and can have a secret, a format, on and clusters.',
    ),
  encryption: mapping({
    keys: z
      .array(credential)
      .min(1)
      .describe('The first key encrypts. Putting a new one first retires the old one.'),
  })
    .optional()
    .describe('Encrypts payloads and memos in Temporal, backups and exports.'),
  installation: z
    .guid({ error: 'must be the tag that tenure doctor has named' })
    .toLowerCase()
    .optional()
    .describe(
      "Only after Temporal's data was lost: the tag of the lost installation, whose instances this one is to adopt.",
    ),
  dataDir: z
    .string()
    .min(1)
    .default('.tenure')
    .describe(
      "The folder for Temporal's database and log, the local provider's instances, the generated token, and the key that seals clusters' keys.",
    ),
  secretsDir: z
    .string()
    .min(1)
    .default('secrets')
    .describe('The folder with one file for each secret, as a mounted Kubernetes Secret has them.'),
  snapshotsDir: z
    .string()
    .min(1)
    .optional()
    .describe(
      'The folder for the etcd snapshots of managed clusters that name no store. All processes should share it. The default is snapshots in the data folder.',
    ),
  snapshotStores: z
    .record(name, storeSettings)
    .default({})
    .describe(
      "Other places for snapshots, by name, for a Cluster's snapshots.store. Each has the type folder or s3.",
    ),
  kubeconfigPlugins: z
    .array(z.string().min(1))
    .default([])
    .describe("The commands that a kubeconfig's exec may run, such as aws."),
  temporal: mapping({
    address: z
      .string()
      .min(1)
      .optional()
      .describe(
        'The address of an outside Temporal cluster. Without it, tenure serve runs the embedded server.',
      ),
    namespace: z
      .string()
      .min(1)
      .optional()
      .describe('The Temporal namespace. The default is the one named default.'),
    uiUrl: z
      .url({ protocol: /^https?$/, error: 'must be a URL' })
      .optional()
      .describe(
        "The address of an outside cluster's UI, or of a proxy for the embedded one, for the links to histories.",
      ),
    port: port.default(7233).describe('The port of the embedded server.'),
    uiPort: port.default(8233).describe("The port of the embedded server's UI."),
    binary: z.string().min(1).optional().describe('The temporal program to run as the embedded server.'),
    watcherFailover: duration('2s', '10m')
      .optional()
      .describe(
        'How soon another Temporal worker takes over the watchers of one that has died. The default is 5s, and 2m on Temporal Cloud.',
      ),
  })
    .prefault({})
    .describe('Which Temporal server to use.'),
  providers: z
    .record(name, z.looseObject({ type: oneOf(...PROVIDER_TYPE_NAMES) }))
    .refine((providers) => Object.keys(providers).length > 0, 'must have at least one provider')
    .default({ local: { type: 'local' } })
    .describe('The providers, by name. Each has a type, and the settings that its page lists.'),
});

/** The configuration, with every path made absolute. */
export interface Config extends Omit<z.output<typeof configSchema>, 'providers'> {
  providers: Record<string, ProviderSettings>;
  secrets: Secrets;
  snapshotsDir: string;
  /** The folder that relative paths start from. */
  baseDir: string;
  /** The absolute path of the file, or of where one would be found. */
  file: string;
  /** The SHA-256 of the file's content. It is empty if there is no file. */
  digest: string;
}

/** Reads the given file, or else `tenure.yaml` in the current folder if there is one. */
export async function loadConfig(given?: string): Promise<Config> {
  const file = given ?? (existsSync(DEFAULT_FILE) ? DEFAULT_FILE : undefined);
  if (!file) return parseConfig({}, '.');
  return parseConfigFile(await readConfigFile(file), file);
}

export function readConfigFile(file: string): Promise<Buffer> {
  return readFile(file).catch((error: unknown) => {
    throw new TenureError(400, `Cannot read the configuration: ${messageOf(error)}`);
  });
}

export const digestOf = (bytes: Buffer): string => createHash('sha256').update(bytes).digest('hex');

/** Returns nothing if the file is empty. */
export function documentOf(bytes: Buffer, file: string): unknown {
  const documents = parseDocuments(bytes, file);
  if (documents.length > 1) {
    throw new TenureError(400, `${file}: must be one document, and has ${documents.length}`);
  }
  return documents[0]?.value;
}

export async function parseConfigFile(bytes: Buffer, file: string): Promise<Config> {
  const config = await parseConfig(documentOf(bytes, file) ?? {}, dirname(file)).catch((error: unknown) => {
    if (!(error instanceof TenureError)) throw error;
    throw new TenureError(
      400,
      error.errors.map((each) => `${file}: ${describeFieldError(each)}`).join('\n'),
      error.errors,
    );
  });
  return { ...config, file: resolve(file), digest: digestOf(bytes) };
}

export async function parseConfig(input: unknown, baseDir: string): Promise<Config> {
  const { temporal, ...given } = check(configSchema, input);
  const providers: Record<string, ProviderSettings> = {};
  const errors = await Promise.all(
    Object.entries(given.providers).map(([provider, settings]) =>
      errorsOf(() => {
        providers[provider] = parseSettings(provider, settings);
      }),
    ),
  );
  const bucket = Object.entries(given.snapshotStores).find(([, { type }]) => type === 's3')?.[0];
  if (bucket && !given.encryption) {
    const message =
      'needs encryption.keys, because a key in the data folder would be lost together with the installation';
    errors.push([{ field: `snapshotStores.${bucket}`, message }]);
  }
  if (errors.flat().length > 0) throw TenureError.invalid(errors.flat());

  const secretsDir = resolve(baseDir, given.secretsDir);
  return {
    ...given,
    dataDir: resolve(baseDir, given.dataDir),
    secretsDir,
    snapshotsDir: given.snapshotsDir
      ? resolve(baseDir, given.snapshotsDir)
      : resolve(baseDir, given.dataDir, 'snapshots'),
    temporal: { ...temporal, binary: temporal.binary && resolve(baseDir, temporal.binary) },
    providers,
    baseDir: resolve(baseDir),
    file: resolve(baseDir, DEFAULT_FILE),
    digest: '',
    secrets: new Secrets(secretsDir, resolve(baseDir), given.kubeconfigPlugins),
  };
}

/** Returns a handler that turns any error into a refusal of this setting. */
export function refuseSetting(setting: string): (error: unknown) => never {
  return (error) => {
    throw new TenureError(400, `${setting}: ${messageOf(error)}`);
  };
}
