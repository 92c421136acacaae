import { z } from 'zod';
import { AUDIT_KINDS, auditTrail } from '../../model/audit';
import { check } from '../../model/check';
import { name as machineName, oneOf } from '../../model/fields';
import type { Backend } from '../backend';
import { refusals } from '../problems';
import { type Api, query } from '../routing';

export function auditRoutes(api: Api, backend: Backend): void {
  api.get(
    '/audit',
    {
      schema: {
        operationId: 'listEvents',
        summary: "List the latest requests and Tenure's own decisions, also for what has been deleted",
        querystring: query({ kind: oneOf(...AUDIT_KINDS).optional(), name: z.string().max(800).optional() }),
        response: { 200: auditTrail, ...refusals() },
      },
    },
    ({ query: filter, grant }) => {
      // A machine's name becomes part of a query. An orphan's is its provider and its instance.
      if (filter.name && filter.kind === 'machine') check(machineName, filter.name, ['name']);
      return backend.use(({ audit }) => audit.trail(filter, grant));
    },
  );
}
