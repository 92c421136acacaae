import { join } from 'node:path';
import { pino } from 'pino';
import { installRuntime } from '../../workers/sdk-runtime';
import { UntimedWorker } from '../../workers/untimed-worker';
import * as workflows from '../../workflows';
import { recordedHistories } from '../support/histories';
import { ROOT } from '../support/installation';

const recorded = recordedHistories();
const options = { workflowBundle: { codePath: join(ROOT, 'dist/workflow-bundle.js') } };

beforeAll(() => installRuntime(pino({ level: 'silent' })));

test.each(Object.keys(workflows))('the workflow %s has recorded histories, open and closed', (type) => {
  const ends = recorded
    .filter(({ file }) => file.startsWith(`${type}-`))
    .map(({ file }) => file.split('-')[1]);
  // An audit event's and a claim's workflow end in their first task, and the history of a cluster's keys is deleted
  // when it ends. The installation's and the keyring's never end by themselves, and a notifier only after an hour.
  const only = {
    adoptionClaim: ['completed'],
    auditEvent: ['completed'],
    notificationBatch: ['completed'],
    notifier: ['running'],
    quotaLedger: ['completed'],
    signOut: ['completed'],
    keys: ['running'],
    keyring: ['running'],
    installation: ['running'],
  }[type];
  expect(ends).toEqual(expect.arrayContaining(only ?? ['running', 'completed']));
});

test.each(['deleteMachine-running-27bbdfa', 'pool-running-27bbdfa', 'machine-continued_as_new'])(
  'a history of the kind %s is among them',
  (kind) => expect(recorded.filter(({ file }) => file.startsWith(kind))).not.toEqual([]),
);

test("every recorded history replays on today's code", async () => {
  const errors: (string | undefined)[] = [];
  for await (const { error } of UntimedWorker.runReplayHistories(options, recorded)) {
    errors.push(error?.message);
  }
  expect(errors).toHaveLength(recorded.length);
  expect(recorded.flatMap(({ file }, index) => (errors[index] ? [`${file}: ${errors[index]}`] : []))).toEqual(
    [],
  );
});

test('a history in which a workflow has done something else does not replay', async () => {
  const { workflowId, history } = recorded.find(({ file }) => file.startsWith('createMachine-completed'))!;
  const changed = JSON.parse(JSON.stringify(history).replace(/(?<="activityType":\{"name":")\w+/g, 'other'));
  await expect(UntimedWorker.runReplayHistory(options, changed, workflowId)).rejects.toThrow(
    /nondeterminism/i,
  );
});
