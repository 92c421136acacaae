// This file runs on the real Temporal server and on the simulated one, in every run of the tests. So the two agree on all
// that it asserts.
import { randomUUID } from 'node:crypto';
import { Context } from '@temporalio/activity';
import type { WorkflowHandle, WorkflowStartOptions } from '@temporalio/client';
import { ApplicationFailure } from '@temporalio/common';
import { bundleWorkflowCode, NativeConnection, Worker } from '@temporalio/worker';
import { pino } from 'pino';
import { systemClock } from '../../../io/clock';
import { grpcCodeOf } from '../../../store/grpc';
import { registerSearchAttributes } from '../../../store/namespace';
import { allVisible, visiblePage } from '../../../store/visibility';
import { installRuntime } from '../../../workers/sdk-runtime';
import { SEARCH_ATTRIBUTES } from '../../../workflows/messages/search-attributes';
import { Installation } from '../../support/installation';
import { eventually, gate, until } from '../../support/waiting';
import { add, chainOf, order } from './workflows';

const it = test.concurrent;
let site: Installation;
let stopWorker: () => Promise<void>;

/** What the activity `act` does, by the ID of its workflow. */
const conducts = new Map<string, (context: Context) => unknown>();

beforeAll(async () => {
  await installRuntime(pino({ level: 'silent' }));
  site = await Installation.create();
  const logger = { trace() {}, debug() {}, info() {}, warn() {}, error() {}, log() {} };
  const [{ address }, workflowBundle] = await Promise.all([
    site.startOutsideTemporal(),
    bundleWorkflowCode({ workflowsPath: require.resolve('./workflows'), logger }),
  ]);
  await registerSearchAttributes(site.temporal, systemClock);
  const connection = await NativeConnection.connect({ address });
  const activities = { act: async (id: string) => conducts.get(id)!(Context.current()) };
  const worker = await Worker.create({ connection, taskQueue: 'agreement', workflowBundle, activities });
  const running = worker.run();
  stopWorker = () => (worker.shutdown(), running.then(() => connection.close()));
});
afterAll(() => stopWorker().finally(() => site.close()));

const start = (type: string, options: Partial<WorkflowStartOptions> = {}) =>
  site.temporal.workflow.start(type, { workflowId: randomUUID(), taskQueue: 'agreement', ...options });
const handleOf = (workflowId: string, runId?: string) => site.temporal.workflow.getHandle(workflowId, runId);
const outcomeOf = (call: Promise<unknown>) =>
  call.then(
    () => 'done',
    (error) => chainOf(error)[0],
  );
const statusOf = async (workflow: WorkflowHandle) => (await workflow.describe()).status.name;

async function ended(how: 'end' | 'fail' | 'terminate', options?: Partial<WorkflowStartOptions>) {
  const workflow = await start('obedient', options);
  await (how === 'terminate' ? workflow.terminate() : workflow.signal(order, how));
  await workflow.result().catch(() => {});
  return workflow;
}

async function eventsOf(workflow: WorkflowHandle) {
  const { events } = await workflow.fetchHistory();
  return events!.map((event) =>
    Object.keys(event)
      .find((key) => key.endsWith('EventAttributes'))!
      .replace('EventAttributes', ''),
  );
}

const hasTasks = (workflow: WorkflowHandle, count: number) =>
  until(
    async () => (await eventsOf(workflow)).filter((type) => type === 'workflowTaskCompleted').length >= count,
  );

describe('a start', () => {
  const TAKEN = 'WorkflowExecutionAlreadyStartedError';

  it.each([
    ['ALLOW_DUPLICATE', ['done', 'done', 'done']],
    ['ALLOW_DUPLICATE_FAILED_ONLY', [TAKEN, 'done', 'done']],
    ['REJECT_DUPLICATE', [TAKEN, TAKEN, TAKEN]],
  ] as const)(
    'with %s takes the ID of a completed, a failed and a terminated run as that policy says',
    async (policy, outcomes) => {
      const again = async (how: 'end' | 'fail' | 'terminate') =>
        outcomeOf(
          start('obedient', { workflowId: (await ended(how)).workflowId, workflowIdReusePolicy: policy }),
        );
      expect([await again('end'), await again('fail'), await again('terminate')]).toEqual(outcomes);
    },
  );

  it('is refused by an open run, uses it or terminates it', async () => {
    const { workflowId, firstExecutionRunId: first } = await start('obedient');
    expect(await outcomeOf(start('obedient', { workflowId }))).toBe(TAKEN);
    expect(
      (await start('obedient', { workflowId, workflowIdConflictPolicy: 'USE_EXISTING' })).firstExecutionRunId,
    ).toBe(first);
    await start('obedient', { workflowId, workflowIdConflictPolicy: 'TERMINATE_EXISTING' });
    expect([await statusOf(handleOf(workflowId, first)), await statusOf(handleOf(workflowId))]).toEqual([
      'TERMINATED',
      'RUNNING',
    ]);
  });

  it('is refused with more than 2 MiB of input', async () => {
    const error = await start('obedient', { args: ['x'.repeat(2 * 2 ** 20 + 1)] }).catch((thrown) => thrown);
    expect(grpcCodeOf(error)).toBe(3);
  });
});

