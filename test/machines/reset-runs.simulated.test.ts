import { Store } from '../../store';
import { describe as describeRun } from '../../store/executions';
import { Fleet } from '../../store/fleet';
import { Process } from '../simulation/kernel/process';
import { eventually, until } from '../support/waiting';
import { onOne, withOpenNebula } from '../support/with-opennebula';

test('a deleted machine that a reset has brought back leaves the cache soon after a reader has ended that run', async () => {
  const { site, close } = await withOpenNebula();
  try {
    await site.startOutsideTemporal();
    const service = await site.start();
    await site.expectNoOpenWorkflow(await site.deleted(await site.running('past', onOne())));
    await service.stop('SIGTERM');
    await site.reset('machine/past', (tasks) => tasks[1]!);
    const { clock } = new Process('a reader');
    const fleet = new Fleet(site.temporal, clock);
    await until(async () => (await fleet.machines()).length > 0);

    await describeRun(site.temporal, 'machine/past', clock);
    expect(await site.workflowStatus('machine/past')).toBe('TERMINATED');
    await eventually(async () => expect(await fleet.machines()).toEqual([]));
  } finally {
    await close();
  }
});

test("the list by which a cluster's delete or a pool finds its machines has one that was just terminated", async () => {
  const { site, close } = await withOpenNebula();
  try {
    await site.startOutsideTemporal();
    const service = await site.start();
    const { metadata } = await site.running('terminated', onOne());
    await service.stop('SIGTERM');
    await site.temporal.workflow.getHandle('machine/terminated').terminate();
    const query = "WorkflowType = 'machine' AND ExecutionStatus = 'Running'";
    await until(async () => (await site.temporal.workflow.count(query)).count === 0);

    const { lists } = new Store(site.temporal, undefined, new Process('a reader').clock);
    expect(await lists.all({ provider: 'one' })).toMatchObject([{ metadata: { uid: metadata.uid } }]);
  } finally {
    await close();
  }
});
