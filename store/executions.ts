import {
  ApplicationFailure,
  type Client,
  WorkflowExecutionAlreadyStartedError,
  type WorkflowExecutionDescription,
  WorkflowNotFoundError,
  type WorkflowStartOptions,
  WorkflowUpdateFailedError,
} from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import { type Rejection, TASK_QUEUE } from '../workflows/messages';

export interface Visible {
  workflowId: string;
  runId: string;
  memo: Record<string, unknown>;
}

/** The newest run with this ID, read consistently, or nothing if Temporal has none. */
export async function describe(
  client: Client,
  id: string,
): Promise<WorkflowExecutionDescription | undefined> {
  return unlessMissing(client.workflow.getHandle(id).describe());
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
  revive: (memo: Record<string, unknown>, policy: ReusePolicy) => Promise<boolean | 'spent'>,
): Promise<WorkflowExecutionDescription | undefined> {
  for (;;) {
    const run = await describe(client, id);
    if (!run || isOpen(run)) return run;
    if (!wasTerminated(run)) return undefined;
    if ((await revive(run.memo ?? {}, 'ALLOW_DUPLICATE_FAILED_ONLY')) === 'spent') return undefined;
  }
}

export type Answer<Result> =
  { result: Result } | { rejected: Exclude<Rejection, 'Unchanged'>; message: string };

/** A workflow's answer to an Update, or nothing if the workflow is not open. */
export async function answerTo<Result>(update: Promise<Result>): Promise<Answer<Result> | undefined> {
  try {
    return await unlessMissing(update.then((result) => ({ result })));
  } catch (error) {
    if (!(error instanceof WorkflowUpdateFailedError && error.cause instanceof ApplicationFailure)) {
      throw error;
    }
    const { type, message, details } = error.cause;
    if (type === 'Unchanged') return { result: details?.[0] as Result };
    if (type === 'Conflict' || type === 'NotFound') return { rejected: type, message };
    throw error;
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
