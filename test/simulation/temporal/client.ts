// The SDK's `Client`, as far as Tenure and its tests use it, with the SDK's own errors and retries.
import type { WorkflowStartOptions } from '@temporalio/client';
import { ServiceError, WorkflowFailedError, WorkflowUpdateFailedError } from '@temporalio/client/lib/errors';
import { WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError } from '@temporalio/common';
import { msOptionalToNumber, msToTs } from '@temporalio/common/lib/time';
import { repeatListener } from '../../../store/repeated-calls';
import { kernel } from '../kernel';
import { AsyncLocalStorage } from '../kernel/context';
import { isNetworkError } from '../kernel/link';
import { sleep } from '../kernel/process';
import { type Temporal, temporalServers } from '.';
import { descriptionOf } from './description';
import { GrpcError, Status } from './errors';
import * as frontend from './frontend';
import { clientConverter, listed } from './listed';
import { decode, encode, mapValues, toError } from './payloads';
import type { ReusePolicy, Run } from './runs';

const RETRY = { attempts: 10, firstMs: 100, throttledMs: 1_000, factor: 1.7, longestMs: 5_000 };
const RETRIED = [Status.UNAVAILABLE, Status.RESOURCE_EXHAUSTED];

const signals = new AsyncLocalStorage<AbortSignal>();

export class Connection {
  constructor(private readonly address: string) {}

  static lazy = ({ address }: { address: string }) => new Connection(address);
  static connect = async (options: { address: string }) => Connection.lazy(options);

  get temporal() {
    return temporalServers.get(this.address)!;
  }

  async ensureConnected() {}
  async close() {}

  /** A call that is sent again has the same request ID, so `serve` must make that outside itself. */
  async call<Result>(serve: (temporal: Temporal) => Result | Promise<Result>): Promise<Result> {
    const [signal, onRepeat] = [signals.getStore(), repeatListener()];
    for (let [attempt, factor] = [1, 1]; ; attempt++, factor *= RETRY.factor) {
      const { temporal } = this;
      const unlessStopped = () => {
        if (!temporal.isUp) throw new GrpcError(Status.UNAVAILABLE, 'Connection dropped');
        return serve(temporal);
      };
      try {
        return await temporal.link.call(unlessStopped, signal);
      } catch (thrown) {
        if (signal?.aborted) throw new GrpcError(Status.CANCELLED, 'Cancelled on client');
        const error = isNetworkError(thrown)
          ? new GrpcError(Status.UNAVAILABLE, (thrown as Error).message)
          : thrown;
        if (!(error instanceof GrpcError) || !RETRIED.includes(error.code) || attempt === RETRY.attempts) {
          throw error;
        }
        const firstMs = error.code === Status.RESOURCE_EXHAUSTED ? RETRY.throttledMs : RETRY.firstMs;
        await sleep(Math.min(RETRY.longestMs, firstMs * factor) * (0.8 + 0.4 * kernel.random.fraction()));
        onRepeat?.();
      }
    }
  }
}

type Execution = { workflowId: string; runId?: string };
type Paged = { maximumPageSize?: number; nextPageToken?: Uint8Array };
const nameOf = (definition: string | { name: string }) =>
  typeof definition === 'string' ? definition : definition.name;
const text = (token?: Uint8Array) => (token?.length ? Buffer.from(token).toString() : '');

export class Client {
  readonly connection: Connection;
  readonly options;

  constructor({ connection, namespace = 'default' }: { connection: Connection; namespace?: string }) {
    this.connection = connection;
    this.options = {
      namespace,
      dataConverter: {},
      loadedDataConverter: { payloadCodecs: [], payloadConverter: clientConverter },
    };
  }

  withAbortSignal<Result>(signal: AbortSignal, work: () => Promise<Result>) {
    return signals.run(signal, work);
  }

  readonly workflow = {
    getHandle: (workflowId: string, runId?: string) => new Handle(this.connection, workflowId, runId),

    start: async (type: string | { name: string }, options: WorkflowStartOptions) => {
      const { workflowId, taskQueue, args = [], memo = {}, typedSearchAttributes: pairs = [] } = options;
      const request = {
        workflowId,
        type: nameOf(type),
        taskQueue,
        args: args.map(encode),
        memo: mapValues(memo, encode),
        attributes: Object.fromEntries(
          (Array.isArray(pairs) ? pairs : pairs.getAll()).map(({ key, value }) => [
            key.name,
            value as string,
          ]),
        ),
        delayMs: msOptionalToNumber(options.startDelay),
        requestId: kernel.random.uuid(),
      };
      const reuse = (options.workflowIdReusePolicy ?? 'ALLOW_DUPLICATE') as ReusePolicy;
      const { runId } = await this.connection
        .call((temporal) =>
          frontend.start(temporal, request, reuse, options.workflowIdConflictPolicy ?? 'FAIL'),
        )
        .catch((cause: GrpcError) => {
          if (cause.code !== Status.ALREADY_EXISTS) {
            throw new ServiceError('Failed to start Workflow', { cause });
          }
          throw new WorkflowExecutionAlreadyStartedError(
            'Workflow execution already started',
            workflowId,
            request.type,
          );
        });
      return Object.assign(this.workflow.getHandle(workflowId), { firstExecutionRunId: runId });
    },

    list: (options?: { query?: string }) => this.list(options?.query),

    count: (query = '') =>
      this.connection
        .call((temporal) => ({ count: frontend.visibilityOf(temporal).find(query).length }))
        .catch((cause: Error) => Promise.reject(new ServiceError('Failed to count workflows', { cause }))),
  };

