// Reads Temporal's visibility store, which lags a moment behind the workflows themselves.
import type { Client } from '@temporalio/client';
import type { Payload } from '@temporalio/common';

export interface ListedRun {
  workflowId: string;
  runId: string;
  type: string;
  closedAt?: string;
  memo: Record<string, unknown>;
}

/** One page of the visibility store, which lags a moment behind {@link describe}. */
export async function visiblePage(
  client: Client,
  query: string,
  pageSize: number,
  pageToken = '',
): Promise<{ runs: ListedRun[]; nextPageToken: string }> {
  const { executions, nextPageToken } = await client.workflowService.listWorkflowExecutions({
    namespace: client.options.namespace,
    query,
    pageSize,
    nextPageToken: Buffer.from(pageToken, 'base64url'),
  });
  const runs = await Promise.all(
    executions.map(async ({ execution, type, memo, closeTime }) => ({
      workflowId: execution!.workflowId!,
      runId: execution!.runId!,
      type: type!.name!,
      closedAt: closeTime ? new Date(Number(closeTime.seconds) * 1_000).toISOString() : undefined,
      memo: await decoded(client, memo?.fields ?? {}),
    })),
  );
  return { runs, nextPageToken: Buffer.from(nextPageToken).toString('base64url') };
}

async function decoded(client: Client, fields: Record<string, Payload>): Promise<ListedRun['memo']> {
  const { payloadCodecs, payloadConverter } = client.options.loadedDataConverter;
  let payloads = Object.values(fields);
  for (const codec of payloadCodecs) payloads = await codec.decode(payloads);
  return Object.fromEntries(
    Object.keys(fields).map((name, index) => [name, payloadConverter.fromPayload(payloads[index]!)]),
  );
}

/** Every run that the visibility store has for the query, a page at a time. */
export async function* eachVisible(client: Client, query: string): AsyncGenerator<ListedRun> {
  let token = '';
  do {
    const { runs, nextPageToken } = await visiblePage(client, query, 200, token);
    yield* runs;
    token = nextPageToken;
  } while (token);
}

export async function allVisible(client: Client, query: string): Promise<ListedRun[]> {
  const runs: ListedRun[] = [];
  for await (const run of eachVisible(client, query)) runs.push(run);
  return runs;
}

/**
 * Keeps one run of each workflow. For a moment after continue-as-new, both runs are listed as open, with the newer one
 * first.
 */
export function newestRuns(runs: ListedRun[]): ListedRun[] {
  const seen = new Set<string>();
  return runs.filter(({ workflowId }) => !seen.has(workflowId) && seen.add(workflowId));
}

export const openOfType = (type: string): string =>
  `WorkflowType = '${type}' AND ExecutionStatus = 'Running'`;
