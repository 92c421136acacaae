// The other scenarios of this folder run in the simulation. These show the same promises on a real Temporal server.
import { gate, until } from '../support/waiting';
import { onOne, servedWithOpenNebula, stuckOnOne } from '../support/with-opennebula';

const world = servedWithOpenNebula();
const it = test.concurrent;
const workflow = (id: string) => world.site.temporal.workflow.getHandle(id);

describe('a machine', () => {
  it("boots once although a reply is lost, and holds its name until its VM is gone, beside a stranger's VM", async () => {
    const { site, one } = world;
    const shutdown = gate();
    const strangers = one.instantiate('other', 0, 'reused', true);
    one.behaviours.set('reused', { stays: { SHUTDOWN: shutdown.opened } });
    one.inject({ vm: 'reused', method: 'one.template.instantiate', losesReply: true, times: 1 });
    const first = await site.delete(await site.running('reused', onOne()));
    const second = await site.create('reused', onOne());
    await site.shows(first, { waitingFor: expect.stringContaining('SHUTDOWN') });
    expect([(await site.read(second)).status.phase, one.boots('reused')]).toEqual(['Pending', 1]);
    shutdown.open();
    await site.deleted(await site.reaches(second, 'Running'));
    expect([one.existing('reused'), one.boots('reused')]).toEqual([[strangers], 2]);
  });

  it('whose create is refused stays Failed and says why, and calls its provider no more', async () => {
    const { site, one } = world;
    const machine = await site.reaches(
      await site.create('refused', onOne({}, { networks: ['dmz'] })),
      'Failed',
    );
    expect(machine.status.failure).toEqual({
      reason: 'ProviderRejected',
      message: expect.stringContaining('dmz'),
    });
    const [calls, lists] = [one.callsAbout('refused').length, one.count('one.vmpool.infoextended')];
    await until(() => one.count('one.vmpool.infoextended') > lists + 3);
    expect([await site.read(machine), one.callsAbout('refused').length]).toEqual([machine, calls]);
  });

  it('a local instance that is killed fails its machine, and its disk goes with the delete', async () => {
    const { site } = world;
    const machine = await site.running('killed', { provider: 'local' });
    process.kill(Number(machine.status.instanceId), 'SIGKILL');
    await site.shows(machine, { phase: 'Failed', failure: { reason: 'InstanceGone' } });
    await site.deleted(machine);
    expect((await site.cli('doctor')).stdout).toMatch(/provider local .* with 0 of/);
  });
});

describe("in Temporal's UI", () => {
  it('Cancel deletes a machine whose create would never end, and leaves nothing', async () => {
    const { site, one } = world;
    const machine = await site.shows(await site.create('cancelled', stuckOnOne()), {
      step: 'waitForAddress',
    });
    await workflow(`create/${machine.metadata.uid}`).cancel();
    const { leftovers } = (await site.reaches(machine, 'Deleted')).status;
    expect([...leftovers, ...one.existing('cancelled'), ...one.disksOf('cancelled')]).toEqual([]);
    await site.expectNoOpenWorkflow(machine);
  });

  it.each([
    ['Terminate', (id: string) => workflow(id).terminate(), 'Failed'],
    ['Reset', (id: string) => world.site.reset(id), 'Running'],
  ])('%s neither destroys a VM nor loses it', async (button, press, phase) => {
    const { site, one } = world;
    const name = button.toLowerCase();
    const machine = await site.running(name, onOne());
    await press(`machine/${name}`);
    await site.shows(machine, { phase, instanceId: machine.status.instanceId });
    expect(one.named(name)).toMatchObject([{ state: 'RUNNING', boots: 1 }]);
    await site.deleted(machine);
    expect(one.existing(name)).toEqual([]);
  });

  it('the Call Stack shows where a workflow waits', async () => {
    await world.site.running('traced', onOne());
    const stacks = await workflow('machine/traced').query<string>('__stack_trace');
    expect(stacks).toContain('workflows/machine/lifecycle');
    expect(stacks).not.toContain('call-stacks');
    expect(JSON.stringify(await workflow('machine/traced').query('__enhanced_stack_trace'))).toContain(
      'workflows/machine/lifecycle',
    );
  });
});
