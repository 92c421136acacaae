// A lease on one provider passes over the addresses that Tenure has seen on another, while that one shows nothing.
import { kernel, MINUTE } from '../simulation/kernel';
import { inClusterLab, manifest, PATIENCE } from '../simulation/scenarios/cluster-lab';
import type { Cloud } from '../simulation/world/platforms/cloud';
import { until } from '../support/waiting';

const lab = inClusterLab('kubeadm', { withEdge: true });
const address = (number: number) => lab().cloud.network.staticAddress(number);

beforeEach(async () => {
  for (const { traits } of [lab().cloud, lab().edge!]) {
    Object.assign(traits, {
      readLagMs: 0,
      leftoverDisks: 0,
      showsGoneMs: 0,
      lacksGuestAgent: false,
      hidesStaticAddresses: false,
    });
  }
  await lab().tenure.addressPools.put(manifest('AddressPool', 'lan', lab().cloud.network.addressPool(1, 9)));
});

const create = (name: string) =>
  lab().tenure.machines.create(manifest('Machine', name, { provider: 'cloud', addressPool: 'lan' }));
const addressesOf = async (name: string) =>
  (await lab().shows(await create(name), { phase: 'Running' })).status.addresses;

async function withStranger(cloud: Cloud, number: number, isOrphan: boolean) {
  const tags = { installation: lab().world.installation!, uid: kernel.random.uuid(), name: 'stranger' };
  cloud.makeForeignHost({ name: tags.name, address: address(number), tags: isOrphan ? tags : undefined });
  await kernel.sleep(1.5 * MINUTE);
}

test("an orphan's address is passed over while its provider's credentials open another account", async () => {
  await withStranger(lab().edge!, 1, true);
  lab().edge!.opensOtherAccount = true;
  await until(async () => (await lab().tenure.orphans.list()).length === 0, PATIENCE.timeoutMs);
  await lab().restart();
  expect(await addressesOf('new')).toEqual([address(2)]);
});

test("a machine leases nothing while its own provider's credentials open another account", async () => {
  const { cloud, worker } = lab();
  cloud.makeForeignHost({ name: 'stranger', address: address(1) });
  worker.tampers.set('new', async (_, run, call) => {
    if (call?.activityType !== 'leaseAddress') return run();
    worker.tampers.delete('new');
    cloud.opensOtherAccount = true;
    return run().finally(() => (cloud.opensOtherAccount = false));
  });
  expect(await addressesOf('new')).toEqual([address(2)]);
  expect(worker.tampers.has('new')).toBe(false);
});

test('an instance that has come since the last lease is passed over during an outage, also after a restart', async () => {
  expect(await addressesOf('first')).toEqual([address(1)]);
  await withStranger(lab().edge!, 2, false);
  lab().edge!.link.set('refusing');
  await lab().restart();
  expect(await addressesOf('second')).toEqual([address(3)]);
});

test('the address of an instance that has just gone is free, although the watcher has not seen that yet', async () => {
  await withStranger(lab().edge!, 1, false);
  const [stranger] = lab().edge!.hosts;
  lab().edge!.console.delete!(stranger!, 'person');
  await until(() => stranger!.isDestroyed);
  expect(await addressesOf('new')).toEqual([address(1)]);
});

test('the address of an instance that has gone before the outage is free', async () => {
  await withStranger(lab().edge!, 1, false);
  lab().edge!.console.delete!(lab().edge!.hosts[0]!, 'person');
  await kernel.sleep(1.5 * MINUTE);
  lab().edge!.link.set('refusing');
  expect(await addressesOf('new')).toEqual([address(1)]);
});
