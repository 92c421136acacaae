import { z } from 'zod';
import { readOutput, secretsGivenTo } from '../../activities/logs';
import { sanitize } from '../../activities/logs/sanitize';
import type { Platforms } from '../../activities/platform';
import { NoLog } from '../../activities/providers/provider';
import type { Secrets } from '../../activities/secrets';
import { uid } from '../../model/fields';
import { messageOf, TenureError } from '../../model/problem';
import type { MachineRecord } from '../../model/record';
import { subjectOf } from '../../model/subject';
import type { Backend } from './backend';
import { found, refusals } from './problems';
import { type Api, byName, query } from './routing';

/** The API reads consoles itself, so that their text passes through no history. */
export interface LogSource {
  /** Called at each request. A provider's code is loaded at the first. */
  platforms(): Promise<Platforms>;
  secrets: Secrets;
}

const DEADLINE_MS = 15_000;

export function logRoutes(api: Api, backend: Backend, source: LogSource): void {
  async function readLive(record: MachineRecord): Promise<string | undefined> {
    const { provider } = record.spec;
    let timer: NodeJS.Timeout | undefined;
    try {
      const output = await Promise.race([
        source.platforms().then((platforms) => readOutput(platforms.get(provider), subjectOf(record))),
        new Promise<never>((_, reject) => {
          timer = setTimeout(
            () => reject(new Error(`no answer within ${DEADLINE_MS / 1_000}s`)),
            DEADLINE_MS,
          );
        }),
      ]);
      return output && sanitize(output, await secretsGivenTo(record, source.secrets));
    } catch (error) {
      throw error instanceof NoLog
        ? new TenureError(409, error.message)
        : new TenureError(
            502,
            `Cannot read the instance's output from provider ${provider}: ${messageOf(error)}`,
          );
    } finally {
      clearTimeout(timer);
    }
  }

  api.get(
    '/machines/:name/logs',
    {
      schema: {
        operationId: 'getMachineLogs',
        summary: "Read the end of the instance's console, or the last lines that a failed create has kept",
        params: byName,
        querystring: query({ uid: uid.optional() }),
        response: {
          200: {
            description: 'Empty while there is no output.',
            content: { 'text/plain': { schema: z.string() } },
          },
          ...refusals(404, 409, 502),
        },
      },
    },
    async ({ params: { name }, query: { uid } }, reply) => {
      const record = found(
        await backend.use(({ machines }) => machines.read(name, uid)),
        `machine ${name}${uid ? ` with the UID ${uid}` : ''}`,
      );
      const kept = (): Promise<string | undefined> =>
        backend.use(({ machines }) => machines.readLastLines(record.metadata.uid));
      // Without an instance, the kept lines are all that there is, and the provider need not answer.
      const early = record.footprint.clean || record.status.phase === 'Deleted' ? await kept() : undefined;
      const text = early ?? (await readLive(record)) ?? (await kept()) ?? '';
      return reply.type('text/plain; charset=utf-8').send(text);
    },
  );
}
