import type { Deletion } from '../stored/machine';
import type { WaitReason } from './wait';

/** Adds a request's options to a delete. Options are never taken back, and only the first request can set `keep` or `shrink`. */
export function escalated(deletion: Deletion | undefined, request: Partial<Deletion>): Deletion {
  return {
    force: Boolean(deletion?.force || request.force),
    abandon: Boolean(deletion?.abandon || request.abandon),
    withCluster: deletion?.withCluster || request.withCluster || undefined,
    nothingSurvives: deletion?.nothingSurvives || request.nothingSurvives || undefined,
    keep: (deletion ?? request).keep || undefined,
    shrink: (deletion ?? request).shrink || undefined,
    forRestore: deletion?.forRestore || request.forRestore || undefined,
  };
}

/** Whether the request starts a delete, or adds an option to the one under way. */
export function escalates(deletion: Deletion | undefined, request: Partial<Deletion>): boolean {
  return JSON.stringify(escalated(deletion, request)) !== JSON.stringify(deletion);
}

/** Why a machine, a pool or a cluster refuses a request to delete it, if it does. `label` is such as `pool apps`. */
export function deleteConflict(
  label: string,
  { spec, deletion }: { spec: { protected?: boolean }; deletion?: Deletion },
  request: Partial<Deletion>,
): string | undefined {
  if (!deletion) {
    return spec.protected
      ? `The ${label} is protected. To delete it, first apply it without spec.protected.`
      : undefined;
  }
  if (request.keep && !deletion.keep) {
    return `The ${label} is already being destroyed, so it is too late to keep it.`;
  }
  if (request.shrink && !deletion.shrink) {
    return `The ${label} is already being deleted. Scale its pool instead.`;
  }
  return undefined;
}

export const FORCE_SKIPS_DRAIN = 'A delete with --force skips the drain.';
export const ABANDON_GIVES_UP = 'A delete with --abandon gives up on what cannot be reached.';

/** Adds to a teardown's wait the option that ends it. `forceHelps` says whether the step is one that `force` skips. */
export function withWayOut({ kind, waitingFor }: WaitReason, forceHelps: boolean): string {
  const ways = [forceHelps && kind !== 'progress' && FORCE_SKIPS_DRAIN, kind === 'error' && ABANDON_GIVES_UP];
  return [waitingFor, ...ways].filter(Boolean).join(' ');
}

/** Names the options of a delete, for the audit trail. */
export function optionsSentence(deletion: Partial<Deletion> = {}): string {
  const options = (['force', 'abandon', 'shrink'] as const).filter((option) => deletion[option]);
  return options.length > 0 ? `With ${options.join(' and ')}.` : '';
}
