import type { AddressInfo } from 'node:net';
import { createSecureContext } from 'node:tls';
import { Admission } from '../../activities/admission';
import type { Platforms } from '../../activities/platform';
import { nameOf } from '../../activities/secrets';
import { messageOf, TenureError } from '../../model/problem';
import { installationOf } from '../../store/namespace';
import type { Config } from '../../workers/config';
import { adminToken, newToken } from '../../workers/data-folder';
import { openPlatforms } from '../../workers/platforms';
import { isLoopback } from '../../workers/ports';
import type { RunningWorker, WorkerSetup } from '../../workers/worker';
import { Access, type Grant } from '../api/access';
import { Backend } from '../api/backend';
import { createListener, type Tls } from '../api/listener';
import { probeRoutes } from '../api/probes';
import { createApi } from '../api/server';
import type { ClientOptions } from '../tenure';
import { announceService } from './discovery';

export interface Serving {
  /** How to reach the API from this computer, for as long as this process runs. */
  client: ClientOptions;
  dashboardUrl: string;
}

type Stops = (() => unknown)[];

export async function serveApi(
  { config, target, store, log, metrics }: WorkerSetup,
  stops: Stops,
): Promise<Serving> {
  const token = newToken();
  const admin: Grant = { name: 'admin', role: 'admin', token: await adminToken(config.dataDir) };
  const own = [admin, { ...admin, token, lasting: admin.token }];
  await checkTokens(config, own);
  const access = new Access(async () => {
    // A token whose secret has been taken away is withdrawn.
    const named = await Promise.allSettled(namedGrants(config));
    return [...own, ...named.flatMap((each) => (each.status === 'fulfilled' ? each.value : []))];
  });
  const tls = await readTls(config);
  const backend = new Backend(store, new Admission(config.providers, config.secrets), target);
  let platforms: Platforms | undefined;
  const logSource = {
    platforms: async () => (platforms ??= await openPlatforms(config, store, metrics)),
    secrets: config.secrets,
  };
  const api = await createApi({ backend, access, logSource, metrics, log, tls });
  stops.push(() => api.close());
  await api.listen(config.listen);

  const { address, port } = api.server.address() as AddressInfo;
  if (!tls && !isLoopback(address)) {
    log.warn(
      `Listening on ${address} without TLS, so tokens cross the network in the clear. Set tls, or put a proxy with TLS in front.`,
    );
  }
  const host = { '0.0.0.0': '127.0.0.1', '::': '::1' }[address] ?? address;
  const url = `${tls ? 'https' : 'http'}://${host.includes(':') ? `[${host}]` : host}:${port}`;
  // The first of a chain is the service's own.
  const client = {
    url,
    token,
    certificate: tls?.cert.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/)?.[0],
  };
  stops.push(announceService(config.dataDir, client));
  // Whoever reads a collected log must not get a code that they can use.
  const signsIn = process.stdout.isTTY || isLoopback(address);
  return { client, dashboardUrl: `${url}/${signsIn ? `#code=${access.issueCode(admin)}` : ''}` };
}

/** For a process that has only a worker. */
export async function serveProbes(
  { config, store, log, metrics }: WorkerSetup,
  worker: RunningWorker,
  stops: Stops,
): Promise<void> {
  const api = createListener(log);
  const ready = async (): Promise<void> => {
    const reached = await store
      .until(AbortSignal.timeout(3_000), () => installationOf(store.client))
      .catch(() => undefined);
    if (!reached || !worker.running) {
      throw new TenureError(503, 'Temporal is unreachable, or the worker is stopping.');
    }
  };
  probeRoutes(api, {
    metrics,
    ready,
    authenticate: () => Promise.reject(new TenureError(403, 'Ask by address, or as localhost.')),
  });
  // It closes last, so that the worker can be watched while it finishes its calls.
  stops.unshift(() => api.close());
  await api.listen(config.workerListen);
}

function namedGrants({ tokens, secrets }: Config): Promise<Grant>[] {
  return Object.entries(tokens).map(async ([name, { role, token: source }]) => {
    const token = await secrets.line(source);
    if (/^[!-~]+$/.test(token)) return { name, role, token };
    throw new Error(`${nameOf(source)} must hold one token.`);
  });
}

async function checkTokens(config: Config, own: Grant[]): Promise<void> {
  const all = [...own, ...(await Promise.all(namedGrants(config)).catch(refuse('tokens')))];
  for (const grant of all) {
    const first = all.find(({ token }) => token === grant.token)!;
    if (first.name !== grant.name || first.role !== grant.role) {
      throw new TenureError(400, `tokens: ${first.name} and ${grant.name} are the same token.`);
    }
  }
}

async function readTls({ tls, secrets }: Config): Promise<Tls | undefined> {
  if (!tls) return undefined;
  try {
    const pair = { cert: await secrets.lines(tls.cert), key: await secrets.lines(tls.key) };
    createSecureContext(pair);
    return pair;
  } catch (error) {
    return refuse('tls')(error);
  }
}

const refuse =
  (setting: string) =>
  (error: unknown): never => {
    throw new TenureError(400, `${setting}: ${messageOf(error)}`);
  };
