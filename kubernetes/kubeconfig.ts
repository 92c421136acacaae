import { X509Certificate } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import { z } from 'zod';
import { nameOf } from '../io/secrets';
import { check } from '../model/manifests/check';
import { parseDocuments } from '../model/manifests/documents';
import type { Credential } from '../model/manifests/fields';
import { messageOf } from '../model/problem';
import type { ExecPlugin } from './exec-plugin';

export interface Kubeconfig {
  server: string;
  token?: string;
  exec?: ExecPlugin;
  proxy?: string;
  tls: { ca?: string; cert?: string; key?: string; servername?: string; rejectUnauthorized: boolean };
}

const pem = z
  .string()
  .transform((base64) => Buffer.from(base64, 'base64').toString())
  .optional();
const notEmbedded = z
  .never({ error: 'must be embedded; use kubectl config view --raw --flatten --minify' })
  .optional();
const notStatic = z
  .never({ error: "is not supported; use a service account's token or a client certificate" })
  .optional();
const entries = z.array(z.looseObject({ name: z.string() })).min(1);

const file = z.object({
  'current-context': z.string().optional(),
  contexts: entries,
  clusters: entries,
  users: entries,
});
const context = z.object({ cluster: z.string(), user: z.string() });
const cluster = z.object({
  server: z.url({ protocol: /^https$/, error: 'must be an https URL' }),
  'certificate-authority-data': pem,
  'certificate-authority': notEmbedded,
  'tls-server-name': z.string().optional(),
  'insecure-skip-tls-verify': z.boolean().optional(),
  'proxy-url': z
    .url({ protocol: /^https?$/, error: 'must be an http or https URL; SOCKS is not supported' })
    .optional(),
});
const user = z.object({
  token: z
    .string()
    .trim()
    .regex(/^[!-~]+$/, 'must be one word')
    .optional(),
  'client-certificate-data': pem,
  'client-key-data': pem,
  'client-certificate': notEmbedded,
  'client-key': notEmbedded,
  tokenFile: notEmbedded,
  exec: z
    .object({
      apiVersion: z.string(),
      command: z.string(),
      args: z.array(z.string()).nullish(),
      env: z.array(z.object({ name: z.string(), value: z.string() })).nullish(),
    })
    .optional(),
  'auth-provider': notStatic,
});

/** Reads the current context of a kubeconfig. Its errors never quote the file. */
export function parseKubeconfig(
  text: string,
  source: Credential,
  plugins: string[] | 'any' = [],
): Kubeconfig {
  try {
    const config = check(file, parseDocuments(Buffer.from(text), 'it')[0]?.value ?? null);
    const named = (list: 'contexts' | 'clusters' | 'users', name: string | undefined): unknown => {
      const entry =
        !name && config[list].length === 1
          ? config[list][0]
          : config[list].find((each) => each.name === name);
      if (!entry) {
        throw new Error(
          name
            ? `${list} has no entry of the name that ${list === 'contexts' ? 'current-context' : 'its context'} gives`
            : 'it has several contexts and no current-context',
        );
      }
      return entry[list.slice(0, -1)];
    };
    const names = check(context, named('contexts', config['current-context']), ['context']);
    const where = check(cluster, named('clusters', names.cluster), ['cluster']);
    const who = check(user, named('users', names.user), ['user']);

    const tls = {
      ca: where['certificate-authority-data'],
      cert: who['client-certificate-data'],
      key: who['client-key-data'],
    };
    if (who.exec && plugins !== 'any' && !plugins.includes(who.exec.command)) {
      throw new Error(
        `user.exec: it runs ${who.exec.command}, which kubeconfigPlugins in the configuration does not list; add it there, or use a service account's token or a client certificate`,
      );
    }
    if (!who.token && !who.exec && !(tls.cert && tls.key)) {
      throw new Error('its user has neither a token nor a client certificate and key');
    }
    if (tls.ca) new X509Certificate(tls.ca);
    createSecureContext(tls);
    return {
      server: where.server.replace(/\/+$/, ''),
      token: who.token,
      exec: who.exec,
      proxy: where['proxy-url'],
      tls: {
        ...tls,
        servername: where['tls-server-name'],
        rejectUnauthorized: !where['insecure-skip-tls-verify'],
      },
    };
  } catch (error) {
    throw new Error(`${nameOf(source)} is not a usable kubeconfig: ${messageOf(error)}`, {
      cause: error,
    });
  }
}
