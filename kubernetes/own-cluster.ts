// The cluster of a process that runs as a controller: that of KUBECONFIG, or else the one that it runs in.
import { readFile } from 'node:fs/promises';
import { isIPv6 } from 'node:net';
import { delimiter, join } from 'node:path';
import memoizeOne from 'memoize-one';
import type { Clock } from '../io/clock';
import { messageOf, TenureError } from '../model/problem';
import { KubeApi } from './api';
import { type Kubeconfig, parseKubeconfig } from './kubeconfig';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
const READ_EVERY_MS = 10_000;

/**
 * Returns a function that makes connections, each with sockets of its own. They follow a change of the credentials, as
 * a pod's token is replaced. They stay with the first server, whatever `kubectl config use-context` does to the file.
 */
export async function ownCluster(
  environment: NodeJS.ProcessEnv,
  clock: Clock,
  account = SERVICE_ACCOUNT,
): Promise<() => () => Promise<KubeApi>> {
  const read = readerFor(environment, account);
  let current = await read().catch((error: unknown) => {
    throw new TenureError(400, `Cannot use the cluster's credentials: ${messageOf(error)}`);
  });
  let readAt = clock.monotonic();

  async function latest(): Promise<Kubeconfig> {
    if (clock.monotonic() - readAt < READ_EVERY_MS) return current;
    readAt = clock.monotonic();
    const next = await read().catch(() => current);
    if (next.server === current.server && JSON.stringify(next) !== JSON.stringify(current)) current = next;
    return current;
  }
  return () => {
    const open = memoizeOne((kubeconfig: Kubeconfig) => new KubeApi(kubeconfig, clock));
    return async () => open(await latest());
  };
}

function readerFor(environment: NodeJS.ProcessEnv, account: string): () => Promise<Kubeconfig> {
  const {
    KUBECONFIG = '',
    KUBERNETES_SERVICE_HOST: host,
    KUBERNETES_SERVICE_PORT: port = '443',
  } = environment;
  const [file, ...more] = KUBECONFIG.split(delimiter).filter(Boolean);
  if (more.length > 0) {
    throw new TenureError(
      400,
      'KUBECONFIG names several files. Make one of them with: kubectl config view --raw --flatten --minify',
    );
  }
  // Whoever starts the process has chosen this file, so its plug-in needs no list.
  if (file) return async () => parseKubeconfig(await readFile(file, 'utf8'), { file }, 'any');
  if (!host) {
    throw new TenureError(
      400,
      'There is no cluster to serve. Set KUBECONFIG, or run the controller in a pod.',
    );
  }
  return async () => ({
    server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
    token: (await readFile(join(account, 'token'), 'utf8')).trim(),
    tls: { ca: await readFile(join(account, 'ca.crt'), 'utf8'), rejectUnauthorized: true },
  });
}
