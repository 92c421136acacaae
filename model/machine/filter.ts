import { includes, placeOfMachine, type Scope } from '../access/scope';
import { shortHash } from '../hash';
import { type Requirement, selects } from '../manifests/selector';
import type { MachineRecord } from '../stored/machine';
import type { Phase } from './phases';

export interface MachineFilter {
  phase?: Phase;
  provider?: string;
  cluster?: string;
  labels?: Requirement[];
  scope?: Scope;
}

export function matches(
  { phase, provider, cluster, labels = [], scope }: MachineFilter,
  record: Pick<MachineRecord, 'metadata' | 'spec' | 'status'>,
): boolean {
  return (
    (!phase || record.status.phase === phase) &&
    (!provider || record.spec.provider === provider) &&
    (!cluster || record.spec.cluster === cluster) &&
    (!scope || includes(scope, placeOfMachine(record.spec))) &&
    selects(labels, record.metadata.labels)
  );
}

/**
 * Returns the keywords by which the visibility store finds a machine. They are hashes, so that no text from a user is
 * ever part of a query. They only narrow a search, whose results are then checked with {@link matches}.
 */
export function keysOf({ metadata, spec, status }: MachineRecord): string[] {
  const labels = Object.entries(metadata.labels).map(([key, value]) => ({ key, value, negated: false }));
  return keysFor({ phase: status.phase, provider: spec.provider, cluster: spec.cluster, labels });
}

/** Returns the keywords that every machine which passes the filter has. */
export function keysFor({ labels = [], phase, provider, cluster }: MachineFilter): string[] {
  return [
    ...Object.entries({ phase, provider, cluster }).flatMap(([field, value]) =>
      value ? [`${field}:${value}`] : [],
    ),
    ...labels.flatMap(({ key, value, negated }) =>
      negated || value === undefined ? [] : [`${key}=${value.trim()}`],
    ),
  ].map(shortHash);
}

/** Whether a machine of which only these keywords are known may pass the filter. Without any, it may pass every one. */
export function mayMatch(filter: MachineFilter, keywords: string[]): boolean {
  const has = (part: MachineFilter): boolean => keysFor(part).every((key) => keywords.includes(key));
  const { clusters, providers } = filter.scope ?? {};
  const isInScope =
    (clusters?.some((cluster) => has({ cluster })) ?? true) &&
    (providers?.some((provider) => has({ provider })) ?? true);
  return keywords.length === 0 || (has(filter) && isInScope);
}

export const CHANGE_SLOT_MS = 5_000;

/** The keyword by which the visibility store finds the machines that were last changed at about this time. */
export const changeKey = (time: number): string => `t${Math.floor(time / CHANGE_SLOT_MS)}`;

/** The earliest time that a workflow's keywords allow for its last change. That keyword is the last. */
export function changeTimeIn(keywords: string[]): number {
  return Number(/^t(\d+)$/.exec(keywords.at(-1) ?? '')?.[1] ?? 0) * CHANGE_SLOT_MS;
}

export function changeKeysBetween(from: number, to: number): string[] {
  const keys: string[] = [];
  for (let time = from; time < to + CHANGE_SLOT_MS; time += CHANGE_SLOT_MS) keys.push(changeKey(time));
  return keys;
}
