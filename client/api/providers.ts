import { orphan, type ProviderReport, type ProviderStatus, providerStatus } from '../../model/provider';
import type { Backend } from './backend';
import { refusals } from './problems';
import { type Api, listOf } from './routing';

export function providerRoutes(api: Api, backend: Backend): void {
  const { providers } = backend.admission;
  const reports = (): Promise<ProviderReport[]> =>
    backend.use(({ watchers }) => watchers.reports(Object.keys(providers)));

  api.get(
    '/providers',
    {
      schema: {
        operationId: 'listProviders',
        summary: 'List the providers, as their watchers last saw them',
        response: { 200: listOf(providerStatus.meta({ id: 'Provider' })), ...refusals() },
      },
    },
    async () => {
      const byName = new Map<string, ProviderStatus>();
      for (const [name, { type }] of Object.entries(providers)) {
        byName.set(name, {
          name,
          type,
          state: 'Unknown',
          message: 'Not checked yet.',
          machines: 0,
          orphans: 0,
        });
      }
      for (const report of await reports())
        byName.set(report.name, { ...report, orphans: report.orphans.length });
      return { items: [...byName.values()], continue: '' };
    },
  );

  api.get(
    '/orphans',
    {
      schema: {
        operationId: 'listOrphans',
        summary: "List the instances that have this installation's tag and no machine",
        response: { 200: listOf(orphan.meta({ id: 'Orphan' })), ...refusals() },
      },
    },
    async () => ({ items: (await reports()).flatMap(({ orphans }) => orphans), continue: '' }),
  );
}
