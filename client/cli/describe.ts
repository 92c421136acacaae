import { definitionOf, kindCalled, kindWords } from '../../model/kinds';
import { advice, headline, timelineOf } from '../../model/machine/attention';
import type { Machine } from '../../model/machine/schema';
import { formatLabels } from '../../model/text';
import type { Tenure } from '../tenure';
import { get } from './get';
import { invocation } from './invocation';
import { age, print, Table } from './output';
import { answer } from './report';
import { parseOne } from './resources';

export async function describe(tenure: Tenure, words: string[], options: { uid?: string }): Promise<void> {
  const { kind, name } = parseOne(words, kindWords());
  if (kind === 'machine') {
    const holders = await tenure.machines.holders(name);
    // If no machine has the name now, describe the last one that had it.
    const machine = await tenure.machines.get(name, { uid: options.uid ?? holders[0]?.metadata.uid });
    return answer(machine, () => describeMachine(machine, holders));
  }
  const { format } = invocation();
  await get(tenure, [kind, name], { output: format ?? 'wide' });
  if (format) return;
  const resource = await tenure.resources(kindCalled(kind)!).get(name);
  const definition = definitionOf(resource.kind);
  const rows = definition.details?.(resource, Date.now()) ?? [];
  if (rows.length > 0) print('', ...new Table().format(rows));
  if (!definition.hasMachines) return;
  print('');
  await get(tenure, ['machines'], { [kind]: name });
}

function describeMachine(machine: Machine, holders: Machine[]): string[] {
  const { metadata, spec, status } = machine;
  const when = (timestamp: string | undefined, by: string | undefined): string | undefined =>
    timestamp && `${timestamp} (${age(timestamp)} ago)${by ? ` by ${by}` : ''}`;
  const facts: Record<string, string | string[] | undefined> = {
    Name: metadata.name,
    UID: metadata.uid,
    Labels: formatLabels(metadata.labels),
    Annotations: Object.entries(metadata.annotations ?? {}).map(([key, value]) => `${key}=${value}`),
    Protected: spec.protected ? 'yes' : undefined,
    Created: when(metadata.creationTimestamp, metadata.createdBy),
    'Delete asked': when(metadata.deletionTimestamp, metadata.deletedBy),
    'Delete reason': status.deletionReason,
    Provider: spec.provider,
    Cluster: spec.cluster && `${spec.cluster} (${spec.roles?.join(', ')})`,
    Version: status.version,
    Phase: status.phase,
    Maintenance: status.maintenance && headline(machine),
    Step: status.step,
    'Waiting for': status.waitingFor,
    Failure: status.failure && `${status.failure.reason}: ${status.failure.message}`,
    Advice: advice(machine),
    Instance: status.instanceId && `${status.instanceId} (${status.kept ? 'kept' : status.instanceState})`,
    Notice: status.notice?.message,
    Unreadable: status.instanceError,
    Addresses: status.addresses.join(', '),
    Node: status.node && (status.node.message || 'Ready'),
    Hooks: status.hooks?.join(', '),
    Leftovers: status.leftovers,
    Warnings: status.warnings,
    'Same name': holders
      .filter((other) => other.metadata.uid !== metadata.uid)
      .map(
        (other) =>
          `${other.metadata.uid}, ${other.status.phase}, created ${age(other.metadata.creationTimestamp)} ago`,
      ),
    History: status.historyUrl,
  };
  const rows = Object.entries(facts).flatMap(([label, fact]) =>
    [fact || []].flat().map((line, index) => [index === 0 ? `${label}:` : '', line]),
  );
  const output = status.failure?.log ?? status.maintenance?.log;
  const steps = [
    ['STAGE', 'STEP', 'STARTED', 'TOOK', 'RETRIES', 'OUTCOME'],
    ...timelineOf(machine, Date.now()).map((step) => [
      step.stage,
      step.name,
      step.startedAt,
      step.took,
      String(step.retries),
      step.outcome,
    ]),
  ];
  return [
    ...new Table().format(rows),
    ...(status.steps.length > 0
      ? ['', 'Steps:', ...new Table().format(steps).map((line) => `  ${line}`)]
      : []),
    ...(output
      ? [
          '',
          'Last output:',
          ...output
            .trimEnd()
            .split('\n')
            .map((line) => `  ${line}`),
        ]
      : []),
  ];
}
