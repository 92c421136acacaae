// What an operator should be told about a machine, in the CLI, the dashboard and the metrics alike.
import { formatDuration } from './duration';
import type { Machine, StepRun } from './machine';
import { POOL_LABEL } from './pool/members';
import type { Pool } from './pool/schema';

/** A wait that is younger is taken to be the normal course of things. */
const PATIENCE_MS = 30_000;

export const CONCERNS = ['failed', 'waiting', 'unhealthy'] as const;
export type Concern = (typeof CONCERNS)[number];

/** The one thing to know. */
export function headline({ metadata, status }: Machine): string {
  if (status.failure) return status.failure.reason;
  if (status.phase === 'Deleted') {
    return `Deleted by ${metadata.deletedBy}. ${status.deletionReason ?? ''}`.trim();
  }
  if (status.phase === 'Running' && status.instanceError) {
    return `Its instance cannot be read: ${status.instanceError}`;
  }
  if (status.phase === 'Running' && status.instanceState !== 'running') {
    return `Its instance is ${status.instanceState}.`;
  }
  if (status.phase === 'Running' && status.node) {
    return status.node.message && `${status.node.healthy ? '' : 'Unhealthy. '}${status.node.message}`;
  }
  return status.waitingFor || (status.step ?? '');
}

/** A pause shows in a pool's own message only while it holds a rollout up. */
export function poolHeadline({ status: { paused, message } }: Pool): string {
  return paused && !message.includes('is paused') ? `Rollouts are paused. ${message}` : message;
}

/** When its current step or its wait for the name began, if it is on its way somewhere. */
export function waitingSince({ metadata, status }: Machine): number | undefined {
  if (!['Pending', 'Provisioning', 'Deleting'].includes(status.phase)) return undefined;
  const step = status.steps.at(-1);
  return Date.parse(
    step && !step.finishedAt ? step.startedAt : (metadata.deletionTimestamp ?? metadata.creationTimestamp),
  );
}

export function concernOf(machine: Machine, now: number): Concern | undefined {
  const { phase, instanceState, instanceError, node, steps, waitingFor } = machine.status;
  if (phase === 'Failed') return 'failed';
  if (phase === 'Running') {
    return instanceState !== 'running' || instanceError || node?.healthy === false ? 'unhealthy' : undefined;
  }
  const retrying = waitingFor && steps.at(-1)?.retries;
  return retrying || now - (waitingSince(machine) ?? now) > PATIENCE_MS ? 'waiting' : undefined;
}

/** What can be done about it. A failure's own message has more. */
export function advice({ metadata, spec, status }: Machine): string | undefined {
  const { phase, failure, step, waitingFor } = status;
  if (failure?.reason === 'TeardownFailed') {
    return 'Delete it again to resume, or abandon what cannot be reached.';
  }
  const pool = metadata.labels[POOL_LABEL];
  if (failure && pool) return `The pool ${pool} replaces it. If its template is the cause, correct the pool.`;
  if (failure) return 'It is never retried. Replace it once the cause is fixed, or delete it.';
  if (!waitingFor) return undefined;
  if (phase === 'Pending') {
    return 'It starts when the machine that holds its name has been deleted. Look at that one.';
  }
  // Whatever the step, and in a rollback too: the destruction of an instance looks for pods and members once more.
  if (/^Waiting (to evict|for) the (pod|volume) /.test(waitingFor)) {
    return 'Give the workload room elsewhere, or force the delete to skip the drain.';
  }
  if (waitingFor.startsWith('The workflow ')) return undefined;
  if (phase === 'Provisioning') {
    return `It gives up after ${spec.timeouts.create}. If its spec is the cause, replace it with a corrected one now: a delete undoes the create at once.`;
  }
  if (step?.endsWith('Hooks')) return "Release the hook when its owner's work is done, or force the delete.";
  if (step?.includes('Etcd') || waitingFor.includes('etcd member')) {
    return "Repair or delete the member that it names. Force does not override etcd's quorum.";
  }
  return `It gives up after ${spec.timeouts.delete}. If the host or the platform is gone for good, abandon it to free the name.`;
}

export interface TimelineEntry extends Pick<StepRun, 'stage' | 'name' | 'startedAt' | 'retries'> {
  /** Nothing is known of a step that was interrupted. */
  tookMs?: number;
  took: string;
  outcome: NonNullable<StepRun['outcome']> | 'interrupted' | 'under way';
}

export function timelineOf({ status }: Machine, now: number): TimelineEntry[] {
  return status.steps.map((step, index) => {
    const underWay = !step.outcome && status.phase !== 'Failed' && index === status.steps.length - 1;
    const end = step.finishedAt ? Date.parse(step.finishedAt) : underWay ? now : undefined;
    const tookMs = end && Math.max(0, end - Date.parse(step.startedAt));
    return {
      ...step,
      tookMs,
      took: tookMs === undefined ? '-' : formatDuration(tookMs),
      outcome: step.outcome ?? (underWay ? 'under way' : 'interrupted'),
    };
  });
}
