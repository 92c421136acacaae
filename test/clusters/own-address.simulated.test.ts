// A cluster whose endpoint is the address of one of its control-plane machines.
import { kernel, MINUTE } from '../simulation/kernel';
import { type ClusterLab, inClusterLab, manifest, PATIENCE } from '../simulation/scenarios/cluster-lab';
import { until } from '../support/waiting';

const current = inClusterLab('kubeadm', { withRacks: true });

const applyControl = (lab: ClusterLab, replicas: number, fields: object) =>
  lab.applyPool('control', 'server', replicas, {
    template: { provider: 'cloud', cluster: 'prod', roles: ['control-plane'], ...fields },
  });

/** Returns the machine that has the address. The world's API server answers at the endpoint whoever has that. */
async function found(lab: ClusterLab, host: string, replicas: number, template: object) {
  await lab.applyCluster({ endpoint: { host } });
  await applyControl(lab, replicas, template);
  await lab.applyPool('apps', 'worker', 1);
  await lab.untilCurrent();
  await lab.tenure.clusters.snapshot('prod');
  return lab.machinesOf('control').find(({ status }) => status.addresses.includes(host))!;
}

/** Returns the address of the host that has started from the snapshot. */
async function restore(lab: ClusterLab, options?: object) {
  let address: string | undefined;
  lab.world.on('clusterRestoring', (_plane, { host }) => ([address] = host.addresses));
  const { clusters } = lab.tenure;
  await clusters.waitUntilRestored(await clusters.restore('prod', options), PATIENCE);
  return address;
}

const addressOfRack = (lab: ClusterLab, index: number) => lab.racks!.hosts[index]!.addresses[0]!;

test('a restore starts on the bare-metal host that has the endpoint, and is refused while that is off', async () => {
  const lab = current();
  const endpoint = addressOfRack(lab, 2);
  const holder = await found(lab, endpoint, 3, { provider: 'racks' });
  const host = lab.hostOf(holder);
  host.powerOff('person');
  for (const dryRun of [true, false]) {
    await expect(lab.tenure.clusters.restore('prod', { assumeOff: true, dryRun })).rejects.toThrow(
      new RegExp(`is the machine ${holder.metadata.name} itself.*--assume-endpoint`),
    );
  }
  expect((await lab.status()).restore).toBeUndefined();

  host.boot('person');
  expect(await restore(lab)).toBe(endpoint);
});

test('a restore leases the endpoint again from its address pool', async () => {
  const lab = current();
  const { network } = lab.cloud;
  await lab.tenure.addressPools.put(manifest('AddressPool', 'static', network.addressPool(1, 9)));
  await found(lab, network.staticAddress(1), 1, { addressPool: 'static' });
  expect(await restore(lab)).toBe(network.staticAddress(1));
});

test("a restore is refused for an address from DHCP, also once its machine has gone, but for a person's word", async () => {
  const lab = current();
  const holder = await found(lab, '10.1.1.1', 1, {});
  lab.cloud.console.delete!(lab.hostOf(holder), 'person');
  await lab.deleted(holder as never, { force: true, abandon: true });
  await until(async () =>
    (await lab.tenure.machines.list()).every(({ status }) => status.addresses[0] !== '10.1.1.1'),
  );
  await expect(lab.tenure.clusters.restore('prod')).rejects.toThrow(
    'no control-plane pool can give that address',
  );
  await restore(lab, { assumeEndpoint: true });
});

test('an upgrade that would replace that machine is refused, and its delete waits while the others go', async () => {
  const lab = current();
  const endpoint = { host: addressOfRack(lab, 0) };
  const holder = await found(lab, endpoint.host, 3, { provider: 'racks' });
  await expect(lab.applyCluster({ endpoint, version: lab.version(34) })).rejects.toThrow(
    'which the pool control would replace',
  );

  await lab.deleted(lab.machinesOf('control').find((each) => each !== holder) as never);
  await lab.untilCurrent();
  const leaving = await lab.tenure.machines.delete(holder.metadata.name, { force: true });
  await lab.shows(leaving, { waitingFor: expect.stringContaining(`is the machine ${holder.metadata.name}`) });
  await kernel.sleep(MINUTE);
  expect(lab.plane.etcd.voters.map(({ address }) => address)).toContain(endpoint.host);
});
