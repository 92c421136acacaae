import { NoCapacity } from '../../providers';
import { ACCESS_TOKEN } from '../stand-ins/gce/compute';
import { json } from '../support/fault-proxy';
import { poolManifest } from '../support/pools';
import { gate, until } from '../support/waiting';
import { gceRig } from './rigs/gce';
import { platformScenarios } from './scenarios';

const { rig, site, spec, open, request } = platformScenarios(gceRig, {
  holds: false,
  uniqueNames: true,
  lags: true,
  leaksDisks: true,
});

test('every field reaches the instance', async () => {
  const fields = {
    imageFamily: undefined,
    image: 'golden',
    disk: { size: '50Gi', type: 'pd-ssd' },
    subnetwork: 'shared-vpc/nodes',
    externalAddress: true,
    serviceAccount: 'nodes@tenure-test.iam.gserviceaccount.com',
    tags: ['k8s'],
    spot: true,
    ipForwarding: true,
    aliasRanges: [{ range: '/24', from: 'pods' }],
    gpus: { type: 'nvidia-tesla-t4', count: 2 },
    kmsKey: 'projects/p/locations/l/keyRings/r/cryptoKeys/k',
    shielded: { secureBoot: true },
    labels: { team: 'blue' },
    metadata: { 'enable-oslogin': 'TRUE' },
  };
  expect((await site().running('full', spec(fields))).status.addresses).toEqual([
    expect.stringMatching(/^10\./),
    '203.0.113.7',
  ]);
  expect(JSON.parse(rig().proxy.requests.find((each) => rig().isCreate(each, 'full'))!.body)).toMatchObject({
    machineType: 'zones/europe-west1-b/machineTypes/e2-small',
    disks: [
      {
        diskEncryptionKey: { kmsKeyName: fields.kmsKey },
        initializeParams: { diskSizeGb: '50', diskType: 'zones/europe-west1-b/diskTypes/pd-ssd' },
      },
    ],
    serviceAccounts: [{ email: fields.serviceAccount }],
    tags: { items: ['k8s'] },
    canIpForward: true,
    networkInterfaces: [{ aliasIpRanges: [{ ipCidrRange: '/24', subnetworkRangeName: 'pods' }] }],
    guestAccelerators: [
      { acceleratorType: 'zones/europe-west1-b/acceleratorTypes/nvidia-tesla-t4', acceleratorCount: 2 },
    ],
    shieldedInstanceConfig: { enableSecureBoot: true },
    labels: { team: 'blue' },
    metadata: { items: expect.arrayContaining([{ key: 'enable-oslogin', value: 'TRUE' }]) },
    scheduling: { provisioningModel: 'SPOT', instanceTerminationAction: 'DELETE' },
  });
});

test.concurrent(
  'an operation that fails for a passing reason is followed by another, and its disk is removed',
  async () => {
    rig().behave('scarce', { failures: [{ status: 503, code: 'INTERNAL_ERROR' }] });
    await site().running('scarce', spec());
    expect([await rig().boots('scarce'), (await rig().traces('scarce')).length]).toEqual([1, 2]);
  },
);

test.concurrent(
  "an operation that fails for good fails the machine in Google's words, and its disk is removed",
  async () => {
    rig().behave('greedy', { failures: [{ status: 403, code: 'QUOTA_EXCEEDED' }] });
    const failure = {
      reason: 'ProviderRejected',
      message: 'Compute Engine says: QUOTA_EXCEEDED: In its own words.',
    };
    await site().shows(await site().create('greedy', spec()), { phase: 'Failed', failure });
    expect(await rig().traces('greedy')).toEqual([]);
  },
);

test.concurrent(
  'a zone without resources fails the machine for a lack of capacity, and its disk is removed',
  async () => {
    rig().behave('unlucky', {
      failures: [{ status: 503, code: 'ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS' }],
    });
    await site().shows(await site().create('unlucky', spec()), {
      phase: 'Failed',
      failure: { cause: 'NoCapacity' },
    });
    expect(await rig().traces('unlucky')).toEqual([]);
  },
);

test('a machine type that the zone lacks is a lack of capacity', async () => {
  const creating = (await open()).create(request('exotic', { machineType: 'c4a-standard-8' }));
  await expect(creating).rejects.toThrow('does not exist in zone');
  await expect(creating).rejects.toBeInstanceOf(NoCapacity);
});

