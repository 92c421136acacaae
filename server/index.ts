import type { Logger } from 'pino';
import { type Access, requireAdmin } from './access';
import type { Backend } from './backend';
import { Feed } from './feed';
import { fleetMetrics } from './fleet-metrics';
import { createListener, type Tls } from './listener';
import type { MetricsSource } from './metrics-source';
import { serveOpenApi } from './openapi';
import { withoutUserData } from './present';
import { clusterRoutes } from './routes/clusters';
import { codecRoutes } from './routes/codec';
import { dashboardRoutes } from './routes/dashboard';
import { eventRoutes } from './routes/events';
import { logRoutes, type LogSource } from './routes/logs';
import { machineRoutes } from './routes/machines';
import { ownerRoutes } from './routes/owners';
import { poolRoutes } from './routes/pools';
import { probeRoutes } from './routes/probes';
import { providerRoutes } from './routes/providers';
import { callerRoutes, signInRoute } from './routes/sign-in';
import type { Api } from './routing';

export interface ApiSetup {
  backend: Backend;
  access: Access;
  logSource: LogSource;
  metrics: MetricsSource;
  log: Logger;
  tls?: Tls;
}

export async function createApi({ backend, access, logSource, metrics, log, tls }: ApiSetup): Promise<Api> {
  const api = createListener(log, tls);
  const feed = new Feed(backend);
  const { codec, uiUrl } = backend.target;
  metrics.sources.push(() => fleetMetrics(feed));

  await serveOpenApi(api, backend.admission.providers);
  probeRoutes(api, {
    metrics,
    ready: () => backend.assertReady(),
    authenticate: (request) => access.authenticate(request),
  });
  dashboardRoutes(api);
  signInRoute(api, access);
  if (codec) {
    await api.register(async (routes: Api) => codecRoutes(routes, access, codec, uiUrl), {
      prefix: '/codec',
    });
  }

  await api.register(
    async (v1: Api) => {
      v1.decorateRequest('grant');
      v1.addHook('onRequest', async (request) => {
        request.grant = await access.authenticate(request);
        if (!['GET', 'HEAD'].includes(request.method) && !request.routeOptions.config.readOnly) {
          requireAdmin(request.grant);
        }
      });
      v1.addHook('preSerialization', async ({ grant }, _, body: object) =>
        grant.role === 'admin' ? body : withoutUserData(body),
      );
      machineRoutes(v1, backend);
      logRoutes(v1, backend, logSource);
      ownerRoutes(v1, backend, 'pool');
      poolRoutes(v1, backend);
      ownerRoutes(v1, backend, 'cluster');
      clusterRoutes(v1, backend, (message, fields) => log.info(fields, message));
      providerRoutes(v1, backend);
      eventRoutes(v1, feed, access);
      callerRoutes(v1, access, codec !== undefined);
    },
    { prefix: '/v1' },
  );
  return api;
}
