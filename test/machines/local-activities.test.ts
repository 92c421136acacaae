import { asyncLocalStorage } from '@temporalio/activity';
import { LOCAL_CALLS_AT_ONCE, withLocalCalls } from '../../activities/runtime/local';
import type { Machine } from '../../client';
import { systemClock } from '../../io/clock';
import { servedByFaultyWorker } from '../support/faulty-worker';
import { gate, until } from '../support/waiting';
import { onOne, stuckOnOne } from '../support/with-opennebula';

describe('with a quick provider', () => {
  // The watcher would clear up after a saga, and hide its faults.
  const world = servedByFaultyWorker({ watchInterval: '1h' });
  const sagaOf = (saga: string, { metadata }: Machine) =>
    world.site.temporal.workflow.getHandle(`${saga}/${metadata.uid}`);
  const ordinaryActivities = async (saga: string, machine: Machine) =>
    (await sagaOf(saga, machine).fetchHistory()).events!.flatMap(
      (event) => event.activityTaskScheduledEventAttributes?.activityType!.name ?? [],
    );

  async function liveOnce(name: string) {
    const machine = await world.site.deleted(await world.site.running(name, onOne()));
    return [
      ...(await ordinaryActivities('create', machine)),
      ...(await ordinaryActivities('delete', machine)),
    ];
  }

  /** The Temporal worker learns from each call how quick the provider is, and a busy computer can make one slow. */
  const untilLocal = () =>
    until(async () => (await liveOnce('quick')).join() === 'createInstance,startInstance');

  test('only the calls that create something are ordinary activities, once each call has been seen to be quick', async () => {
    // The start of the Temporal worker has asked for the account already, so that call may be known to be quick.
    expect(await liveOnce('first')).toEqual(
      expect.arrayContaining(['createInstance', 'startInstance', 'destroyInstance']),
    );
    await untilLocal();
  });

  test('a destroy that turns out slow goes on as an ordinary activity', async () => {
    const { site, one } = world;
    await untilLocal();
    const machine = await site.running('slow-destroy', onOne());
    const destroy = gate();
    one.inject({ vm: 'slow-destroy', method: 'one.vm.action', landsAfter: () => destroy.opened, times: 1 });
    await site.deleted(machine).finally(destroy.open);
    expect(await ordinaryActivities('delete', machine)).toContain('destroyInstance');
    expect(one.existing('slow-destroy')).toEqual([]);
  });

  test('an error counts as that of an ordinary activity does', async () => {
    const { site, one } = world;
    await untilLocal();
    one.inject({ vm: 'erring', action: 'terminate-hard', fails: { http: 502 }, times: 1 });
    const { status } = await site.deleted(await site.running('erring', onOne()));
    expect(status.steps.at(-1)).toMatchObject({ name: 'destroyInstance', retries: 1, outcome: 'done' });
  });

  test('a delete rolls a stuck create back at once, without waiting for its own saga to start', async () => {
    const { site, one } = world;
    await untilLocal();
    const machine = await site.shows(await site.create('stuck', stuckOnOne()), {
      waitingFor: expect.stringContaining('get an address'),
    });
    await site.deleted(machine);
    const { events } = await sagaOf('create', machine).fetchHistory();
    const senders = events!.map(
      (event) => event.workflowExecutionSignaledEventAttributes?.externalWorkflowExecution?.workflowId,
    );
    expect([senders.includes('machine/stuck'), one.existing('stuck')]).toEqual([true, []]);
    expect(await ordinaryActivities('create', machine)).toContain('waitUntilGone');
  });

  test("an instance that is up at the first check needs no list of the provider's instances", async () => {
    const { site, one, tampers } = world;
    let lists: number | undefined;
    tampers.set('early', async ({ name }, run) => {
      if (name !== 'waitForAddress') return run();
      await until(() => one.existing('early')[0]!.state === 'RUNNING');
      lists = one.count('one.vmpool.infoextended');
      return run();
    });
    await site.running('early', onOne());
    expect(one.count('one.vmpool.infoextended')).toBe(lists);
  });

  test('the later checks of a wait share the list, and make no call of their own', async () => {
    const { site, one } = world;
    const machine = await site.shows(await site.create('waiting', stuckOnOne()), {
      waitingFor: expect.stringContaining('get an address'),
    });
    const [lookups, lists] = [one.count('one.vm.info'), one.count('one.vmpool.infoextended')];
    await until(() => one.count('one.vmpool.infoextended') >= lists + 3);
    expect(one.count('one.vm.info')).toBe(lookups);
    await site.deleted(machine);
  });

  test('a rollback after a timeout destroys nothing before its history has the decision', async () => {
    const { site } = world;
    await untilLocal();
    const machine = await site.create('late', stuckOnOne({ timeouts: { create: '5s' } }));
    await site.reaches(machine, 'Failed');
    expect(await ordinaryActivities('create', machine)).toContain('destroyInstance');
  });
});

/** Returns a function that calls the activity as a local activity, on a provider that has been quick. */
function localCallOf(name: string, activity: () => Promise<unknown>) {
  const providers = { byName: new Map([['one', { wasQuickAt: () => true }]]) };
  const wrapped = withLocalCalls(providers as never, { [name]: activity }, systemClock)[name] as (
    ref: object,
  ) => Promise<object>;
  return () => asyncLocalStorage.run({ info: { isLocal: true } } as never, wrapped, { provider: 'one' });
}

test('calls that hang take only so many slots for workflow tasks, and give them back', async () => {
  const answer = gate();
  const call = localCallOf('destroyInstance', () => answer.opened);
  const hanging = Array.from({ length: LOCAL_CALLS_AT_ONCE }, call);
  expect(await call()).toEqual({ deferred: expect.stringContaining('busy') });
  answer.open();
  await Promise.all(hanging);
  await until(async () => 'result' in (await call()));
});
