import { SharedPoll } from '../../io/shared-poll';
import { cordonedMachines } from '../../kubernetes/cordoned-machines';
import { isConfined } from '../../model/access/scope';
import type { ConfigurationStatus } from '../../model/installation/configuration';
import { type InstallationStatus, installationStatus, reasonFor } from '../../model/installation/schema';
import type { Providers } from '../../providers/runtime/configured-provider';
import type { Store } from '../../store';
import { differencesAfter, otherInstallationWarnings } from '../../store/comparison';
import { readInstallation } from '../../store/installation';
import type { Grant } from '../access';
import type { Backend } from '../backend';
import type { Platforms } from '../backend/platforms';
import { route } from '../http/route';
import { type Api, flag, writeQuery } from '../http/routing';

const status = installationStatus.meta({ id: 'Installation' });

const READ_DEADLINE_MS = 20_000;
const COMPARISON_DEADLINE_MS = 15_000;
/** Each apply asks for the warnings, and must not wait long for a provider. */
const WARNINGS_DEADLINE_MS = 3_000;

export function installationRoutes(
  api: Api,
  backend: Backend,
  platforms: Platforms,
  configuration: () => ConfigurationStatus,
  receivers: () => string[],
): void {
  // The platforms are read for each request, so that a difference goes as soon as it is settled. Requests share a read.
  const sharedRead = <Result>(
    read: (store: Store, providers: Providers) => Promise<Result>,
  ): SharedPoll<Result> =>
    new SharedPoll(
      () => backend.useAtOnce(async (store) => read(store, await platforms.providers()), READ_DEADLINE_MS),
      backend.clock,
    );
  const differences = sharedRead(async (store, providers) => {
    const { restore } = (await store.pause.read()) ?? {};
    if (!restore) return [];
    return differencesAfter(
      restore,
      store,
      providers,
      (own) => cordonedMachines(platforms.clusters, own),
      COMPARISON_DEADLINE_MS,
    );
  });
  const warnings = sharedRead((store, providers) =>
    otherInstallationWarnings(store, providers, WARNINGS_DEADLINE_MS),
  );

  async function statusFor(grant: Grant): Promise<InstallationStatus> {
    const names = isConfined(grant) ? [] : receivers();
    const [{ id: tag }, pause, notifications] = await backend.useAtOnce((store) =>
      Promise.all([
        readInstallation(store.client, store.clock),
        store.pause.read(),
        store.notifications.statuses(names),
      ]),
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
      notifications: names.length > 0 ? notifications : undefined,
      configuration: isConfined(grant) ? undefined : configuration(),
    };
  }

  /** It needs no Temporal worker, so that Tenure can be paused before one starts. */
  async function change(
    action: 'pause' | 'resume',
    grant: Grant,
    restored = false,
  ): Promise<InstallationStatus> {
    await backend.useAtOnce(async ({ client, pause, audit }) => {
      const [{ id }, before] = await Promise.all([readInstallation(client, backend.clock), pause.read()]);
      if (action === 'resume' && !before) return;
      const by = grant.name;
      const reason = restored ? 'Its records were restored.' : '';
      await audit.record({ kind: 'installation', name: 'installation', uid: id, action, by, reason });
      if (action === 'resume') return pause.write(undefined);
      const after = {
        ...before,
        requested: before?.requested ?? { by, time: new Date(backend.clock.now()).toISOString() },
      };
      return restored ? pause.markRestored(after) : pause.write(after);
    });
    return statusFor(grant);
  }

  route(api, 'GET /installation', {
    id: 'getInstallation',
    summary: 'Say whether Tenure is paused, and how restored records differ from the platforms',
    needs: ['read-only', 'ownView'],
    answer: status,
    handle: ({ grant }) => statusFor(grant),
  });

  route(api, 'POST /installation/pause', {
    id: 'pauseInstallation',
    summary: "Stop all of Tenure's own decisions; it holds in every process once this has answered",
    needs: ['admin', 'installation'],
    query: writeQuery({
      restored: flag.describe(
        "Temporal's data was put back: also hold up what was asked for before now, and list the differences.",
      ),
    }),
    answer: status,
    handle: ({ grant, query }) => change('pause', grant, query.restored),
  });

  route(api, 'POST /installation/resume', {
    id: 'resumeInstallation',
    summary: 'Let Tenure decide by itself again',
    needs: ['admin', 'installation'],
    answer: status,
    handle: ({ grant }) => change('resume', grant),
  });
}
