import { join } from 'node:path';
import { type InjectedSinks, NativeConnection, type WorkerOptions } from '@temporalio/worker';
import { createActivities } from '../activities';
import { LOCAL_CALLS_AT_ONCE } from '../activities/runtime/local';
import { SnapshotStores } from '../io/snapshots/stores';
import { ClusterClients } from '../kubernetes/cluster-client';
import { TenureError } from '../model/problem';
import { LaterWorkCheck } from '../store/comparison/later-work';
import { readInstallation } from '../store/installation';
import { TASK_QUEUE } from '../workflows/messages/names';
import type { MetricSinks } from '../workflows/messages/sinks';
import { openCredentials } from './credentials';
import type { ProcessParts } from './parts';
import { openProviders } from './providers';
import { installRuntime } from './sdk-runtime';
import { checkAtStart } from './start-checks';
import { superviseWorkflows } from './supervisor';
import { UntimedWorker } from './untimed-worker';

export interface RunningWorker {
  /** Rejects if the Temporal worker dies. */
  ended: Promise<void>;
  readonly running: boolean;
  /** Finishes the calls in flight, and hands the waits back to Temporal. */
  stop(): Promise<void>;
}

/** `overrides` is for tests, which get between the Temporal worker and its activities. */
export async function startWorker(
  parts: ProcessParts,
  overrides?: Partial<WorkerOptions>,
): Promise<RunningWorker> {
  const { config, live, target, store, log, metrics } = parts;
  const { credentials, secrets } = openCredentials(parts);
  metrics.sources.push(await installRuntime(log));
  const sinks: InjectedSinks<MetricSinks> = {
    metrics: {
      stepEnded: { fn: (_, provider, run) => metrics.stepEnded(provider, run) },
      machineFailed: { fn: (_, provider, reason) => metrics.machineFailed(provider, reason) },
    },
  };
  const providers = await openProviders(parts, (await readInstallation(store.client, store.clock)).id);
  const providerNames = (): string[] => [...providers.byName.keys()];
  const receiverNames = (): string[] => Object.keys(live.current.notifications);
  const laterWork = new LaterWorkCheck(store, providers);
  await checkAtStart(parts, providers, laterWork);
  const connection = await NativeConnection.connect({
    ...target.connection,
    // On loopback, the SDK's gzip would only cost both sides time.
    ...(target.embedded && { grpcCompression: { codec: 'none' } }),
  });
  const worker = await UntimedWorker.create({
    connection,
    namespace: target.namespace,
    taskQueue: TASK_QUEUE,
    dataConverter: store.client.options.dataConverter,
    sinks,
    workflowBundle: { codePath: join(__dirname, '..', 'workflow-bundle.js') },
    activities: createActivities({
      providers,
      clusters: new ClusterClients(secrets, store.clock),
      secrets,
      credentials,
      snapshotStores: new SnapshotStores(config),
      store,
      laterWork,
      receivers: () => live.current.notifications,
      log: (message, fields) => log.info(fields, message),
      watcherFailoverMs: target.watcherFailoverMs,
    }),
    // A waiting activity costs only a timer, so the slots are practically unlimited. Each provider limits its own calls
    // instead.
    maxConcurrentActivityTaskExecutions: 50_000,
    // The SDK's default number of slots stays free of local activities.
    maxConcurrentWorkflowTaskExecutions: 40 + LOCAL_CALLS_AT_ONCE,
    // Temporal writes a task to its database if no poll is waiting for it.
    maxConcurrentWorkflowTaskPolls: 30,
    // This is enough for the sagas that are active. One that wakes from a long wait has only a short history to replay.
    // It must be more than the workflows that can wake during a local activity: one that is evicted then loses 10 s.
    maxCachedWorkflows: 500,
    // A task that was meant for a killed Temporal worker goes to another after this long.
    stickyQueueScheduleToStartTimeout: '2s',
    // This is longer than a provider call takes by default. It is needed because a shutdown could never finish while
    // Temporal is down.
    shutdownForceTime: '45s',
    ...overrides,
  });
  await store.watchers.ensure(providerNames());
  await store.notifications.ensure(receiverNames()).catch((error: unknown) => {
    // An outbox that cannot be read stops only its own receiver. The supervisor tries again.
    if (!(error instanceof TenureError)) throw error;
    log.warn(error.message);
  });

  const stopping = new AbortController();
  const supervising = superviseWorkflows(store, providerNames, receiverNames, log, stopping.signal);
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
