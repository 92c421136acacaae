import { createHash, timingSafeEqual } from 'node:crypto';
import swagger from '@fastify/swagger';
import fastify, { type FastifyBaseLogger, type FastifyRequest } from 'fastify';
import {
  jsonSchemaTransform,
  jsonSchemaTransformObject,
  type ZodTypeProvider,
} from 'fastify-type-provider-zod';
import type { z } from 'zod';
import { check } from '../../model/check';
import { LIMITS } from '../../model/limits';
import { TenureError } from '../../model/problem';
import type { Logger } from '../../workers/log';
import type { Backend } from './backend';
import { machineRoutes } from './machines';
import { ownerRoutes, poolRoutes } from './owners';
import { sendProblem } from './problems';
import { providerRoutes } from './providers';
import type { Api } from './routing';

export async function createApi(backend: Backend, tokens: string[], log: Logger): Promise<Api> {
  const loggerInstance: FastifyBaseLogger = log.child(
    {},
    { level: log.level === 'silent' ? 'silent' : 'warn' },
  );
  const api = fastify({
    loggerInstance,
    bodyLimit: LIMITS.requestBytes,
    routerOptions: { maxParamLength: 1_024 },
    frameworkErrors: sendProblem,
  }).withTypeProvider<ZodTypeProvider>();

  api.setValidatorCompiler<z.ZodType>(({ schema }) => (input: unknown) => {
    try {
      return { value: check(schema, input) };
    } catch (error) {
      return { error: error as Error };
    }
  });
  api.setSerializerCompiler(() => (body) => JSON.stringify(body));
  api.setErrorHandler(sendProblem);
  api.setNotFoundHandler((request) => {
    throw new TenureError(
      404,
      `There is no route ${request.method} ${request.url.split('?')[0]}. See /openapi.json.`,
    );
  });
  // Clients that set a content type on every request send it with those that have no body too.
  api.addHook('onRequest', async ({ headers }) => {
    if (!Number(headers['content-length']) && !headers['transfer-encoding']) delete headers['content-type'];
  });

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

  api.get('/healthz', { schema: { summary: 'The process is alive', security: [] } }, () => ({
    status: 'ok',
  }));
  api.get('/readyz', { schema: { summary: 'Temporal and a worker answer', security: [] } }, () =>
    backend.use(() => Promise.resolve({ status: 'ok' })),
  );
  api.get('/openapi.json', { schema: { hide: true } }, () => api.swagger());

  await api.register(
    async (v1: Api) => {
      v1.addHook('onRequest', authenticate(tokens));
      machineRoutes(v1, backend);
      ownerRoutes(v1, backend, 'pool');
      poolRoutes(v1, backend);
      ownerRoutes(v1, backend, 'cluster');
      providerRoutes(v1, backend);
    },
    { prefix: '/v1' },
  );
  return api;
}

function authenticate(tokens: string[]): (request: FastifyRequest) => Promise<void> {
  const digest = (token: string): Buffer => createHash('sha256').update(token).digest();
  const known = tokens.map(digest);
  return async ({ headers }) => {
    const [, token] = /^Bearer +(.+)$/i.exec(headers.authorization ?? '') ?? [];
    if (!token) throw new TenureError(401, 'The request needs the header Authorization: Bearer <token>.');
    if (!known.some((each) => timingSafeEqual(each, digest(token)))) {
      throw new TenureError(401, 'The token is wrong.');
    }
  };
}
