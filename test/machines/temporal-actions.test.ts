import type { Machine } from '../../client';
import { long } from '../support/needs';
import { TestPool } from '../support/pools';
import { eventually, gate, until } from '../support/waiting';
import { onOne, servedWithOpenNebula, stuckOnOne } from '../support/with-opennebula';

const world = servedWithOpenNebula();
const it = test.concurrent;

const workflow = (kind: string, { metadata }: Machine) =>
  world.site.temporal.workflow.getHandle(`${kind}/${kind === 'machine' ? metadata.name : metadata.uid}`);

async function stuck(name: string) {
  return world.site.shows(await world.site.create(name, stuckOnOne()), {
    waitingFor: expect.stringContaining('get an address'),
  });
}

describe('cancel means delete', () => {
  it.each([
    ['signal', 'create'],
    ['signal', 'machine'],
    ['button', 'create'],
    ['button', 'machine'],
  ])('the %s on %s/… deletes a machine in mid-create', async (how, kind) => {
    const machine = await stuck(`${how}-${kind}`);
    await (how === 'signal' ? workflow(kind, machine).signal('cancel') : workflow(kind, machine).cancel());
    await world.site.reaches(machine, 'Deleted');
    expect(world.one.existing(`${how}-${kind}`)).toEqual([]);
    await world.site.expectNoOpenWorkflow(machine);
  });

  it("the button works again for the name's next machine", async () => {
    const { site, one } = world;
    const shutdown = gate();
    one.behaviours.set('again', { stays: { SHUTDOWN: shutdown.opened } });
    const first = await site.running('again', onOne());
    await workflow('machine', first).cancel();
    await site.reaches(first, 'Deleting');
    const second = await site.create('again', onOne());
    shutdown.open();
    await site.reaches(second, 'Running');
    await workflow('machine', second).cancel();
    await site.reaches(second, 'Deleted');
    expect(one.existing('again')).toEqual([]);
  });

  it("the button works for a successor that waits for the holder's slow teardown", async () => {
    const { site, one } = world;
    const shutdown = gate();
    one.behaviours.set('twice', { stays: { SHUTDOWN: shutdown.opened } });
    const holder = await site.running('twice', onOne());
    await workflow('machine', holder).cancel();
    await site.shows(holder, { waitingFor: expect.stringContaining('SHUTDOWN') });
    const spent = (await workflow('machine', holder).describe()).runId;
    const successor = await site.create('twice', onOne());
    await until(async () => (await workflow('machine', holder).describe()).runId !== spent, 20_000);
    await workflow('machine', successor).cancel();
    await site.reaches(successor, 'Deleted');
    shutdown.open();
    expect((await site.reaches(holder, 'Deleted')).status.leftovers).toEqual([]);
    expect([one.boots('twice'), one.existing('twice')]).toEqual([1, []]);
  });

  it('the button on delete/… does not stop the delete', async () => {
    const { site, one } = world;
    const shutdown = gate();
    one.behaviours.set('unstoppable', { stays: { SHUTDOWN: shutdown.opened } });
    const machine = await site.delete(await site.running('unstoppable', onOne()));
    await eventually(() => workflow('delete', machine).cancel());
    shutdown.open();
    expect((await site.reaches(machine, 'Deleted')).status.leftovers).toEqual([]);
  });
});

