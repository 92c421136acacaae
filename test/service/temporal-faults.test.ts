// Each use of the SDK's internals has a test here that shows the SDK's fault without it. If one fails on a newer SDK,
// that fault is gone, and so can the file be that the test names.
import { randomUUID } from 'node:crypto';
import type { WorkflowHandle } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import {
  bundleWorkflowCode,
  DefaultLogger,
  NativeConnection,
  Worker,
  type WorkerOptions,
  type WorkflowBundle,
} from '@temporalio/worker';
import { pino } from 'pino';
import { systemClock } from '../../io/clock';
import { Updates } from '../../store/updates';
import { installRuntime } from '../../workers/sdk-runtime';
import { UntimedWorker } from '../../workers/untimed-worker';
import { Installation } from '../support/installation';
import { ask } from '../support/minimal-workflows';
import { until } from '../support/waiting';

const it = test.concurrent;
let site: Installation;
let connection: NativeConnection;
let workflowBundle: WorkflowBundle;

beforeAll(async () => {
  await installRuntime(pino({ level: 'silent' }));
  site = await Installation.create();
  const workflowsPath = require.resolve('../support/minimal-workflows');
  const options = { workflowsPath, workflowInterceptorModules: [workflowsPath] };
  const [{ address }, bundle] = await Promise.all([
    site.startOutsideTemporal(),
    bundleWorkflowCode({ ...options, logger: new DefaultLogger('ERROR') }),
  ]);
  [connection, workflowBundle] = [await NativeConnection.connect({ address }), bundle];
});
afterAll(() => connection.close().finally(() => site.close()));

type Start = (type: string, ...args: unknown[]) => Promise<WorkflowHandle>;

/** Runs the story on a Temporal worker of its own. */
async function served<Result>(
  story: (start: Start) => Promise<Result>,
  options: Partial<WorkerOptions> = {},
  kind: typeof Worker = Worker,
) {
  const taskQueue = randomUUID();
  const worker = await kind.create({ connection, taskQueue, workflowBundle, ...options });
  return worker.runUntil(
    story((type, ...args) =>
      site.temporal.workflow.start(type, { workflowId: randomUUID(), taskQueue, args }),
    ),
  );
}

const untilTasksDone = (workflow: WorkflowHandle, count: number) =>
  until(async () => {
    const { events } = await workflow.fetchHistory();
    return events!.filter((event) => event.workflowTaskCompletedEventAttributes).length >= count;
  });

describe('workers/untimed-worker.ts', () => {
  async function isCancellableAfterAStall(start: Start) {
    await (await start('stall', 6_000)).result();
    return (await start('isCancellable')).result();
  }

  it("without it, a workflow inherits the cancellation scope of one that the SDK's 5 s limit has cut off", async () => {
    expect(await served(isCancellableAfterAStall)).toBe(false);
  });

  it('with it, a workflow keeps its own scope', async () => {
    expect(await served(isCancellableAfterAStall, {}, UntimedWorker)).toBe(true);
  });
});

describe('workflows/interceptors/silent-tasks.ts', () => {
  it('without it, an Update overtakes the events of earlier tasks that had no command, unless the workflow is cached', async () => {
    async function knowsOfItsCancel(start: Start) {
      const workflow = await start('knowsOfItsCancel');
      await untilTasksDone(workflow, 1);
      await workflow.signal('wake');
      await untilTasksDone(workflow, 2);
      await workflow.cancel();
      await untilTasksDone(workflow, 3);
      return workflow.executeUpdate(ask, { args: [''] });
    }
    const [cached, replayed] = await Promise.all([
      served(knowsOfItsCancel),
      served(knowsOfItsCancel, { maxCachedWorkflows: 0 }),
    ]);
    expect({ cached, replayed }).toEqual({ cached: true, replayed: false });
  });
});

describe('workflows/interceptors/resets.ts', () => {
  it('without it, no interceptor learns of a reset, because the SDK keeps the new random seed to itself', async () => {
    const answer = await served(async (start) => {
      const workflow = await start('tellsItsJobs');
      await untilTasksDone(workflow, 1);
      await workflow.signal('wake');
      await untilTasksDone(workflow, 2);
      await site.reset(workflow.workflowId, (tasks) => tasks[1]!);
      return workflow.executeUpdate(ask, { args: [''] });
    });
    expect(answer).toContain('initializeWorkflow');
    expect(answer).not.toContain('updateRandomSeed');
  });
});

it('an Update is answered although an event arrives during the task that takes it and continues as new', async () => {
  let workflow: WorkflowHandle;
  let signalled: Promise<void> | undefined;
  const signalDuringThatTask = {
    async encode(payloads: Payload[]) {
      if (payloads.some(({ data }) => Buffer.from(data ?? []).includes('answered'))) {
        await (signalled ??= workflow.signal('meanwhile'));
      }
      return payloads;
    },
    decode: async (payloads: Payload[]) => payloads,
  };
  const answer = await served(
    async (start) => {
      workflow = await start('continuesAfterAnUpdate');
      await untilTasksDone(workflow, 1);
      return new Updates(site.temporal, systemClock).sendOnce(await workflow.describe(), ask, 'Asked');
    },
    { dataConverter: { payloadCodecs: [signalDuringThatTask] } },
  );
  expect(signalled).toBeDefined();
  expect(answer).toEqual({ result: 'Asked, answered' });
});
