import { asyncLocalStorage } from '@temporalio/activity';
import { addressActivities } from '../../activities/addresses';
import { adoptionActivities } from '../../activities/adoption';
import { watcherActivities } from '../../activities/watcher';
import { systemClock } from '../../io/clock';
import {
  type AddressRequest,
  answerTo,
  applyAddressRequest,
  changesNothing,
  noAddresses,
} from '../../model/addresses/leases';
import type { ProviderReport } from '../../model/stored/providers';
import type { Instance } from '../../providers';
import { ConfiguredProvider } from '../../providers/runtime/configured-provider';
import { TestClock } from '../support/clock';

const inActivity = <Result>(run: () => Result) =>
  asyncLocalStorage.run(
    {
      cancellationSignal: new AbortController().signal,
      cancelled: new Promise(() => {}),
      sleep: async () => {},
    } as never,
    run,
  );

const stopped = (uid: string, staticAddress?: string | null): Instance => ({
  id: `vm-${uid}`,
  uid,
  name: uid,
  state: 'stopped',
  detail: 'off',
  addresses: [],
  staticAddress,
});

/** Machines ask on the provider `near`, which is empty. `far` has the instances. Each call is made by a new process. */
function installation(instances: Instance[]) {
  const far = {
    instances,
    isDead: false,
    readsBack: undefined as string | undefined,
    report: undefined as ProviderReport | undefined,
  };
  const clock = new TestClock();
  async function untilSettled<Result>(work: Promise<Result>) {
    let isSettled = false;
    void Promise.allSettled([work]).then(() => (isSettled = true));
    while (!isSettled) await clock.advance(100);
    return work;
  }
  const phases = new Map<string, string>();
  const machines: object[] = [];
  const state = noAddresses();
  const send = async (request: AddressRequest) => {
    if (!changesNothing(state, request)) applyAddressRequest(state, request, new Date());
    return answerTo(state, request);
  };
  const spec = { ranges: ['10.0.0.12-10.0.0.13'], prefix: 24 };
  void send({ action: 'put', pool: 'p', metadata: { name: 'p', uid: 'p' } as never, spec, by: 'test' });

  function providerOf(name: string) {
    const list = async () => {
      if (name === 'far' && far.isDead) throw new Error('No route to host.');
      return name === 'far' ? far.instances : [];
    };
    const discover = async (id?: string) =>
      (await list()).map((each) => ({
        ...each,
        ...(id && { staticAddress: far.readsBack }),
        owner: each.uid ? { uid: each.uid, isOurs: true } : undefined,
      }));
    const definition = { name, type: { staticAddresses: true }, hosts: [], watchIntervalMs: 0 };
    return new ConfiguredProvider(
      definition as never,
      { list, discover, accountId: async () => name } as never,
      new Map(),
      clock,
    );
  }
  function services() {
    const byName = new Map(['near', 'far'].map((name) => [name, providerOf(name)]));
    const store = {
      clock,
      addresses: { poll: { next: async () => state }, send },
      clusters: { listSoon: async () => [] },
      pools: { list: async () => [] },
      fleet: { view: async () => ({ partly: () => ({ readable: machines, unreadable: [] }) }) },
      pause: { current: async () => undefined },
      machines: {
        readByUid: async (uid: string) =>
          phases.has(uid) ? { spec: {}, status: { phase: phases.get(uid) } } : undefined,
      },
      watchers: { report: async () => far.report, withProgress: async (orphans: unknown) => orphans },
    };
    const laterWork = { catchUp: async () => {} };
    return { store, laterWork, providers: { byName, get: (name: string) => byName.get(name) } } as never;
  }
  const ref = (uid: string) => ({ name: uid, uid, provider: 'near', clean: false });

  return {
    far,
    phases,
    machines,
    services,
    async watch() {
      far.report = (await untilSettled(
        inActivity(() => watcherActivities(services()).watchProvider('far', far.report)),
      ))!;
    },
    /** Returns the address, or why the machine waits. */
    async lease(uid: string, activities = addressActivities(services())) {
      const poll = { known: '', quietMs: 0, limitMs: 0 };
      const result = await untilSettled(inActivity(() => activities.leaseAddress(ref(uid), 'p', poll)));
      return result.kind === 'done' ? result.result.address : result.waitingFor;
    },
    claim: async (uid: string, address: string) =>
      (await untilSettled(addressActivities(services()).claimAddress({ ...ref(uid), addresses: [address] })))
        ?.leased.address,
  };
}