describe('a run', () => {
  it('that has closed takes a cancel, and no signal, Update or termination', async () => {
    const workflow = await ended('end');
    const calls = [
      workflow.cancel(),
      workflow.signal(order, 'end'),
      workflow.executeUpdate(add, { args: [1] }),
      workflow.terminate(),
      handleOf('none').describe(),
    ];
    expect(await Promise.all(calls.map(outcomeOf))).toEqual([
      'done',
      ...Array(4).fill('WorkflowNotFoundError'),
    ]);
  });

  it('gives its failure with the details, and says if it was terminated or cancelled', async () => {
    const [failing, cancelled] = [await start('obedient'), await start('obedient')];
    await Promise.all([failing.signal(order, 'fail', { step: 3 }), cancelled.cancel()]);
    const errors = await Promise.all(
      [failing, await ended('terminate'), cancelled].map((each) => each.result().catch((error) => error)),
    );
    expect(errors.map((error) => chainOf(error).join())).toEqual([
      'WorkflowFailedError,ApplicationFailure Told',
      'WorkflowFailedError,TerminatedFailure',
      'WorkflowFailedError,CancelledFailure',
    ]);
    expect(errors[0].cause.details).toEqual([{ step: 3 }]);
  });

  it('drops a field of its memo that is set to null or to an empty list', async () => {
    const workflow = await start('obedient', { memo: { kept: 1, nulled: 2, emptied: [3] } });
    await workflow.signal(order, 'memo', { nulled: null, emptied: [], added: {} });
    await eventually(async () => expect((await workflow.describe()).memo).toEqual({ kept: 1, added: {} }));
  });

  it('continues as new with the memo that it is given, and its result follows', async () => {
    const workflow = await start('obedient', { memo: { first: 1 } });
    const result = workflow.result();
    await workflow.executeUpdate(add, { args: [2] });
    await workflow.signal(order, 'continue', { second: 2 });
    await until(
      async () =>
        (await statusOf(handleOf(workflow.workflowId, workflow.firstExecutionRunId))) === 'CONTINUED_AS_NEW',
    );
    expect([(await workflow.describe()).memo, await workflow.executeUpdate(add, { args: [3] })]).toEqual([
      { second: 2 },
      5,
    ]);
    await workflow.signal(order, 'end', 'last');
    expect(await result).toBe('last');
  });

  it('keeps no trace of an Update that it rejects', async () => {
    const workflow = await start('obedient');
    await workflow.executeUpdate(add, { args: [4] });
    const before = await eventsOf(workflow);
    const error = await workflow.executeUpdate(add, { args: [-1] }).catch((thrown) => thrown);
    expect([chainOf(error), error.cause.details]).toEqual([
      ['WorkflowUpdateFailedError', 'ApplicationFailure Conflict'],
      [4],
    ]);
    expect(await eventsOf(workflow)).toEqual(before);
  });

  it('has the same events for a timer that fires, and for one that it cancels', async () => {
    const task = ['workflowTaskScheduled', 'workflowTaskStarted', 'workflowTaskCompleted'];
    const [fired, told] = [await start('waits', { args: [50] }), await start('waits', { args: [600_000] })];
    await hasTasks(told, 1);
    await told.signal(order, 'end');
    expect([await fired.result(), await told.result()]).toEqual([false, true]);
    const first = ['workflowExecutionStarted', ...task, 'timerStarted'];
    expect(await eventsOf(fired)).toEqual([...first, 'timerFired', ...task, 'workflowExecutionCompleted']);
    expect(await eventsOf(told)).toEqual([
      ...first,
      'workflowExecutionSignaled',
      ...task,
      'timerCanceled',
      'workflowExecutionCompleted',
    ]);
  });

  it('is terminated by a reset, whose run has the memo of that time, and says that it was reset', async () => {
    const workflow = await start('obedient', { memo: { step: 0 } });
    await hasTasks(workflow, 1);
    await workflow.executeUpdate(add, { args: [1] });
    await site.reset(workflow.workflowId);
    const { raw, memo, runId } = await workflow.describe();
    expect([memo, Boolean(raw.workflowExtendedInfo!.lastResetTime)]).toEqual([{ step: 0 }, true]);
    expect(await statusOf(handleOf(workflow.workflowId, workflow.firstExecutionRunId))).toBe('TERMINATED');
    const { events } = await workflow.fetchHistory();
    expect(events![3]!.workflowTaskFailedEventAttributes!.newRunId).toBe(runId);
  });

  it('signals another, or learns that it is not open', async () => {
    const target = await start('obedient');
    const signal = async () => (await start('signals', { args: [target.workflowId] })).result();
    expect([await signal(), await target.result(), await signal()]).toEqual([
      'sent',
      'signals',
      ['ApplicationFailure ExternalWorkflowExecutionNotFound'],
    ]);
  });
});

