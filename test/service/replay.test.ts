import { join } from 'node:path';
import { Worker } from '@temporalio/worker';
import { pino } from 'pino';
import { installRuntime } from '../../workers/sdk-runtime';
import * as workflows from '../../workflows';
import { recordedHistories } from '../support/histories';
import { ROOT } from '../support/installation';

const recorded = recordedHistories();

test('every type of workflow has a recorded history', () => {
  expect([...new Set(recorded.map(({ file }) => file.split('-')[0]))].sort()).toEqual(
    Object.keys(workflows).sort(),
  );
});

test("every recorded history replays on today's code", async () => {
  await installRuntime(pino({ level: 'silent' }));
  const options = { workflowBundle: { codePath: join(ROOT, 'dist/workflow-bundle.js') } };
  const errors: (string | undefined)[] = [];
  for await (const { error } of Worker.runReplayHistories(options, recorded)) errors.push(error?.message);
  expect(errors).toHaveLength(recorded.length);
  expect(recorded.flatMap(({ file }, index) => (errors[index] ? [`${file}: ${errors[index]}`] : []))).toEqual(
    [],
  );
});
