// Puts the requests that the API refuses into the audit trail. Those that it accepts get there through the store.
import type { FastifyRequest } from 'fastify';
import { uuidFrom } from '../../io/ids';
import { includes, type Scope } from '../../model/access/scope';
import type { AuditEvent } from '../../model/audit';
import type { AuditEntry } from '../../model/stored/audit';
import { shortened } from '../../model/text';
import type { Store } from '../../store';
import type { Grant } from '../access';
import { NoGrant } from '../access/oidc/identities';
import type { Backend } from '../backend';
import { type Api, flag } from '../http/routing';
import { ANONYMOUS, RefusalLog } from './refusal-log';
import { isRead, subjectOf } from './subject';

const WRITE_EVERY_MS = 1_000;
const LAST_WRITE_MS = 2_000;
const REASON_LENGTH = 300;

interface Refusals {
  add(scope: Scope | undefined, event: AuditEvent): void;
  close(): Promise<void>;
}

/** Writes what is added in the background. */
export function recordRefusals(backend: Backend): Refusals {
  const { clock } = backend;
  const log = new RefusalLog();
  const scopes = new Map<string, Scope>();

  async function write(events: AuditEvent[], deadlineMs?: number): Promise<void> {
    if (events.length === 0) return;
    try {
      await backend.useAtOnce(async (store) => {
        await store.audit.writer.append(
          await Promise.all(events.map((event) => entryOf(store, event, scopes.get(event.by)))),
        );
      }, deadlineMs);
    } catch {
      // They wait, and go on being folded, until Temporal answers again.
      for (const event of events) log.add(event);
    }
  }
  const timer = clock.every(WRITE_EVERY_MS, () => void write(log.take(clock.now()))).unref();
  return {
    add(scope, event) {
      if (scope) scopes.set(event.by, scope);
      log.add(event);
    },
    close() {
      timer.close();
      return write(log.take(clock.now(), { all: true }), LAST_WRITE_MS);
    },
  };
}

/** Covers every route that is added after this call. No reply waits for it, so a flood costs Temporal nothing more. */
export function auditRefusals(api: Api, backend: Backend): void {
  const refusals = recordRefusals(backend);
  const withoutGrant = new WeakMap<FastifyRequest, string>();

  api.addHook('onError', async (request, _, error: Error) => {
    if (error instanceof NoGrant) withoutGrant.set(request, error.who);
  });
  api.addHook('onSend', async (request, { statusCode: status }, payload) => {
    const isRecorded = isRead(request.method) ? status === 401 || status === 403 : status >= 400;
    if (!isRecorded || request.is404) return;
    const grant = request.grant as Grant | undefined;
    refusals.add(grant, {
      time: new Date(backend.clock.now()).toISOString(),
      ...subjectOf(request),
      uid: '',
      by: grant?.name ?? withoutGrant.get(request) ?? ANONYMOUS,
      reason: reasonOf(request, payload),
      outcome: status < 500 ? 'refused' : 'failed',
      status,
      address: request.ip,
    });
  });
  api.addHook('onClose', () => refusals.close());
}

function reasonOf({ query }: FastifyRequest, problem: unknown): string {
  const { detail = '' } = typeof problem === 'string' ? (JSON.parse(problem) as { detail?: string }) : {};
  const isDryRun = flag.safeParse((query as { dryRun?: unknown }).dryRun).data;
  return shortened(`${isDryRun ? 'It was a dry run. ' : ''}${detail}`, REASON_LENGTH);
}

/** A team sees a refusal only if its caller can see the resource too, because teams must not learn of each other. */
async function entryOf({ audit }: Store, event: AuditEvent, scope: Scope | undefined): Promise<AuditEntry> {
  const entries = scope ? await audit.entriesInRecord(event) : [];
  const resource = entries.findLast((entry) => entry.event.kind === event.kind);
  const place = resource && includes(scope!, resource.place) ? resource.place : undefined;
  // A write whose answer is lost is repeated, and must not show twice.
  const id = uuidFrom(JSON.stringify({ ...event, count: undefined }));
  return { id, place, event: { ...event, uid: resource?.event.uid ?? '' } };
}