describe('a child', () => {
  async function family(options = {}) {
    const child = handleOf(randomUUID());
    const parent = await start('parent', { args: [{ workflowId: child.workflowId, ...options }] });
    await until(async () => (await parent.describe()).memo?.hasStarted);
    return { parent, child };
  }

  it('tells its parent of its result after it has continued as new, of its failure and of its termination', async () => {
    const [continued, failed, terminated] = await Promise.all([family(), family(), family()]);
    const { runId } = await continued.child.describe();
    await continued.child.signal(order, 'continue');
    await until(async () => (await continued.child.describe()).runId !== runId);
    await Promise.all([
      continued.child.signal(order, 'end', 7),
      failed.child.signal(order, 'fail'),
      terminated.child.terminate(),
    ]);
    expect(await Promise.all([continued, failed, terminated].map(({ parent }) => parent.result()))).toEqual([
      7,
      ['ChildWorkflowFailure', 'ApplicationFailure Told'],
      ['ChildWorkflowFailure', 'TerminatedFailure'],
    ]);
  });

  it('is terminated with its parent, unless it is abandoned', async () => {
    const [abandoned, own] = [await family({ parentClosePolicy: 'ABANDON' }), await family()];
    await abandoned.parent.terminate();
    await own.parent.terminate();
    await until(async () => (await statusOf(own.child)) === 'TERMINATED');
    expect(await abandoned.child.executeUpdate(add, { args: [1] })).toBe(1);
  });

  it('does not start under an ID that may not be used again', async () => {
    const args = [{ workflowId: (await ended('end')).workflowId, workflowIdReusePolicy: 'REJECT_DUPLICATE' }];
    expect(await (await start('parent', { args })).result()).toEqual([
      'WorkflowExecutionAlreadyStartedError',
    ]);
  });
});

