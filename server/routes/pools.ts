import { mapping } from '../../model/fields';
import { replicas } from '../../model/pool/schema';
import type { Backend } from '../backend';
import { refusals } from '../problems';
import { type Api, byName } from '../routing';
import { changeOwner, resourceVersion, SCHEMAS } from './owners';

const ROLLOUT_ACTIONS = {
  pause: "Stop a pool's rollout where it is",
  resume: "Let a pool's rollout go on",
  restart: "Replace all of a pool's machines, within its rollout's limits",
} as const;

export function poolRoutes(api: Api, backend: Backend): void {
  const response = { 202: SCHEMAS.pool.resource, ...refusals(404, 409) };
  api.put(
    '/pools/:name/scale',
    {
      schema: {
        operationId: 'scalePool',
        summary: "Set a pool's replicas",
        params: byName,
        body: mapping({ replicas, resourceVersion }),
        response,
      },
    },
    async ({ params, body, grant }, reply) =>
      reply
        .code(202)
        .send(await changeOwner(backend, 'pool', params.name, { action: 'scale', ...body, by: grant.name })),
  );
  for (const action of ['pause', 'resume', 'restart'] as const) {
    api.post(
      `/pools/:name/${action}`,
      {
        schema: { operationId: `${action}Pool`, summary: ROLLOUT_ACTIONS[action], params: byName, response },
      },
      async ({ params, grant }, reply) =>
        reply.code(202).send(await changeOwner(backend, 'pool', params.name, { action, by: grant.name })),
    );
  }
}