describe('terminate neither destroys a VM nor loses one', () => {
  async function expectInterrupted(machine: Machine) {
    const { site, one } = world;
    const { name } = machine.metadata;
    await site.shows(machine, {
      phase: 'Failed',
      failure: { reason: 'Interrupted' },
      instanceId: String(one.named(name)[0]!.id),
    });
    await expect(site.create(name, onOne())).rejects.toMatchObject({ status: 409 });
    expect(one.existing(name)).toHaveLength(1);
  }

  async function expectDeletable(machine: Machine) {
    await world.site.deleted(machine);
    expect(world.one.existing(machine.metadata.name)).toEqual([]);
    await world.site.expectNoOpenWorkflow(machine);
  }

  it.each(['create', 'machine'])('on %s/… in mid-create', async (kind) => {
    const machine = await stuck(`creating-${kind}`);
    await workflow(kind, machine).terminate();
    await expectInterrupted(machine);
    await expectDeletable(machine);
  });

  it("on create/… during the provider's call, which holds the name until that call has landed", async () => {
    const { site, one } = world;
    const landing = gate();
    one.inject({
      vm: 'landing',
      method: 'one.template.instantiate',
      times: 1,
      landsAfter: () => landing.opened,
    });
    const machine = await site.create('landing', onOne());
    await until(() => one.callsAbout('landing').length > 0);
    await workflow('create', machine).terminate();
    await site.reaches(machine, 'Failed');
    await site.shows(await site.delete(machine), { waitingFor: expect.stringContaining('during the call') });
    landing.open();
    await site.reaches(machine, 'Deleted');
    expect(one.named('landing')).toMatchObject([{ state: 'DONE', boots: 0 }]);
  });

  it.each(['delete', 'machine'])('on %s/… in mid-delete', async (kind) => {
    const { site, one } = world;
    const shutdown = gate();
    one.behaviours.set(`deleting-${kind}`, { stays: { SHUTDOWN: shutdown.opened } });
    const machine = await site.delete(await site.running(`deleting-${kind}`, onOne()));
    await site.shows(machine, { waitingFor: expect.stringContaining('SHUTDOWN') });
    await workflow(kind, machine).terminate();
    await expectInterrupted(machine);
    shutdown.open();
    await expectDeletable(machine);
  });

  it('on delete/… while the create is being undone, which stops that too', async () => {
    const { site, one } = world;
    const shutdown = gate();
    one.behaviours.set('undoing', { stays: { SHUTDOWN: shutdown.opened } });
    const machine = await site.delete(await stuck('undoing'));
    await site.shows(machine, { waitingFor: expect.stringContaining('SHUTDOWN') });
    await workflow('delete', machine).terminate();
    await expectInterrupted(machine);
    expect(await site.workflowStatus(`create/${machine.metadata.uid}`)).toBe('TERMINATED');
    await site.delete(machine);
    shutdown.open();
    await expectDeletable(machine);
  });

  it('on a Running machine, whose first request after that is a create or a delete', async () => {
    const { site } = world;
    const machine = await site.running('running', onOne());
    await workflow('machine', machine).terminate();
    await expect(site.create('running', onOne())).rejects.toMatchObject({ status: 409 });
    await workflow('machine', machine).terminate();
    await expectDeletable(machine);
  });

  it('on a machine that nobody asks for, which comes back before its history can expire', async () => {
    const { site } = world;
    const machine = await site.running('forgotten', onOne());
    await workflow('machine', machine).terminate();
    await until(async () => (await site.workflowStatus('machine/forgotten')) === 'RUNNING');
    await expectInterrupted(machine);
  });

  it("on a name with a successor, which goes on waiting for the holder's teardown", async () => {
    const { site, one } = world;
    const shutdown = gate();
    one.behaviours.set('heir', { stays: { SHUTDOWN: shutdown.opened } });
    const holder = await site.delete(await site.running('heir', onOne()));
    const heir = await site.create('heir', onOne());
    await workflow('machine', holder).terminate();
    await expectInterrupted(holder);
    expect((await site.read(heir)).status.phase).toBe('Pending');
    shutdown.open();
    await site.delete(holder);
    await site.reaches(heir, 'Running');
    expect(one.collisions).not.toContain('heir');
  });

  it('on a watcher, which is started again', async () => {
    await world.site.temporal.workflow.getHandle('watch/local').terminate();
    await eventually(async () => expect(await world.site.workflowStatus('watch/local')).toBe('RUNNING'));
  });
});

