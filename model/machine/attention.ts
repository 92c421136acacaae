// Decides what to tell an operator about a machine. The CLI, the dashboard and the metrics all use it.
import type { Cluster } from '../cluster/schema';
import { formatDuration } from '../duration';
import { POOL_LABEL } from '../pool/members';
import type { Pool } from '../pool/schema';
import { count } from '../text';
import type { Machine, StepRun } from './schema';

/** A wait needs attention only after this long. */
const ATTENTION_AFTER_MS = 30_000;

export const CONCERNS = ['failed', 'waiting', 'unhealthy'] as const;
export type Concern = (typeof CONCERNS)[number];

/** Returns the most important fact about a machine, for its row in a table. */
export function headline({ metadata, status }: Machine): string {
  if (status.failure) return [status.failure.reason, status.failure.cause].filter(Boolean).join(': ');
  if (status.phase === 'Deleted') {
    const kept = status.kept ? ' Its instance was kept.' : '';
    return `Deleted by ${metadata.deletedBy}.${kept} ${status.deletionReason ?? ''}`.trim();
  }
  if (status.maintenance) {
    const { state, by, problem } = status.maintenance;
    return `${state}, as ${by} has asked. ${problem ?? status.waitingFor}`.trim();
  }
  if (status.phase === 'Running' && status.notice) return status.notice.message;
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

/** A pool's own message mentions a pause only while that blocks a rollout, so this adds it in the other cases. */
export function poolHeadline({ status: { paused, message } }: Pool): string {
  return paused && !message.includes('is paused') ? `Rollouts are paused. ${message}` : message;
}

/**
 * Returns when the machine's current step, or its wait for the name, began. Returns nothing if it is Running, Failed or
 * Deleted.
 */
export function waitingSince({ metadata, status }: Machine): number | undefined {
  if (!['Pending', 'Provisioning', 'Deleting'].includes(status.phase)) return undefined;
  const step = status.steps.at(-1);
  return Date.parse(
    step && !step.finishedAt ? step.startedAt : (metadata.deletionTimestamp ?? metadata.creationTimestamp),
  );
}

/** Returns when a maintenance was asked for, unless the machine has none or is drained as asked. */
export function maintenanceWaitingSince({ status: { maintenance } }: Machine): number | undefined {
  const isDone = !maintenance || (maintenance.state === 'Drained' && !maintenance.problem);
  return isDone ? undefined : Date.parse(maintenance.since);
}

/** Whether the instance and the Node of a Running machine are up. */
export function isServing({ status: { instanceState, instanceError, node } }: Machine): boolean {
  return instanceState === 'running' && !instanceError && node?.healthy !== false;
}

export function concernOf(machine: Machine, now: number): Concern | undefined {
  const { phase, steps, waitingFor, maintenance } = machine.status;
  if (phase === 'Failed') return 'failed';
  if (maintenance) {
    return maintenance.problem || (waitingFor && now - Date.parse(maintenance.since) > ATTENTION_AFTER_MS)
      ? 'waiting'
      : undefined;
  }
  if (phase === 'Running') return isServing(machine) ? undefined : 'unhealthy';
  const retrying = waitingFor && steps.at(-1)?.retries;
  return retrying || now - (waitingSince(machine) ?? now) > ATTENTION_AFTER_MS ? 'waiting' : undefined;
}

/** Says what the operator can do about a failure or a wait. */
export function advice({ metadata, spec, status }: Machine): string | undefined {
  const { phase, failure, step, waitingFor } = status;
  if (failure?.reason === 'TeardownFailed') {
    return 'Delete it again to resume, or abandon what cannot be reached.';
  }
  if (phase === 'Failed' && metadata.deletionTimestamp) return 'Delete it again to resume its teardown.';
  if (status.maintenance) return 'It is not healed until you uncordon it. A delete ends its maintenance too.';
  if (failure && spec.protected) return 'It is protected, so it stays until you remove spec.protected.';
  if (failure && spec.adopt && !status.instanceState) {
    return 'Nothing was destroyed. Delete the machine, and adopt again once the cause is fixed.';
  }
  const pool = metadata.labels[POOL_LABEL];
  if (failure && pool) return `The pool ${pool} replaces it. If its template is the cause, correct the pool.`;
  if (failure) return 'It is never retried. Replace it once the cause is fixed, or delete it.';
  if (!waitingFor) return undefined;
  if (phase === 'Pending') {
    return 'It starts when the machine that holds its name has been deleted. Look at that one.';
  }
  // This can happen in any step, and in a rollback too, because destroying an instance checks for pods and etcd members
  // again.
  if (/^Waiting (to evict|for) the (pod|volume) /.test(waitingFor)) {
    return 'Give the workload room elsewhere, or force the delete to skip the drain.';
  }
  if (waitingFor.startsWith('The workflow ')) return undefined;
  if (waitingFor.startsWith('Waiting for the deletion protection ')) {
    return 'Turn it off on the platform, and the delete goes on. Force does not override it.';
  }
  if (step === 'waitForControlPlane') {
    return `It waits for as long as that takes. Look at the cluster ${spec.cluster}.`;
  }
  if (phase === 'Provisioning') {
    return `It gives up after ${spec.timeouts.create}. If its spec is the cause, replace it with a corrected one now: a delete undoes the create at once.`;
  }
  if (step?.endsWith('Hooks')) return "Release the hook when its owner's work is done, or force the delete.";
  if (waitingFor.includes('to end its join')) {
    return 'It goes on by itself. Force does not shorten this wait.';
  }
  if (waitingFor.includes('last working API server')) return 'Force does not override this.';
  if (step?.includes('Etcd') || waitingFor.includes('etcd member')) {
    return "Repair or delete the member that it names. If that has no machine, use etcdctl member remove, or on RKE2 and k3s delete its Node. Force does not override etcd's quorum.";
  }
  return `It gives up after ${spec.timeouts.delete}. If the host or the platform is gone for good, abandon it to free the name.`;
}

export interface TimelineEntry extends Pick<StepRun, 'stage' | 'name' | 'startedAt' | 'retries'> {
  /** It is undefined for a step that was interrupted. */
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

export function clusterWarnings({
  status: { warnings = [], snapshotError, snapshotMissedAt },
}: Cluster): string[] {
  return [
    ...(snapshotMissedAt ? [`The snapshot that was due at ${snapshotMissedAt} has been missed.`] : []),
    ...(snapshotError ? [`The last snapshot has failed: ${snapshotError}`] : []),
    ...warnings,
  ];
}

export function clusterHeadline(cluster: Cluster): string {
  const { status } = cluster;
  const unreachable = status.state === 'Unreachable' && status.phase !== 'Deleting' ? status.message : '';
  const atRest = clusterWarnings(cluster)[0] ?? (status.version ? `It runs ${status.version}.` : '');
  return `${status.waitingFor} ${unreachable}`.trim() || status.message || atRest;
}

/** Says how many of a managed cluster's machines run each version. */
export function versionsOf({ status }: Cluster): string {
  const each = status.versions?.map(
    ({ version, controlPlane, workers }) =>
      `${version} (${controlPlane} control plane, ${count(workers, 'worker node')})`,
  );
  return each?.join(', ') ?? '';
}
