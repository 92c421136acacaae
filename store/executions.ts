import { setTimeout as sleep } from 'node:timers/promises';
import {
  type Client,
  isGrpcServiceError,
  WorkflowExecutionAlreadyStartedError,
  type WorkflowExecutionDescription,
  WorkflowNotFoundError,
  type WorkflowStartOptions,
} from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import { RESET_MEMO, TASK_QUEUE, workflowId } from '../workflows/messages';

export interface Visible {
  workflowId: string;
  runId: string;
  memo: Record<string, unknown>;
}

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

export const GRPC = { invalidArgument: 3, notFound: 5, resourceExhausted: 8 };

/** The status with which Temporal has answered the call that caused this error, if it has. */
export function grpcCodeOf(error: unknown): number | undefined {
  if (isGrpcServiceError(error)) return error.code;
  return error instanceof Error ? grpcCodeOf(error.cause) : undefined;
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
  revive: (
    memo: Record<string, unknown>,
    policy: ReusePolicy,
    wasReset: boolean,
  ) => Promise<boolean | 'spent'>,
): Promise<WorkflowExecutionDescription | undefined> {
  for (;;) {
    const run = await describe(client, id);
    if (!run || isOpen(run)) return run;
    if (!wasTerminated(run)) return undefined;
    if ((await revive(run.memo ?? {}, 'ALLOW_DUPLICATE_FAILED_ONLY', run.wasReset ?? false)) === 'spent') {
      return undefined;
    }
  }
}

/** One page of the visibility store, which lags a moment behind {@link describe}. */
export async function visiblePage(
  client: Client,
  query: string,
  pageSize: number,
  pageToken = '',
): Promise<{ runs: Visible[]; nextPageToken: string }> {
  const { executions, nextPageToken } = await client.workflowService.listWorkflowExecutions({
    namespace: client.options.namespace,
    query,
    pageSize,
    nextPageToken: Buffer.from(pageToken, 'base64url'),
  });
  const runs = await Promise.all(
    executions.map(async ({ execution, memo }) => ({
      workflowId: execution!.workflowId!,
      runId: execution!.runId!,
      memo: await decoded(client, memo?.fields ?? {}),
    })),
  );
  return { runs, nextPageToken: Buffer.from(nextPageToken).toString('base64url') };
}

async function decoded(client: Client, fields: Record<string, Payload>): Promise<Visible['memo']> {
  const { payloadCodecs, payloadConverter } = client.options.loadedDataConverter;
  let payloads = Object.values(fields);
  for (const codec of payloadCodecs) payloads = await codec.decode(payloads);
  return Object.fromEntries(
    Object.keys(fields).map((name, index) => [name, payloadConverter.fromPayload(payloads[index]!)]),
  );
}

/** Every run that the visibility store has for the query, a page at a time. */
export async function* eachVisible(client: Client, query: string): AsyncGenerator<Visible> {
  let token = '';
  do {
    const { runs, nextPageToken } = await visiblePage(client, query, 200, token);
    yield* runs;
    token = nextPageToken;
  } while (token);
}

export async function allVisible(client: Client, query: string): Promise<Visible[]> {
  const runs: Visible[] = [];
  for await (const run of eachVisible(client, query)) runs.push(run);
  return runs;
}

/** For a moment after continue-as-new both runs show as open. The newer comes first. */
export function newestRuns(runs: Visible[]): Visible[] {
  const seen = new Set<string>();
  return runs.filter(({ workflowId }) => !seen.has(workflowId) && seen.add(workflowId));
}

export const openOfType = (type: string): string =>
  `WorkflowType = '${type}' AND ExecutionStatus = 'Running'`;
