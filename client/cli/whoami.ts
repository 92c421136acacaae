import { count } from '../../model/text';
import type { Tenure } from '../tenure';
import { invocation } from './invocation';
import { Table } from './output';
import { answer } from './report';

export async function whoami(tenure: Tenure): Promise<void> {
  const { name, role, clusters, providers, expiresAt, hasQuotas } = await tenure.caller();
  const quotas = hasQuotas ? await tenure.quotas() : [];
  const { installation } = invocation();
  const listed = (names: string[] | undefined): string => (names ? names.join(', ') || 'none' : 'all');
  const rows = [
    ['Name:', name],
    ['Role:', role],
    ['Clusters:', listed(clusters)],
    ['Providers:', listed(providers)],
    ...quotas.map(({ of, used, machines }) => [
      'Quota:',
      `${used} of ${count(machines, 'machine')} in use (${of})`,
    ]),
    ['Token expires:', expiresAt],
    ['Context:', installation?.context],
    ['Service:', installation?.url],
  ].filter((row): row is string[] => row[1] !== undefined);
  await answer({ installation, name, role, clusters, providers, quotas, expiresAt }, () =>
    new Table().format(rows),
  );
}
