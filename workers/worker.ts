import { join } from 'node:path';
import { type InjectedSinks, NativeConnection, type WorkerOptions } from '@temporalio/worker';
import { createActivities } from '../activities';
import { ClusterClients } from '../kubernetes/cluster-client';
import { TASK_QUEUE } from '../workflows/messages/names';
import type { MetricSinks } from '../workflows/messages/sinks';
import type { ProcessParts } from './parts';
import { openProviders } from './providers';
import { installRuntime } from './sdk-runtime';
import { superviseWorkflows } from './supervisor';
import { UntimedWorker } from './untimed-worker';

export interface RunningWorker {
  /** Rejects if the worker dies. */
  ended: Promise<void>;
  readonly running: boolean;
  /** Finishes the calls in flight, and hands the waits back. */
  stop(): Promise<void>;
}

/** `overrides` is for tests, which get between the Temporal worker and its activities. */
export async function startWorker(
  parts: ProcessParts,
  overrides?: Partial<WorkerOptions>,
): Promise<RunningWorker> {
  const { config, target, store, log, metrics } = parts;
  const { secrets } = config;
  const providerNames = [...parts.definitions.keys()];
  metrics.sources.push(await installRuntime(log));
  const sinks: InjectedSinks<MetricSinks> = {
    metrics: {
      stepEnded: { fn: (_, provider, run) => metrics.stepEnded(provider, run) },
      machineFailed: { fn: (_, provider, reason) => metrics.machineFailed(provider, reason) },
    },
  };
  const providers = await openProviders(parts);
  const connection = await NativeConnection.connect(target.connection);
  const worker = await UntimedWorker.create({
    connection,
    namespace: target.namespace,
    taskQueue: TASK_QUEUE,
    dataConverter: store.client.options.dataConverter,
    sinks,
    workflowBundle: { codePath: join(__dirname, '..', 'workflow-bundle.js') },
    activities: createActivities({
      providers,
      clusters: new ClusterClients(secrets),
      secrets,
      store,
      log: (message, fields) => log.info(fields, message),
      watcherFailoverMs: target.watcherFailoverMs,
    }),
    // A waiting activity costs a timer. Slots are therefore no limit: each provider has its own, on calls.
    maxConcurrentActivityTaskExecutions: 50_000,
    // Enough for the sagas that are moving. One that wakes from a long wait has a short history to replay.
    maxCachedWorkflows: 250,
    // How long a request can wait for a worker that was killed before another takes it.
    stickyQueueScheduleToStartTimeout: '2s',
    // Longer than a provider call by default. Without Temporal, a worker could never hand its work back.
    shutdownForceTime: '45s',
    ...overrides,
  });
  await store.watchers.ensure(providerNames);

  const stopping = new AbortController();
  const supervising = superviseWorkflows(store, providerNames, log, stopping.signal);
  const ended = worker.run().finally(async () => {
    stopping.abort();
    await supervising;
    await connection.close();
  });
  return {
    ended,
    get running() {
      return worker.getState() === 'RUNNING';
    },
    async stop() {
      if (worker.getState() === 'RUNNING') worker.shutdown();
      await ended;
    },
  };
}
