import { z } from 'zod';
import { type Caller, caller } from '../../model/access/caller';
import { quotaUsage } from '../../model/access/quota-schema';
import { isConfined } from '../../model/access/scope';
import { mapping } from '../../model/manifests/fields';
import type { Backend } from '../backend';
import { route } from '../http/route';
import { type Api, listOf } from '../http/routing';
import type { Access } from '.';

const LATEST_DATE = Date.UTC(9999, 0);

export function callerRoutes(api: Api, access: Access, backend: Backend, encrypts: boolean): void {
  route(api, 'GET /caller', {
    id: 'getCaller',
    summary: "The token's name and role",
    needs: ['read-only', 'ownView'],
    answer: caller,
    handle: ({ grant }): Caller => ({
      name: grant.name,
      role: grant.role,
      clusters: grant.clusters,
      providers: grant.providers,
      hasQuotas: grant.quotas?.length ? true : undefined,
      expiresAt:
        grant.expiresAt === undefined
          ? undefined
          : new Date(Math.min(grant.expiresAt, LATEST_DATE)).toISOString(),
      codecPath:
        encrypts && grant.expiresAt === undefined && grant.role === 'admin' && !isConfined(grant)
          ? `/codec/${access.ticketOf(grant)}`
          : undefined,
    }),
  });

  route(api, 'GET /quotas', {
    id: 'listQuotas',
    summary: "The token's quotas, and how many machines are in use",
    needs: ['read-only', 'ownView'],
    answer: listOf(quotaUsage),
    handle: async ({ grant }) => ({ items: await backend.quotas.usage(grant.quotas), continue: '' }),
  });

  route(api, 'POST /sign-in-codes', {
    id: 'createSignInCode',
    action: 'invite',
    summary: 'A code that signs one browser in with this token, at /#code=…, within an hour',
    needs: ['read-only', 'ownView'],
    answer: z.object({ code: z.string() }),
    handle: ({ grant }) => ({ code: access.issueCode(grant) }),
  });
}

export function signInRoute(api: Api, access: Access): void {
  api.post('/sign-in', { schema: { hide: true, body: mapping({ code: z.string() }) } }, async (request) => {
    const token = await access.redeem(request.body.code, request);
    request.grant = await access.byToken(token);
    return { token };
  });
}
