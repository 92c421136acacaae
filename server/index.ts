import type { Logger } from 'pino';
import type { SnapshotStores } from '../io/snapshots/stores';
import type { ConfigurationStatus } from '../model/installation/configuration';
import type { Access } from './access';
import { sessionRoutes } from './access/oidc/routes';
import type { Sessions } from './access/oidc/sessions';
import { guardRoutes } from './access/permissions';
import { callerRoutes, signInRoute } from './access/sign-in';
import { auditRefusals } from './audit/refusals';
import { auditRoutes } from './audit/routes';
import { auditSecrets } from './audit/secrets';
import type { Backend } from './backend';
import type { Platforms } from './backend/platforms';
import { Feed } from './events/feed';
import { eventRoutes } from './events/routes';
import { dashboardRoutes } from './http/dashboard';
import { createListener, type Tls } from './http/listener';
import { serveOpenApi } from './http/openapi';
import type { Api } from './http/routing';
import { codecRoutes } from './installation/codec';
import { probeRoutes } from './installation/probes';
import { installationRoutes } from './installation/routes';
import { KIND_ROUTES } from './kinds';
import { withoutUserData } from './kinds/present';
import { fleetMetrics } from './metrics/fleet';
import { pauseMetrics } from './metrics/pause';
import { receiverMetrics } from './metrics/receivers';
import type { MetricsSource } from './metrics/source';
import { hostRoutes } from './providers/hosts';
import { providerRoutes } from './providers/routes';

export interface ApiSetup {
  backend: Backend;
  access: Access;
  sessions: Sessions;
  platforms: Platforms;
  metrics: MetricsSource;
  log: Logger;
  tls?: Tls;
  configuration: () => ConfigurationStatus;
  /** The names of the receivers of notifications. */
  receivers: () => string[];
  snapshotStores: SnapshotStores;
}

export async function createApi(setup: ApiSetup): Promise<Api> {
  const { backend, access, platforms, metrics, log, tls, configuration } = setup;
  const api = createListener(log, tls);
  const feed = new Feed(backend);
  const { codec, uiUrl } = backend.target;
  metrics.sources.push(
    () => fleetMetrics(feed, backend.clock),
    () => pauseMetrics(backend),
    () => receiverMetrics(backend, setup.receivers()),
  );

  auditRefusals(api, backend);
  auditSecrets(api, backend);
  await serveOpenApi(api, backend.providers);
  probeRoutes(api, { metrics, ready: () => backend.assertReady(), access });
  dashboardRoutes(api);
  signInRoute(api, access);
  sessionRoutes(api, setup.sessions);
  if (codec) {
    await api.register(async (routes: Api) => codecRoutes(routes, access, codec, uiUrl), {
      prefix: '/codec',
    });
  }

  await api.register(
    async (v1: Api) => {
      guardRoutes(v1, access, backend);
      v1.addHook('preSerialization', async ({ grant }, _, body: object) =>
        grant.role === 'admin' ? body : withoutUserData(body),
      );
      const services = { api: v1, backend, platforms, snapshotStores: setup.snapshotStores, log };
      for (const addRoutes of Object.values(KIND_ROUTES)) addRoutes(services);
      auditRoutes(v1, backend);
      providerRoutes(v1, backend);
      hostRoutes(v1, backend, platforms);
      installationRoutes(v1, backend, platforms, configuration, setup.receivers);
      eventRoutes(v1, feed, access, backend.clock);
      callerRoutes(v1, access, backend, codec !== undefined);
    },
    { prefix: '/v1' },
  );
  return api;
}
