// What an operator should be told about a machine, in the CLI, the dashboard and the metrics alike.
import { formatDuration } from './duration';
import type { Machine, StepRun } from './machine';

/** A wait that is younger is taken to be the normal course of things. */
const PATIENCE_MS = 30_000;

export const CONCERNS = ['failed', 'waiting', 'unhealthy'] as const;
export type Concern = (typeof CONCERNS)[number];

/** The one thing to know. */
export function headline({ status }: Machine): string {
  if (status.failure) return status.failure.reason;
  if (status.phase === 'Running' && status.instanceState !== 'running') {
    return `Its instance is ${status.instanceState}.`;
  }
  if (status.phase === 'Running' && status.node) {
    return status.node.message && `${status.node.healthy ? '' : 'Unhealthy. '}${status.node.message}`;
  }
  return status.waitingFor || (status.step ?? '');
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
  const { phase, instanceState, node, steps, waitingFor } = machine.status;
  if (phase === 'Failed') return 'failed';
  if (phase === 'Running') {
    return instanceState !== 'running' || node?.healthy === false ? 'unhealthy' : undefined;
  }
  const retrying = waitingFor && steps.at(-1)?.retries;
  return retrying || now - (waitingSince(machine) ?? now) > PATIENCE_MS ? 'waiting' : undefined;
}

/** What can be done about it. A failure's own message has more. */
export function advice({ spec, status }: Machine): string | undefined {
  const { phase, failure, step, waitingFor } = status;
  if (failure?.reason === 'TeardownFailed') {
    return 'Delete it again to resume, or abandon what cannot be reached.';
  }
  if (failure) return 'It is never retried. Replace it once the cause is fixed, or delete it.';
  if (!waitingFor) return undefined;
  if (phase === 'Pending') {
    return 'It starts when the machine that holds its name has been deleted. Look at that one.';
  }
  if (phase === 'Provisioning') {
    return `It gives up after ${spec.timeouts.create}. If its spec is the cause, replace it with a corrected one now: a delete undoes the create at once.`;
  }
  if (step?.endsWith('Hooks')) return "Release the hook when its owner's work is done, or force the delete.";
  if (step === 'drainNode' || step === 'waitForVolumes') {
    return 'Give the workload room elsewhere, or force the delete to skip the drain.';
  }
  if (step?.includes('Etcd')) {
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
