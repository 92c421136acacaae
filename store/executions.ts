import { setTimeout as sleep } from 'node:timers/promises';
import {
  type Client,
  WorkflowExecutionAlreadyStartedError,
  type WorkflowExecutionDescription,
  WorkflowNotFoundError,
  type WorkflowStartOptions,
} from '@temporalio/client';
import { RESET_MEMO, TASK_QUEUE, workflowId } from '../workflows/messages/names';
import { GRPC, grpcCodeOf } from './grpc';
import { allVisible } from './visibility';

/** A workflow's run. `wasReset` says that a reset has come after it, and has been passed over. */
export type Run = WorkflowExecutionDescription & { wasReset?: boolean };

/** The newest run with this ID, read consistently, or nothing if Temporal has none. */
export async function describe(client: Client, id: string): Promise<Run | undefined> {
  for (; ; await sleep(100)) {
    const run = await unlessMissing(client.workflow.getHandle(id).describe());
    if (!run || !(await isFromReset(client, run))) return run;
    if (!isOpen(run)) return runBeforeReset(client, run);
  }
}

/** Such a run's memo is from the past. Its first task ends it, unless an earlier release has let it go on. */
async function isFromReset(
  client: Client,
  { workflowId, runId, memo, raw, historyLength }: Run,
): Promise<boolean> {
  if (memo?.[RESET_MEMO]) return true;
  if (!raw.workflowExtendedInfo?.lastResetTime) return false;
  const { history } = await client.workflowService.getWorkflowExecutionHistoryReverse({
    namespace: client.options.namespace,
    execution: { workflowId, runId },
  });
  // Only a task that it had completed when it was described shows that it has gone on.
  const task = history?.events?.find(
    ({
      eventId,
      workflowTaskCompletedEventAttributes: completed,
      workflowTaskFailedEventAttributes: failed,
    }) => Number(eventId) <= historyLength && (completed ?? failed?.newRunId),
  );
  return !task?.workflowTaskCompletedEventAttributes;
}

/** The run that a reset has replaced has the truth. */
async function runBeforeReset(client: Client, { workflowId, runId }: Run): Promise<Run | undefined> {
  for (; ; await sleep(200)) {
    const runs = await allVisible(
      client,
      `WorkflowId = '${workflowId}' AND ExecutionStatus != 'ContinuedAsNew'`,
    );
    // Once the list shows this run, it shows those that began before it.
    if (!runs.some((each) => each.runId === runId)) continue;
    // The list has the open runs first, and then the others by their end, the latest first.
    for (const listed of runs.filter(({ memo }) => !memo[RESET_MEMO])) {
      const run = await unlessMissing(client.workflow.getHandle(workflowId, listed.runId).describe());
      if (run && run.status.name !== 'CONTINUED_AS_NEW' && !(await isFromReset(client, run))) {
        return Object.assign(run, { wasReset: true });
      }
    }
    return undefined;
  }
}

/** A workflow task that has failed this often fails because of the code, and not because a worker has died. */
const STUCK_ATTEMPTS = 4;

export function isStuck(run: Run): boolean {
  return isOpen(run) && (run.raw.pendingWorkflowTask?.attempt ?? 0) >= STUCK_ATTEMPTS;
}

/**
 * The ID of a machine's or a cluster's workflow. One whose name is too long for some of Temporal's databases gets a
 * shortened ID, unless it is open under the whole one.
 */
export async function idOf(
  client: Client,
  kind: 'machine' | 'cluster' | 'pool',
  name: string,
): Promise<string> {
  const [whole, fitted] = [`${kind}/${name}`, workflowId[kind](name)];
  if (whole === fitted) return whole;
  const run = await describe(client, whole).catch((error: unknown) => {
    if (grpcCodeOf(error) === GRPC.invalidArgument) return undefined;
    throw error;
  });
  return run && run.status.name !== 'COMPLETED' ? whole : fitted;
}

/** The call's result, or nothing if its workflow does not exist or has closed. */
export async function unlessMissing<Result>(call: Promise<Result>): Promise<Result | undefined> {
  try {
    return await call;
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return undefined;
    throw error;
  }
}

export function isOpen(run: WorkflowExecutionDescription): boolean {
  return run.status.name === 'RUNNING' || run.status.name === 'CONTINUED_AS_NEW';
}

/** Whether the run was ended from outside, without the chance to finish its work. */
export function wasTerminated(run: WorkflowExecutionDescription): boolean {
  return !isOpen(run) && run.status.name !== 'COMPLETED';
}

export type ReusePolicy = 'ALLOW_DUPLICATE' | 'ALLOW_DUPLICATE_FAILED_ONLY';

/** Returns false if someone else was first. */
export async function startUnlessTaken(
  client: Client,
  type: string,
  options: Omit<WorkflowStartOptions, 'taskQueue'>,
): Promise<boolean> {
  try {
    await client.workflow.start(type, { ...options, taskQueue: TASK_QUEUE });
    return true;
  } catch (error) {
    if (error instanceof WorkflowExecutionAlreadyStartedError) return false;
    throw error;
  }
}

/**
 * The open run with this ID, if there is one. Terminating runs no code, and must lose nothing: a terminated
 * run is first started again from its memo, under a policy that keeps a slow caller from reviving what has since ended.
 */
export async function openRun(
  client: Client,
  id: string,
  restart: (
    memo: Record<string, unknown>,
    policy: ReusePolicy,
    wasReset: boolean,
  ) => Promise<boolean | 'finished'>,
): Promise<WorkflowExecutionDescription | undefined> {
  for (;;) {
    const run = await describe(client, id);
    if (!run || isOpen(run)) return run;
    if (!wasTerminated(run)) return undefined;
    if (
      (await restart(run.memo ?? {}, 'ALLOW_DUPLICATE_FAILED_ONLY', run.wasReset ?? false)) === 'finished'
    ) {
      return undefined;
    }
  }
}
