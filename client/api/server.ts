import swagger from '@fastify/swagger';
import { jsonSchemaTransform, jsonSchemaTransformObject } from 'fastify-type-provider-zod';
import type { Logger } from '../../workers/log';
import type { Metrics } from '../../workers/metrics';
import { type Access, requireAdmin } from './access';
import type { Backend } from './backend';
import { codecRoutes } from './codec';
import { dashboardRoutes } from './dashboard';
import { eventRoutes } from './events';
import { Feed } from './feed';
import { fleetMetrics } from './fleet-metrics';
import { createListener, type Tls } from './listener';
import { logRoutes, type LogSource } from './logs';
import { machineRoutes } from './machines';
import { ownerRoutes, poolRoutes } from './owners';
import { withoutUserData } from './present';
import { probeRoutes } from './probes';
import { providerRoutes } from './providers';
import type { Api } from './routing';
import { callerRoutes, signInRoute } from './sign-in';

export interface ApiSetup {
  backend: Backend;
  access: Access;
  logSource: LogSource;
  metrics: Metrics;
  log: Logger;
  tls?: Tls;
}

export async function createApi({ backend, access, logSource, metrics, log, tls }: ApiSetup): Promise<Api> {
  const api = createListener(log, tls);
  const feed = new Feed(backend);
  const { codec, uiUrl } = backend.target;
  metrics.sources.push(() => fleetMetrics(feed));

  await api.register(swagger, {
    openapi: {
      openapi: '3.1.0',
      info: {
        title: 'Tenure',
        version: '1',
        description: 'Machines under Kubernetes clusters, as durable sagas.',
      },
      components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
      security: [{ token: [] }],
    },
    transform: jsonSchemaTransform,
    transformObject: jsonSchemaTransformObject,
  });

  api.get('/openapi.json', { schema: { hide: true } }, () => api.swagger());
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
        if (!['GET', 'HEAD'].includes(request.method) && !request.routeOptions.config.harmless) {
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
      providerRoutes(v1, backend);
      eventRoutes(v1, feed, access);
      callerRoutes(v1, access, codec !== undefined);
    },
    { prefix: '/v1' },
  );
  return api;
}
