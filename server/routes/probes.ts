import { type AddressInfo, isIP } from 'node:net';
import type { FastifyRequest } from 'fastify';
import { isLoopback } from '../../io/ports';
import type { MetricsSource } from '../metrics-source';
import type { Api } from '../routing';

interface Probes {
  metrics: MetricsSource;
  /** Throws a 503 unless the process can do its work. */
  ready: () => Promise<unknown>;
  authenticate: (request: FastifyRequest) => Promise<unknown>;
}

/** The routes that every process has, and that need no token. */
export function probeRoutes(api: Api, { metrics, ready, authenticate }: Probes): void {
  const status = { status: 'ok' };
  api.get('/healthz', { schema: { summary: 'The process is alive', security: [] } }, () => status);
  api.get('/readyz', { schema: { summary: 'Temporal and a Temporal worker answer', security: [] } }, () =>
    ready().then(() => status),
  );
  api.get(
    '/metrics',
    { schema: { summary: 'Metrics for Prometheus', security: [] } },
    async (request, reply) => {
      // This guards against DNS rebinding, in which another site points its own name at loopback.
      const named = request.hostname !== 'localhost' && !isIP(request.hostname.replace(/^\[|\]$/g, ''));
      if (named && isLoopback((api.server.address() as AddressInfo).address)) await authenticate(request);
      return reply.type(metrics.contentType).send(await metrics.text());
    },
  );
}