test.concurrent(
  'more disks go with their instance, whose deletion protection is waited for beyond the timeout',
  async () => {
    const machine = await site().running(
      'guarded',
      spec({ disks: [{ size: '10Gi' }, { size: '20Gi' }] }, { timeouts: { delete: '8s' } }),
    );
    expect(await rig().traces('guarded')).toHaveLength(4);
    rig().vm('guarded').deletionProtection = true;
    const { metadata } = await site().delete(machine);
    await until(() => Date.now() > Date.parse(metadata.deletionTimestamp!) + 10_000);
    await site().shows(machine, {
      phase: 'Deleting',
      waitingFor: expect.stringContaining('--no-deletion-protection'),
    });
    rig().vm('guarded').deletionProtection = false;
    await site().reaches(machine, 'Deleted');
    expect(await rig().traces('guarded')).toEqual([]);
  },
);

test.concurrent('a pool replaces a machine that the platform will stop for maintenance', async () => {
  const { tenure } = site();
  await tenure.pools.put(
    poolManifest('due', { naming: 'ordinal', template: spec({ gpus: { type: 'nvidia-tesla-t4' } }) }),
  );
  await tenure.pools.waitUntilSettled('due');
  const machine = await tenure.machines.get('due-1');
  rig().vm('due-1').resourceStatus = { upcomingMaintenance: { windowStartTime: '2027-01-05T00:00:00Z' } };
  await site().shows(machine, {
    phase: 'Deleted',
    notice: { kind: 'maintenance', message: expect.stringContaining('2027-01-05') },
    deletionReason: 'Its platform has given notice of maintenance.',
  });
  await tenure.pools.waitUntilSettled('due');
});

test.concurrent('a delete during the insert waits for it, and removes what it made', async () => {
  const inserted = gate();
  rig().behave('hasty', { inserted: inserted.opened });
  const machine = await site().create('hasty', spec());
  await until(() => rig().vm('hasty'));
  await site().delete(machine);
  await site().untilCreateStops(machine);
  inserted.open();
  await site().reaches(machine, 'Deleted');
  expect(await rig().traces('hasty')).toEqual([]);
});

test('while a list leaves a zone out, a create without an answer may still land', async () => {
  const partial = json(200, {
    kind: 'compute#instanceAggregatedList',
    unreachables: ['zones/europe-west1-b'],
  });
  const end = rig().proxy.always(
    ({ url }) => url.includes('/aggregated/'),
    () => partial,
  );
  expect(await (await open()).pendingCreate!(0).finally(end)).toContain('cannot list zones/europe-west1-b');
});

test('a name that Compute Engine would not take is refused at apply', async () => {
  await expect(site().create('1st.example', spec())).rejects.toMatchObject({
    errors: [{ field: 'metadata.name' }],
  });
});

test('credentials that are not JSON are refused without being quoted', async () => {
  site().write('secrets/torn', '{"private_key": "hush');
  await expect((await open({ credentials: { secret: 'torn' } })).create(request('any'))).rejects.toThrow(
    /^The secret torn must be Google credentials in JSON.$/,
  );
});

test('application default credentials are found, and the access token is recorded nowhere', async () => {
  site().configure({ cloud: { ...rig().settings, credentials: undefined } }, 'default.yaml');
  const env = {
    ...site().env,
    GOOGLE_APPLICATION_CREDENTIALS: `${site().dir}/secrets/google`,
    METADATA_SERVER_DETECTION: 'none',
  };
  expect((await site().spawn(['doctor', '--config', 'default.yaml'], { env }).ended).stdout).toContain(
    'Google Cloud project tenure-test',
  );
  expect(await site().everythingRecorded()).not.toContain(ACCESS_TOKEN);
});

test('a machine type with GPUs is stopped for maintenance, since it cannot migrate', async () => {
  await (await open()).create(request('trainer', { machineType: 'g2-standard-4' }));
  expect(rig().vm('trainer').scheduling).toEqual({ onHostMaintenance: 'TERMINATE' });
});

test('a zone that cannot be listed holds up no teardown in another', async () => {
  const machine = await site().running('unaffected', spec());
  rig().compute.unreachable = ['zones/asia-east1-a'];
  const { status } = await site()
    .deleted(machine)
    .finally(() => (rig().compute.unreachable = []));
  expect([status.leftovers, await rig().traces('unaffected')]).toEqual([[], []]);
});
