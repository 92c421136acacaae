import { SharedPoll } from '../../io/shared-poll';
import { type InstallationStatus, installationStatus, reasonFor } from '../../model/installation';
import type { Pause } from '../../model/pause';
import { isConfined } from '../../model/scope';
import type { Providers } from '../../providers/runtime/configured-provider';
import type { Store } from '../../store';
import { differencesAfter, otherInstallationWarnings } from '../../store/comparison';
import { readInstallation } from '../../store/installation';
import type { Grant } from '../access';
import type { Backend } from '../backend';
import type { Platforms } from '../platforms';
import { refusals } from '../problems';
import type { Api } from '../routing';

const status = installationStatus.meta({ id: 'Installation' });

const READ_DEADLINE_MS = 20_000;
const COMPARISON_DEADLINE_MS = 15_000;
/** Each apply asks for the warnings, and must not wait long for a provider. */
const WARNINGS_DEADLINE_MS = 3_000;

export function installationRoutes(api: Api, backend: Backend, platforms: Platforms): void {
  // The platforms are read for each request, so that a difference goes as soon as it is settled. Requests share a read.
  const sharedRead = <Result>(
    read: (store: Store, providers: Providers) => Promise<Result>,
  ): SharedPoll<Result> =>
    new SharedPoll(() =>
      backend.useAtOnce(async (store) => read(store, await platforms.providers()), READ_DEADLINE_MS),
    );
  const differences = sharedRead(async (store, providers) => {
    const { restore } = (await store.pause.read()) ?? {};
    return restore ? differencesAfter(restore, store, providers, COMPARISON_DEADLINE_MS) : [];
  });
  const warnings = sharedRead((store, providers) =>
    otherInstallationWarnings(store, providers, WARNINGS_DEADLINE_MS),
  );

  async function statusFor(grant: Grant): Promise<InstallationStatus> {
    const [{ id: tag }, pause] = await backend.useAtOnce((store) =>
      Promise.all([readInstallation(store.client), store.pause.read()]),
    );
    const [found, warned] = await Promise.all([
      pause?.restore ? differences.next(0) : [],
      isConfined(grant) ? [] : warnings.next(0),
    ]);
    return {
      tag,
      paused: pause !== undefined,
      reason: pause ? reasonFor(pause, found) : '',
      differences: isConfined(grant) ? [] : found,
      warnings: warned,
    };
  }

  const CHANGES = {
    pause: {
      summary: "Stop all of Tenure's own decisions; it holds in every process once this has answered",
      after: (before: Pause | undefined, by: string): Pause => ({
        ...before,
        requested: before?.requested ?? { by, time: new Date().toISOString() },
      }),
    },
    resume: { summary: 'Let Tenure decide by itself again', after: () => undefined },
  };

  api.get(
    '/installation',
    {
      schema: {
        operationId: 'getInstallation',
        summary: 'Say whether Tenure is paused, and how restored records differ from the platforms',
        response: { 200: status, ...refusals() },
      },
    },
    ({ grant }) => statusFor(grant),
  );

  for (const [action, { summary, after }] of Object.entries(CHANGES)) {
    api.post(
      `/installation/${action}`,
      {
        schema: { operationId: `${action}Installation`, summary, response: { 200: status, ...refusals() } },
      },
      async ({ grant }) => {
        // It needs no Temporal worker, so that Tenure can be paused before one starts.
        await backend.useAtOnce(async ({ client, pause, audit }) => {
          const [{ id }, before] = await Promise.all([readInstallation(client), pause.read()]);
          const wanted = after(before, grant.name);
          if (!wanted && !before) return;
          const event = { kind: 'installation', name: 'installation', uid: id, reason: '' } as const;
          await audit.record({ ...event, action, by: grant.name });
          await pause.write(wanted);
        });
        return statusFor(grant);
      },
    );
  }
}