describe('a reset destroys nothing and boots nothing', () => {
  const first = (tasks: number[]) => tasks[0]!;
  const last = (tasks: number[]) => tasks.at(-1)!;
  /** Waits until the run that the reset has made is over. */
  const reset = async (id: string, pick = first) => {
    await world.site.reset(id, pick);
    await until(async () => {
      const runs = world.site.temporal.workflow.list({
        query: `WorkflowId = '${id}' AND ExecutionStatus = 'Failed'`,
      });
      return !(await runs[Symbol.asyncIterator]().next()).done;
    }, 30_000);
  };

  it.each([
    ['machine', 'first', first],
    ['machine', 'last', last],
    ['create', 'first', first],
    ['create', 'last', last],
  ])('of %s/… to its %s task, when the machine is Running', async (kind, which, pick) => {
    const { site, one } = world;
    const name = `reset-${kind}-${which}`;
    const machine = await site.running(name, onOne());
    await reset(workflow(kind, machine).workflowId, pick);
    await site.shows(machine, { phase: 'Running', instanceId: machine.status.instanceId });
    expect(one.named(name)).toMatchObject([{ state: 'RUNNING', boots: 1 }]);
    await site.deleted(machine);
    expect(one.existing(name)).toEqual([]);
  });

  it('of machine/…, which no read believes, not even if it is reset again or terminated at once', async () => {
    const { site, one } = world;
    const machine = await site.running('reset-hasty', onOne());
    const phases = [];
    for (const next of [
      () => {},
      () => site.reset('machine/reset-hasty'),
      () => workflow('machine', machine).terminate(),
    ]) {
      await eventually(() => site.reset('machine/reset-hasty', last));
      await Promise.resolve(next()).catch(() => {});
      phases.push((await site.read(machine)).status.phase);
    }
    expect(one.named('reset-hasty')).toMatchObject([{ state: 'RUNNING', boots: 1 }]);
    expect(phases.slice(0, 2)).toEqual(['Running', 'Running']);
    expect(['Running', 'Failed']).toContain(phases[2]);
  });

  it('of create/… in mid-create, which fails the machine and keeps its VM', async () => {
    const { site, one } = world;
    const machine = await stuck('reset-creating');
    await reset(`create/${machine.metadata.uid}`);
    await site.shows(machine, { failure: { reason: 'Interrupted' } });
    expect(one.named('reset-creating')).toMatchObject([{ state: 'RUNNING', boots: 1 }]);
    await site.deleted(machine);
    expect(one.existing('reset-creating')).toEqual([]);
  });

  it("of a Deleted machine's workflows, whose name has a new holder", async () => {
    const { site, one } = world;
    const former = await site.deleted(await site.running('reset-late', onOne()));
    await site.expectNoOpenWorkflow(former);
    await reset('machine/reset-late');
    const holder = await site.running('reset-late', onOne());
    for (const kind of ['create', 'delete']) await reset(`${kind}/${former.metadata.uid}`);
    expect([(await site.read(former)).status.phase, (await site.read(holder)).status.phase]).toEqual([
      'Deleted',
      'Running',
    ]);
    expect(one.named('reset-late').map(({ state }) => state)).toEqual(['DONE', 'RUNNING']);
  });

  it('of a pool that has been scaled since', async () => {
    const { site } = world;
    const pool = new TestPool(world, 'rewound');
    await pool.settle({ replicas: 1, template: onOne() });
    await site.tenure.pools.scale('rewound', 2);
    await pool.shows({ ready: 2 });
    await reset('pool/rewound');
    await pool.shows({ desired: 2, ready: 2, settled: true });
    expect(pool.everyVm.map(({ state }) => state)).toEqual(['RUNNING', 'RUNNING']);
  });
});

test('a delete says so when the workflow task of its create keeps failing, and abandon ends it', async () => {
  const { site, one } = world;
  const machine = await stuck('broken-task');
  // No worker can decode this signal, so the task that has it fails each time.
  await site.temporal.workflowService.signalWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId: `create/${machine.metadata.uid}` },
    signalName: 'cancel',
    input: { payloads: [{ metadata: { encoding: Buffer.from('json/plain') }, data: Buffer.from('{') }] },
  });
  await site.shows(await site.delete(machine), { waitingFor: expect.stringContaining('with abandon') });
  expect((await site.deleted(machine, { abandon: true })).status.leftovers).toEqual([]);
  expect(one.existing('broken-task')).toEqual([]);
});

describe('histories stay small', () => {
  const length = async (kind: string, machine: Machine) =>
    (await workflow(kind, machine).describe()).historyLength;

  it('a stuck create, a Running machine and a repeated delete add nothing to them', async () => {
    const { site, one } = world;
    one.behaviours.set('quiet-deleting', { stays: { SHUTDOWN: gate().opened } });
    const [running, deleting] = await Promise.all(
      ['quiet', 'quiet-deleting'].map((name) => site.running(name, onOne())),
    );
    await site.shows(await site.delete(deleting!), { waitingFor: expect.stringContaining('SHUTDOWN') });
    const waiting = await stuck('quiet-stuck');

    const before = [await length('machine', running!), await length('machine', deleting!)];
    const createBefore = await length('create', waiting);
    const lists = one.count('one.vmpool.infoextended');
    for (let repeat = 0; repeat < 20; repeat++) await site.delete(deleting!);
    await until(() => one.count('one.vmpool.infoextended') > lists + 8);
    expect([await length('machine', running!), await length('machine', deleting!)]).toEqual(before);
    // A wait is renewed once, when it settles in.
    expect(await length('create', waiting)).toBeLessThanOrEqual(createBefore + 6);
  });

  long(test)(
    "a machine's workflow continues as new, with its record, before its history grows large",
    async () => {
      const { site } = world;
      const machine = await site.running('long-lived', onOne({ userData: 'x'.repeat(60_000) }));
      const firstRun = (await workflow('machine', machine).describe()).runId;
      await until(async () => {
        const observation = {
          uid: machine.metadata.uid,
          instanceState: 'running',
          addresses: machine.status.addresses,
          // The user data is not written again, so it takes this to fill the history.
          padding: 'x'.repeat(200_000),
        };
        await workflow('machine', machine).signal('observed', observation);
        await site
          .delete({ ...machine, metadata: { ...machine.metadata, uid: crypto.randomUUID() } })
          .catch(() => {});
        return (await workflow('machine', machine).describe()).runId !== firstRun;
      }, 100_000);
      expect(await site.read(machine)).toEqual(machine);
      await site.deleted(machine);
    },
  );
});
