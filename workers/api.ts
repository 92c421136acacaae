import type { AddressInfo } from 'node:net';
import { newToken } from '../io/ids';
import { isLoopback } from '../io/ports';
import { type ServiceAddress, writeServiceFile } from '../io/service-file';
import { SnapshotStores } from '../io/snapshots/stores';
import { ClusterClients } from '../kubernetes/cluster-client';
import { TenureError } from '../model/problem';
import type { Providers } from '../providers/runtime/configured-provider';
import { type ApiSetup, createApi } from '../server';
import type { Grant } from '../server/access';
import { Identities } from '../server/access/oidc/identities';
import { Seals } from '../server/access/oidc/seals';
import { Sessions } from '../server/access/oidc/sessions';
import { Backend } from '../server/backend';
import { createListener, type Tls } from '../server/http/listener';
import type { Api } from '../server/http/routing';
import { probeRoutes } from '../server/installation/probes';
import { readInstallation } from '../store/installation';
import { followAutoscaler } from './autoscaler';
import { readTls, renewTls } from './certificates';
import { openCredentials } from './credentials';
import { adminToken, existingAdminToken } from './data-folder';
import { checkOidc } from './oidc';
import type { ProcessParts } from './parts';
import { openProviders } from './providers';
import { accessFor, checkTokens, quotasIn } from './tokens';
import type { RunningWorker } from './worker';

export interface Serving {
  /** How to reach the API from this computer, for as long as this process runs. */
  client: ServiceAddress;
  dashboardUrl: string;
}

const WARM_EVERY_MS = 60_000;

type Stops = (() => unknown)[];

/** The API, which does not listen yet. `own` are the tokens that the configuration does not name, with the admin token first. */
export async function openApi(
  parts: ProcessParts,
  own: Grant[],
  worker?: RunningWorker,
): Promise<ApiSetup & { api: Api }> {
  const { config, live, target, store, log, metrics } = parts;
  await checkTokens(config, own);
  await checkOidc(config);
  live.checks.push((next) => checkTokens(next, own, live.current), checkOidc);
  let providers: Promise<Providers> | undefined;
  const { secrets } = openCredentials(parts);
  const backend = new Backend(store, live.definitions, config.secrets, target, worker);
  const identities = new Identities(() => live.current, store.clock);
  const sessions = new Sessions(identities, new Seals(own[0]!.token, store.clock), backend);
  const setup: ApiSetup = {
    backend,
    access: accessFor(live, own, store.clock, sessions),
    sessions,
    platforms: {
      providers: () =>
        (providers ??= backend
          .useAtOnce(({ client, clock }) => readInstallation(client, clock))
          .then(({ id }) => openProviders(parts, id))
          .catch((error: unknown) => {
            providers = undefined;
            throw error;
          })),
      clusters: new ClusterClients(secrets, store.clock),
      secrets,
    },
    metrics,
    log,
    tls: await readTls(config),
    configuration: () => live.status,
    receivers: () => Object.keys(live.current.notifications),
    snapshotStores: new SnapshotStores(config),
  };
  return { ...setup, api: await createApi(setup) };
}

export async function serveApi(parts: ProcessParts, stops: Stops, worker?: RunningWorker): Promise<Serving> {
  const { config, live, store, log } = parts;
  const token = newToken();
  const admin: Grant = { name: 'admin', role: 'admin', token: await adminToken(config.dataDir) };
  const own = [admin, { ...admin, token, lasting: admin.token }];
  const { api, access, backend, platforms, tls } = await openApi(parts, own, worker);
  stops.push(() => api.close());
  // Fastify adds to the object that it gets, which would then differ from the file.
  await api.listen({ ...config.listen });
  // Lists come from the cache. A Temporal worker keeps it warm by its own reads.
  if (!worker) {
    store.fleet.warm();
    const warming = store.clock.every(WARM_EVERY_MS, () => store.fleet.warm());
    stops.push(() => warming.close());
  }
  stops.push(await followAutoscaler(live, { backend, platforms, quotas: () => quotasIn(live.current) }));

  const { address, port } = api.server.address() as AddressInfo;
  if (!tls && !isLoopback(address)) {
    log.warn(
      `Listening on ${address} without TLS, so tokens cross the network in the clear. Set tls, or put a proxy with TLS in front.`,
    );
  }
  const host = { '0.0.0.0': '127.0.0.1', '::': '::1' }[address] ?? address;
  const url = `${tls ? 'https' : 'http'}://${host.includes(':') ? `[${host}]` : host}:${port}`;
  const client = { url, token, certificate: tls && ownCertificate(tls) };
  stops.push(writeServiceFile(config.dataDir, client));
  if (tls) {
    renewTls(parts, api, tls, (renewed) => {
      client.certificate = ownCertificate(renewed);
      writeServiceFile(config.dataDir, client);
    });
  }
  // A sign-in code is printed only where it is safe, because logs are often collected and read by others.
  const signsIn = process.stdout.isTTY || isLoopback(address);
  const code = signsIn && access.issueCode(admin, { ownerOnly: !process.stdout.isTTY });
  return { client, dashboardUrl: `${url}/${code ? `#code=${code}` : ''}` };
}

/** The first certificate of a chain is the service's own. */
const ownCertificate = ({ cert }: Tls): string | undefined =>
  cert.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/)?.[0];

/** Serves the probes and metrics of a process that runs only a Temporal worker. */
export async function serveProbes(parts: ProcessParts, worker: RunningWorker, stops: Stops): Promise<void> {
  const { config, live, store, log, metrics } = parts;
  const tls = await readTls(config);
  const api = createListener(log, tls);
  if (tls) renewTls(parts, api, tls);
  const token = await existingAdminToken(config.dataDir);
  const access = accessFor(live, token ? [{ name: 'admin', role: 'admin', token }] : [], store.clock);
  const ready = async (): Promise<void> => {
    const reached = await store
      .until(AbortSignal.timeout(3_000), () => readInstallation(store.client, store.clock))
      .catch(() => undefined);
    if (!reached || !worker.running) {
      throw new TenureError(503, 'Temporal is unreachable, or this Temporal worker is stopping.');
    }
  };
  probeRoutes(api, { metrics, ready, access });
  // The listener closes last, so that the Temporal worker can be observed while it finishes its calls.
  stops.unshift(() => api.close());
  await api.listen({ ...config.workerListen });
}
