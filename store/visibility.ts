// Reads Temporal's visibility store, which lags a moment behind the workflows themselves.
import { AsyncResource } from 'node:async_hooks';
import { setMaxListeners } from 'node:events';
import { status as Status } from '@grpc/grpc-js';
import type { Client } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import pLimit from 'p-limit';
import type { Clock } from '../io/clock';
import { isPacked } from '../workflows/messages/large-memos';
import { SEARCH_ATTRIBUTES } from '../workflows/messages/search-attributes';
import { grpcCodeOf } from './grpc';
import { unpackMemo } from './large-memos';
import { decodePayloads } from './payloads';

const HISTORIES_AT_ONCE = 8;
const SHARED_DEADLINE_MS = 120_000;

/** Temporal allows ten lists a second by default. All the loops of a process share each list, with this pause between two. */
export const LOOP_PAUSE_MS = 600;

/** The same pause for the lists that users wait for. */
export const READER_PAUSE_MS = 100;

export const PAGE_SIZE = 200;

/** Runs a read that callers share, and that therefore cannot have the deadline of any one of them. */
export function withOwnDeadline<Result>(
  client: Client,
  read: () => Promise<Result>,
  clock: Clock,
): Promise<Result> {
  const signal = clock.timeout(SHARED_DEADLINE_MS);
  setMaxListeners(0, signal);
  return client.withAbortSignal(signal, read);
}

export interface ListedRun {
  workflowId: string;
  runId: string;
  type: string;
  closedAt?: string;
  memo: Record<string, unknown>;
  /** Its search attribute `TenureKeys`. */
  keywords(): string[];
  /** Its search attribute `TenureName`. */
  name(): string | undefined;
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
  const listed = await Promise.all(
    executions.map(async ({ execution, type, memo, closeTime, searchAttributes }): Promise<ListedRun> => ({
      workflowId: execution!.workflowId!,
      runId: execution!.runId!,
      type: type!.name!,
      closedAt: closeTime ? new Date(Number(closeTime.seconds) * 1_000).toISOString() : undefined,
      memo: await decoded(client, memo?.fields ?? {}),
      keywords: () => keywordsIn(client, searchAttributes?.indexedFields?.[SEARCH_ATTRIBUTES.keys.name]),
      name: () => keywordsIn(client, searchAttributes?.indexedFields?.[SEARCH_ATTRIBUTES.name.name])[0],
    })),
  );
  // Few memos are so large that a part of them has to be read from the history.
  const isWhole = listed.every(({ memo }) => !Object.values(memo).some(isPacked));
  return {
    runs: isWhole ? listed : await unpacked(client, listed),
    nextPageToken: Buffer.from(nextPageToken).toString('base64url'),
  };
}

function keywordsIn({ options }: Client, attribute: Payload | undefined): string[] {
  return [
    attribute ? options.loadedDataConverter.payloadConverter.fromPayload<string[]>(attribute) : [],
  ].flat();
}

async function unpacked(client: Client, listed: ListedRun[]): Promise<ListedRun[]> {
  const limit = pLimit(HISTORIES_AT_ONCE);
  const runs = await Promise.all(
    listed.map(async (run) => {
      const { workflowId, runId } = run;
      const unpacking = limit(AsyncResource.bind(() => unpackMemo(client, { workflowId, runId }, run.memo)));
      const memo = await (run.closedAt ? unlessExpired(unpacking) : unpacking);
      return memo ? [{ ...run, memo }] : [];
    }),
  );
  return runs.flat();
}

/** A run whose retention has ended can still be listed for a moment. */
function unlessExpired<Result>(read: Promise<Result>): Promise<Result | undefined> {
  return read.catch((error: unknown) => {
    if (grpcCodeOf(error) === Status.NOT_FOUND) return undefined;
    throw error;
  });
}

async function decoded(client: Client, fields: Record<string, Payload>): Promise<ListedRun['memo']> {
  const values = await decodePayloads(client, Object.values(fields));
  return Object.fromEntries(Object.keys(fields).map((name, index) => [name, values[index]]));
}

/** Every run that the visibility store has for the query, a page at a time. */
export async function* eachVisible(client: Client, query: string): AsyncGenerator<ListedRun> {
  let token = '';
  do {
    const { runs, nextPageToken } = await visiblePage(client, query, PAGE_SIZE, token);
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