describe('an activity', () => {
  function call(options: object, conduct: (context: Context) => unknown) {
    const workflowId = randomUUID();
    conducts.set(workflowId, conduct);
    return start('calls', { workflowId, args: ['act', options] });
  }
  const failAs = (type: string) => Promise.reject(ApplicationFailure.create({ type }));

  /** It runs until it is told that it is no longer wanted, and then does as `then` says. */
  async function untilCancelled(options: object, then: (error: unknown) => unknown) {
    const [begun, told] = [gate(), gate()];
    const workflow = await call({ heartbeatTimeout: '5s', ...options }, async (context) => {
      const pulse = setInterval(() => context.heartbeat(), 100);
      begun.open();
      const error = await context.cancelled.catch((thrown) => thrown);
      clearInterval(pulse);
      told.open();
      return then(error);
    });
    await begun.opened;
    return { workflow, told: told.opened };
  }

  it('is tried again until it succeeds, has had its attempts, or fails in a way that is final', async () => {
    const retry = { initialInterval: 10, maximumAttempts: 3, nonRetryableErrorTypes: ['Final'] };
    const workflows = await Promise.all([
      call({ retry }, ({ info }) => (info.attempt < 3 ? failAs('Passing') : info.attempt)),
      call({ retry }, ({ info }) => failAs(`Attempt${info.attempt}`)),
      call({ retry }, ({ info }) => failAs(info.attempt === 1 ? 'Final' : 'Again')),
    ]);
    expect(await Promise.all(workflows.map((each) => each.result()))).toEqual([
      3,
      ['ActivityFailure', 'ApplicationFailure Attempt3'],
      ['ActivityFailure', 'ApplicationFailure Final'],
    ]);
  });

  it.each([
    ['heartbeatTimeout', 'HEARTBEAT'],
    ['startToCloseTimeout', 'START_TO_CLOSE'],
  ])('that outlasts its %s fails, and runs on', async (timeout, type) => {
    const end = gate();
    const workflow = await call({ [timeout]: '1s', retry: { maximumAttempts: 1 } }, () => end.opened);
    expect(await workflow.result().finally(end.open)).toEqual(['ActivityFailure', `TimeoutFailure ${type}`]);
  });

  it('is not waited for after TRY_CANCEL, and hears of that through its heartbeat', async () => {
    const { workflow, told } = await untilCancelled({ cancellationType: 'TRY_CANCEL' }, () => 'too late');
    await workflow.signal(order, 'cancel');
    expect(await workflow.result()).toEqual(['ActivityFailure', 'CancelledFailure']);
    await told;
  });

  it.each([
    ['its result', () => 'made', 'made'],
    ['its cancellation', (error: unknown) => Promise.reject(error), ['ActivityFailure', 'CancelledFailure']],
    [
      'its failure, without another attempt',
      () => failAs('Late'),
      ['ActivityFailure', 'ApplicationFailure Late'],
    ],
  ])('is waited for after WAIT_CANCELLATION_COMPLETED, and gives %s', async (_, then, outcome) => {
    const { workflow } = await untilCancelled({ cancellationType: 'WAIT_CANCELLATION_COMPLETED' }, then);
    await workflow.signal(order, 'cancel');
    expect(await workflow.result()).toEqual(outcome);
  });

  it('that is local needs no second workflow task, and fails with its own error', async () => {
    const options = { isLocal: true, retry: { maximumAttempts: 1 } };
    const [good, bad] = await Promise.all([
      call(options, ({ info }) => info.isLocal),
      call(options, () => failAs('Local')),
    ]);
    expect([await good.result(), await bad.result()]).toEqual([true, ['ApplicationFailure Local']]);
    expect((await eventsOf(good)).slice(-2)).toEqual(['markerRecorded', 'workflowExecutionCompleted']);
    expect(await eventsOf(good)).not.toContain('activityTaskScheduled');
  });
});

it('a list has the open runs first, the latest start first, and then the closed ones, the latest end first', async () => {
  const { keys, name } = SEARCH_ATTRIBUTES;
  const workflows: WorkflowHandle[] = [];
  for (const letter of 'abcd') {
    const typedSearchAttributes = [
      { key: keys, value: ['listed', `is-${letter}`] },
      { key: name, value: letter },
    ];
    workflows.push(await start('obedient', { workflowId: `listed/${letter}`, typedSearchAttributes }));
  }
  await workflows[3]!.terminate();
  await workflows[0]!.terminate();
  const letters = (runs: { workflowId: string }[]) =>
    runs.map(({ workflowId }) => workflowId.at(-1)).join('');
  const listed = async (more: string) =>
    letters(await allVisible(site.temporal, `TenureKeys = 'listed' AND ${more}`));
  await eventually(async () => {
    expect(await listed("ExecutionStatus = 'Terminated'")).toBe('ad');
    expect(await listed("WorkflowType = 'obedient'")).toBe('cbad');
  });

  expect({
    byStatus: await listed("ExecutionStatus != 'Running'"),
    byKeyword: await listed("TenureKeys IN ('is-a', 'is-c')"),
    byRange: await listed("TenureName NOT BETWEEN 'b' AND 'c'"),
    byId: await listed("WorkflowId >= 'listed/c'"),
    byEnd: await listed(`CloseTime > '${new Date(0).toISOString()}'`),
  }).toEqual({ byStatus: 'ad', byKeyword: 'ca', byRange: 'ad', byId: 'cd', byEnd: 'cbad' });
  const first = await visiblePage(site.temporal, "TenureKeys = 'listed'", 3);
  const second = await visiblePage(site.temporal, "TenureKeys = 'listed'", 3, first.nextPageToken);
  expect([letters(first.runs), letters(second.runs), second.nextPageToken]).toEqual(['cba', 'd', '']);
});
