import { join } from 'node:path';
import { TASK_QUEUE } from '../../workflows/messages';
import { startFaultyWorker } from '../support/faulty-worker';
import { stuckOnOne, withOpenNebula } from '../support/with-opennebula';

test('the Cancel button still deletes, on a worker that stood still in the middle of another workflow', async () => {
  const { site, one, close } = await withOpenNebula();
  await site.startOutsideTemporal();
  await site.start('api');
  const worker = await startFaultyWorker(site, {
    workflowBundle: undefined,
    workflowsPath: join(__dirname, '../support/stalling-workflows.ts'),
    maxCachedWorkflows: 10,
  });
  try {
    // Longer than the 5 s after which the SDK would cut it off.
    const args = [Date.now() + 7_000];
    await site.temporal.workflow.execute('stall', { workflowId: 'stall', taskQueue: TASK_QUEUE, args });

    const machine = await site.create('later', stuckOnOne());
    await site.shows(machine, { waitingFor: expect.stringContaining('get an address') });
    await site.temporal.workflow.getHandle(`create/${machine.metadata.uid}`).cancel();
    await site.reaches(machine, 'Deleted');
    expect(one.existing('later')).toEqual([]);
  } finally {
    await worker.stop();
    await close();
  }
});
