import { join } from 'node:path';
import { type InjectedSinks, NativeConnection, type WorkerOptions } from '@temporalio/worker';
import { createActivities } from '../activities';
import { Clusters } from '../activities/kubernetes/cluster-access';
import type { Store } from '../store';
import { type Meters, TASK_QUEUE } from '../workflows/messages';
import type { Config } from './config';
import type { Logger } from './log';
import type { Metrics } from './metrics';
import { openPlatforms } from './platforms';
import { installRuntime } from './sdk-runtime';
import type { TemporalTarget } from './temporal';
import { UntimedWorker } from './untimed-worker';
import { keepUp } from './upkeep';

export interface RunningWorker {
  /** Rejects if the worker dies. */
  ended: Promise<void>;
  readonly running: boolean;
  /** Finishes the calls in flight, and hands the waits back. */
  stop(): Promise<void>;
}

export interface WorkerSetup {
  config: Config;
  target: TemporalTarget;
  store: Store;
  log: Logger;
  metrics: Metrics;
  /** For tests, which get between the worker and its activities. */
  overrides?: Partial<WorkerOptions>;
}

export async function startWorker({
  config,
  target,
  store,
  log,
  metrics,
  overrides,
}: WorkerSetup): Promise<RunningWorker> {
  const { providers, secrets } = config;
  metrics.sources.push(await installRuntime(log));
  const platforms = await openPlatforms(config, store, metrics);
  const sinks: InjectedSinks<Meters> = {
    meters: {
      stepEnded: { fn: (_, provider, run) => metrics.stepEnded(provider, run) },
      machineFailed: { fn: (_, provider, reason) => metrics.machineFailed(provider, reason) },
    },
  };
  const connection = await NativeConnection.connect(target.connection);
  const worker = await UntimedWorker.create({
    connection,
    namespace: target.namespace,
    taskQueue: TASK_QUEUE,
    dataConverter: store.client.options.dataConverter,
    sinks,
    workflowBundle: { codePath: join(__dirname, '..', 'workflow-bundle.js') },
    activities: createActivities({
      platforms,
      clusters: new Clusters(secrets),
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
  await store.watchers.ensure(Object.keys(providers));

  const stopping = new AbortController();
  const upkeep = keepUp(store, Object.keys(providers), log, stopping.signal);
  const ended = worker.run().finally(async () => {
    stopping.abort();
    await upkeep;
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