test('the static address of an orphan that is switched off is passed over', async () => {
  expect(await installation([stopped('lost', '10.0.0.12')]).lease('new')).toBe('10.0.0.13');
});

test("a lease waits while an orphan's address is unknown, and passes over one that can be read back", async () => {
  const { far, lease } = installation([stopped('old')]);
  expect(await lease('new')).toContain('tenure delete orphan far/vm-old');
  far.readsBack = '10.0.0.12';
  expect(await lease('new')).toBe('10.0.0.13');
});

test("no lease waits for a machine's instance, an untagged one, a leftover disk, or an orphan that got no static address", async () => {
  const { phases, lease } = installation([
    stopped('owned'),
    stopped(''),
    stopped('dhcp', null),
    { ...stopped('disk'), state: 'leftoverDisk' },
  ]);
  phases.set('owned', 'Running');
  expect(await lease('new')).toBe('10.0.0.12');
});

test.each([
  ['has lost its tags', ''],
  ['has got its tags back after its machine was deleted', 'deleted'],
])('the address that only a lookup shows is passed over for an instance that %s', async (_, uid) => {
  const { far, phases, lease } = installation([stopped(uid)]);
  phases.set('deleted', 'Deleted');
  far.readsBack = '10.0.0.12';
  expect(await lease('new')).toBe('10.0.0.13');
});

test('the address that only a lookup shows is passed over while a machine adopts its instance', async () => {
  const { far, phases, machines, lease } = installation([stopped('adopted')]);
  phases.set('adopted', 'Provisioning');
  machines.push({ metadata: { uid: 'adopted' }, spec: { adopt: 'vm' }, status: { phase: 'Provisioning' } });
  far.readsBack = '10.0.0.12';
  expect(await lease('new')).toBe('10.0.0.13');
});

test('another provider that is back counts by its new answer, and not by the one from before its outage', async () => {
  const { far, watch, services, lease } = installation([]);
  const activities = addressActivities(services());
  await watch();
  far.isDead = true;
  expect(await lease('first', activities)).toBe('10.0.0.12');
  Object.assign(far, { isDead: false, instances: [stopped('lost', '10.0.0.13')] });
  expect(await lease('second', activities)).toContain('in use without a lease: 10.0.0.13');
});

describe('after a restart, while another provider is dead,', () => {
  test("its watcher's report stands in for it", async () => {
    const { far, watch, lease } = installation([stopped('lost', '10.0.0.12')]);
    await watch();
    far.isDead = true;
    await watch();
    expect(far.report!.state).toBe('Unreachable');
    expect(await lease('new')).toBe('10.0.0.13');
  });

  test('a lease waits if it has never answered, or had an orphan whose address was unknown', async () => {
    const { far, watch, lease } = installation([stopped('old')]);
    far.isDead = true;
    await watch();
    expect(await lease('new')).toContain('which addresses the instances of provider far have');
    far.isDead = false;
    await watch();
    far.isDead = true;
    expect(await lease('new')).toContain('far/vm-old');
  });
});

test('an adoption takes the lease of a deleted machine, and never that of one whose instance is still to come', async () => {
  const { phases, lease, claim } = installation([]);
  phases.set('young', 'Provisioning');
  const address = await lease('young');
  expect(await claim('adopted', address)).toBeUndefined();
  phases.set('young', 'Deleted');
  expect(await claim('adopted', address)).toBe('10.0.0.12');
});

test('the adoption of an orphan whose guest reports nothing finds the address for its lease', async () => {
  const instance = { ...stopped('lost'), state: 'running' };
  const driver = {
    discover: async () => [{ ...instance, staticAddress: '10.0.0.12', owner: { uid: 'lost', isOurs: true } }],
    get: async () => instance,
    adopt: async () => {},
  };
  const { adoptInstance } = adoptionActivities({
    providers: { get: () => ({ driver, accountOf: async () => 'lab', definition: { hosts: [] } }) },
    store: {
      clock: systemClock,
      adoptions: { take: async () => undefined },
      fleet: { has: async () => true },
    },
  } as never);
  const ref = { name: 'lost', uid: 'lost', provider: 'far', clean: false };
  expect(await adoptInstance(ref, instance.id)).toMatchObject({ addresses: ['10.0.0.12'] });
});