  readonly workflowService = {
    describeNamespace: () =>
      this.connection.call(({ namespaceId, settings }) => ({
        namespaceInfo: { id: namespaceId },
        config: { workflowExecutionRetentionTtl: msToTs(settings.retentionMs) },
      })),

    listWorkflowExecutions: ({
      query = '',
      pageSize = 1_000,
      nextPageToken,
    }: Paged & { query?: string; pageSize?: number }) =>
      this.connection.call((temporal) => {
        const { rows, token } = frontend.visibilityOf(temporal).page(query, pageSize, text(nextPageToken));
        return { executions: rows.map(listed), nextPageToken: Buffer.from(token) };
      }),

    getWorkflowExecutionHistory: (request: Paged & { execution: Execution }) => this.history(request, false),
    getWorkflowExecutionHistoryReverse: (request: Paged & { execution: Execution }) =>
      this.history(request, true),

    signalWorkflowExecution: (request: {
      workflowExecution: Execution;
      signalName: string;
      input: { payloads: { data: Buffer }[] };
    }) =>
      this.connection.call((temporal) => {
        const run = frontend.assertOpen(temporal.get(request.workflowExecution.workflowId));
        const input = request.input.payloads.map(({ data }) => ({ json: String(data) }));
        temporal.signal(run, request.signalName, input);
      }),

    deleteWorkflowExecution: ({
      workflowExecution: { workflowId, runId },
    }: {
      workflowExecution: Execution;
    }) => this.connection.call((temporal) => frontend.remove(temporal, temporal.get(workflowId, runId))),

    resetWorkflowExecution: (request: { workflowExecution: Execution; workflowTaskFinishEventId: number }) =>
      this.connection.call((temporal) => {
        const { workflowId, runId } = request.workflowExecution;
        return {
          runId: frontend.reset(
            temporal,
            temporal.get(workflowId, runId),
            Number(request.workflowTaskFinishEventId),
          ).runId,
        };
      }),
  };

  private async *list(query?: string) {
    let nextPageToken: Uint8Array | undefined;
    do {
      const page = await this.workflowService.listWorkflowExecutions({ query, nextPageToken });
      for (const { execution, type } of page.executions) yield { ...execution, type: type.name };
      ({ nextPageToken } = page);
    } while (nextPageToken.length > 0);
  }

  private history(
    { execution, maximumPageSize = 256, nextPageToken }: Paged & { execution: Execution },
    isReverse: boolean,
  ) {
    return this.connection.call((temporal) => {
      const all = frontend.historyOf(temporal.get(execution.workflowId, execution.runId));
      const from = Number(text(nextPageToken) || (isReverse ? all.length : 0));
      const to = isReverse ? Math.max(0, from - maximumPageSize) : from + maximumPageSize;
      const events = isReverse ? all.slice(to, from).reverse() : all.slice(from, to);
      return { history: { events }, nextPageToken: Buffer.from(to > 0 && to < all.length ? String(to) : '') };
    });
  }
}

class Handle {
  constructor(
    private readonly connection: Connection,
    readonly workflowId: string,
    private readonly runId?: string,
  ) {}

  describe() {
    return this.call('describe', (_, run) => descriptionOf(run));
  }

  signal(signal: string | { name: string }, ...args: unknown[]) {
    const [input, requestId] = [args.map(encode), kernel.random.uuid()];
    return this.call('signal', (temporal, run) => {
      frontend.assertSize(input);
      if (!run.signals.has(requestId)) {
        temporal.signal(frontend.assertOpen(run), nameOf(signal), input, requestId);
      }
    });
  }

  async executeUpdate(
    update: string | { name: string },
    options: { args?: unknown[]; updateId?: string } = {},
  ) {
    const [input, id] = [(options.args ?? []).map(encode), options.updateId ?? kernel.random.uuid()];
    const { result, failure } = await this.call('update', (temporal, run) => {
      frontend.assertSize(input);
      return temporal.workflowTasks.update(run, id, nameOf(update), input);
    });
    if (failure) throw new WorkflowUpdateFailedError('Workflow Update failed', toError(failure));
    return decode(result);
  }

  /** Tenure's only query is a ping, which any Temporal worker answers. */
  query() {
    return this.call(
      'query',
      (temporal, run) =>
        new Promise((resolve) =>
          temporal.withWorker(
            run.start.taskQueue,
            () => resolve(true),
            () => true,
          ),
        ),
    );
  }

  async terminate(reason = 'Workflow execution terminated') {
    await this.call('terminate', (temporal, run) => temporal.terminate(frontend.assertOpen(run), reason));
    return {};
  }

  async cancel() {
    await this.call('cancel', frontend.cancel);
    return {};
  }

  async result(): Promise<unknown> {
    const { nextRunId, result, failure } = await this.call('get the result of', async (temporal, run) => {
      await temporal.untilClosed(run);
      return run.outcome!;
    });
    if (nextRunId) return new Handle(this.connection, this.workflowId, nextRunId).result();
    if (failure) throw new WorkflowFailedError('Workflow execution failed', toError(failure), undefined);
    return decode(result);
  }

  fetchHistory() {
    return this.call('get the history of', (_, run) => ({ events: frontend.historyOf(run) }));
  }

  private call<Result>(verb: string, serve: (temporal: Temporal, run: Run) => Result | Promise<Result>) {
    const { workflowId, runId } = this;
    return this.connection
      .call((temporal) => serve(temporal, temporal.get(workflowId, runId)))
      .catch((cause: unknown) => {
        if (!(cause instanceof GrpcError)) throw cause;
        if (cause.code === Status.NOT_FOUND) {
          throw new WorkflowNotFoundError(cause.details, workflowId, runId);
        }
        throw new ServiceError(`Failed to ${verb} Workflow`, { cause });
      });
  }
}
