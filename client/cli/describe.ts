import { formatDuration } from '../../model/duration';
import type { Machine, StepRun } from '../../model/machine';
import type { Tenure } from '../tenure';
import { get } from './get';
import { age, print, Table } from './output';
import { formatLabels, parseOne } from './resources';

export async function describe(tenure: Tenure, words: string[], options: { uid?: string }): Promise<void> {
  const { kind, name } = parseOne(words, ['machine', 'pool', 'cluster']);
  if (kind === 'machine') return print(...describeMachine(await tenure.machines.get(name, options)));
  await get(tenure, [kind, name], { output: 'wide' });
  print('');
  await get(tenure, ['machines'], { [kind]: name });
}

function describeMachine({ metadata, spec, status }: Machine): string[] {
  const when = (timestamp: string | undefined): string | undefined =>
    timestamp && `${timestamp} (${age(timestamp)} ago)`;
  const facts: Record<string, string | string[] | undefined> = {
    Name: metadata.name,
    UID: metadata.uid,
    Labels: formatLabels(metadata.labels),
    Created: when(metadata.creationTimestamp),
    'Delete asked': when(metadata.deletionTimestamp),
    Provider: spec.provider,
    Cluster: spec.cluster && `${spec.cluster} (${spec.roles?.join(', ')})`,
    Phase: status.phase,
    Step: status.step,
    'Waiting for': status.waitingFor,
    Failure: status.failure && `${status.failure.reason}: ${status.failure.message}`,
    Instance: status.instanceId && `${status.instanceId} (${status.instanceState})`,
    Addresses: status.addresses.join(', '),
    Node: status.node && (status.node.message || 'Ready'),
    Hooks: status.hooks?.join(', '),
    Leftovers: status.leftovers,
    History: status.historyUrl,
  };
  const rows = Object.entries(facts).flatMap(([label, fact]) =>
    [fact || []].flat().map((line, index) => [index === 0 ? `${label}:` : '', line]),
  );
  const steps = [
    ['STAGE', 'STEP', 'STARTED', 'TOOK', 'RETRIES', 'OUTCOME'],
    ...status.steps.map((step) => stepRow(step, status.phase === 'Failed')),
  ];
  return [
    ...new Table().format(rows),
    ...(status.steps.length > 0
      ? ['', 'Steps:', ...new Table().format(steps).map((line) => `  ${line}`)]
      : []),
  ];
}

function stepRow(
  { stage, name, startedAt, finishedAt, retries, outcome }: StepRun,
  halted: boolean,
): string[] {
  const end = finishedAt ? Date.parse(finishedAt) : Date.now();
  const took = halted && !finishedAt ? '-' : formatDuration(end - Date.parse(startedAt));
  return [stage, name, startedAt, took, String(retries), outcome ?? (halted ? 'interrupted' : 'under way')];
}
