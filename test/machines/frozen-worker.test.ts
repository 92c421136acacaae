import { join } from 'node:path';
import { TASK_QUEUE } from '../../workflows/messages/names';
import { servedByFaultyWorker } from '../support/faulty-worker';
import { stuckOnOne } from '../support/with-opennebula';

describe.each([
  ["Tenure's own thread", false],
  ["the SDK's thread, which the log level debug uses", true],
])('in %s', (_, showStackTraceSources) => {
  const world = servedByFaultyWorker(
    {},
    {
      showStackTraceSources,
      workflowBundle: undefined,
      workflowsPath: join(__dirname, '../support/stalling-workflows.ts'),
    },
  );

  test('the Cancel button still deletes, on a worker that stood still in the middle of another workflow', async () => {
    const { site, one } = world;
    // Longer than the 5 s after which the SDK would cut it off.
    await site.temporal.workflow.execute('stall', {
      workflowId: 'stall',
      taskQueue: TASK_QUEUE,
      args: [6_000],
    });

    const machine = await site.create('later', stuckOnOne());
    await site.shows(machine, { waitingFor: expect.stringContaining('get an address') });
    await site.temporal.workflow.getHandle(`create/${machine.metadata.uid}`).cancel();
    await site.reaches(machine, 'Deleted');
    expect(one.existing('later')).toEqual([]);
  });
});
