// A managed cluster as far as it goes without a host: its manifest, its keys, and who may ask for what.
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { Installation } from '../support/installation';
import { addressPoolManifest, poolManifest } from '../support/pools';
import { eventually, until } from '../support/waiting';

const SPEC = { distribution: 'kubeadm', version: 'v1.33.4', endpoint: { host: '127.0.0.1', port: 1 } };
const cluster = (name: string, spec: object = {}) =>
  ({ apiVersion: 'tenure/v1', kind: 'Cluster', metadata: { name }, spec: { ...SPEC, ...spec } }) as never;

let site: Installation;
beforeAll(async () => {
  site = (await Installation.create()).configure({ local: { type: 'local' } });
  const config = readFileSync(join(site.dir, 'tenure.yaml'), 'utf8');
  site.write('tenure.yaml', `${config}tokens: { reader: { role: read-only, token: { secret: reader } } }\n`);
  site.write('secrets/reader', 'reader-token');
  site.write('secrets/broken.yaml', 'kind: [password-1234\n');
  site.write('secrets/page.html', '<html>Not Found</html>\n');
  await site.start();
});
afterAll(() => site.close());

const apply = (...manifests: object[]) =>
  site.spawn(['apply', '-f', '-'], { input: manifests.map((each) => stringify(each)).join('---\n') }).ended;

test.each([
  ['overlapping networks', { network: { pods: '10.0.0.0/8' } }, 'spec.network.services: overlaps'],
  [
    'an endpoint among the pods',
    { endpoint: { host: '10.244.0.5' } },
    'spec.endpoint.host: is inside network.pods',
  ],
  [
    'an endpoint among the Services',
    { endpoint: { host: 'FD00:1::1' }, network: { pods: 'fd00::/56', services: 'fd00:1::/112' } },
    'spec.endpoint.host: is inside network.services',
  ],
  ['a range without a length', { network: { pods: '10.244.0.0' } }, 'spec.network.pods: must be a range'],
  [
    'a URL as the host',
    { endpoint: { host: 'https://api.example.com' } },
    'spec.endpoint.host: must be an IP address or a DNS name',
  ],
  [
    'a name as a virtual IP',
    { endpoint: { host: 'api.example.com', virtualIp: true } },
    'spec.endpoint.host: must be an IP address,',
  ],
  [
    'an add-on that is not YAML',
    { addons: [{ secret: 'broken.yaml' }] },
    'spec.addons[0]: the secret broken.yaml, line',
  ],
  [
    'an add-on that is no object',
    { addons: [{ secret: 'page.html' }] },
    'spec.addons[0]: the secret page.html is not a Kubernetes object',
  ],
  ['a version that YAML reads as a number', { version: 1.34 }, 'spec.version: must be a whole version'],
  [
    "another distribution's version",
    { distribution: 'k3s' },
    'spec.version: must be a version of k3s, such as v1.34.3+k3s1',
  ],
  ['no endpoint', { endpoint: undefined }, 'spec.endpoint: is required'],
  [
    'a kubeconfig too',
    { kubeconfig: { secret: 'reader' } },
    'spec.endpoint: is only for a cluster that Tenure founds',
  ],
  [
    'a setting that Tenure makes',
    { clusterConfig: { networking: { podSubnet: 'x' } } },
    'spec.clusterConfig.networking.podSubnet: is set by Tenure',
  ],
])('a Cluster with %s is refused at apply, naming the field', async (_, spec, words) => {
  const { status, stderr } = await apply(cluster('bad', spec));
  expect([status, stderr]).toEqual([2, expect.stringContaining(words)]);
  expect(stderr).not.toContain('password-1234');
});

test('what cannot change is refused, naming the field, and another way to write the same is no change', async () => {
  await apply(cluster('fixed'));
  const refusals = {
    'spec.endpoint.host never changes': { endpoint: { host: '127.0.0.2', port: 1 } },
    'spec.network.pods never changes': { network: { pods: '10.245.0.0/16' } },
    'spec.version: v1.35.0 would skip a minor version': { version: 'v1.35.0' },
    'spec.version: v1.33.3 would be a downgrade': { version: 'v1.33.3' },
  };
  for (const [words, spec] of Object.entries(refusals)) {
    expect((await apply(cluster('fixed', spec))).stderr).toContain(words);
  }
  expect(
    (await apply(cluster('fixed', { version: '1.33.4', network: { pods: '10.244.0.0/16' } }))).stdout,
  ).toBe('cluster/fixed unchanged\n');
});

describe('a virtual IP', () => {
  const withVirtualIp = (name: string, host: string) =>
    site.tenure.clusters.put(cluster(name, { endpoint: { host, virtualIp: true } }));
  const putRange = (name: string, range: string) =>
    site.tenure.addressPools.put(addressPoolManifest(name, { ranges: [range], prefix: 24 }));

  test("is refused if it is another cluster's, until that cluster has gone", async () => {
    await withVirtualIp('holder', '127.0.1.1');
    await withVirtualIp('holder', '127.0.1.1');
    await expect(withVirtualIp('rival', '127.0.1.1')).rejects.toThrow(
      'is the endpoint of the cluster holder',
    );
    await site.tenure.clusters.delete('holder');
    await eventually(() => withVirtualIp('rival', '127.0.1.1'));
  });

  test('is given to at most one of the clusters that ask for it together', async () => {
    const results = await Promise.allSettled(
      ['a', 'b', 'c'].map((name) => withVirtualIp(`racer-${name}`, '127.0.2.1')),
    );
    const accepted = results.filter(({ status }) => status === 'fulfilled').length;
    expect(accepted).toBeLessThanOrEqual(1);
    await eventually(async () =>
      expect(
        (await site.tenure.clusters.list()).filter(({ metadata }) => metadata.name.startsWith('racer-')),
      ).toHaveLength(accepted),
    );
  });

  test('never lies in an address pool, whichever is made first', async () => {
    await putRange('earlier', '127.0.3.1-127.0.3.9');
    await expect(withVirtualIp('inside', '127.0.3.5')).rejects.toThrow('lies in the address pool earlier');
    await withVirtualIp('outside', '127.0.3.20');
    const refusal = '127.0.3.20, which is the virtual IP of the cluster outside';
    await expect(putRange('later', '127.0.3.10-127.0.3.30')).rejects.toThrow(refusal);
    await expect(putRange('earlier', '127.0.3.1-127.0.3.30')).rejects.toThrow(refusal);
  });
});

test('an even number of etcd members gets a warning', async () => {
  const template = { provider: 'local', cluster: 'even', roles: ['control-plane'] };
  const even = await apply(cluster('even'), poolManifest('even', { replicas: 2, template }));
  expect([even.status, even.stderr]).toEqual([
    0,
    expect.stringContaining('warning: The cluster even is to have 2 etcd members'),
  ]);
  expect((await site.cli('scale', 'pool', 'even', '--replicas', '3')).stderr).toBe('');
});

test('only an admin gets a kubeconfig, and only for a cluster that is founded', async () => {
  await apply(cluster('new'));
  const ask = (token: string, query = '') =>
    site.request('POST', `/v1/clusters/new/kubeconfig${query}`, undefined, {
      authorization: `Bearer ${token}`,
    });
  const statuses = await Promise.all([
    ask('reader-token'),
    ask(site.env.TENURE_TOKEN!),
    ask(site.env.TENURE_TOKEN!, '?ttl=30d'),
  ]);
  expect(statuses.map(({ status }) => status)).toEqual([403, 409, 400]);
});

test('the keys are sealed, survive Terminate, Cancel and a restart unchanged, and go with the cluster', async () => {
  const created = await site.tenure.clusters.put(cluster('sealed'));
  const id = `keys/${created.metadata.uid}`;
  const handle = () => site.temporal.workflow.getHandle(id);
  const sealed = async () => (await handle().describe()).memo!.sealed as { data: string };
  const first = await until(sealed);
  expect(atob(first.data)).not.toMatch(/BEGIN|serverCa/);
  expect(statSync(join(site.dir, '.tenure/sealing-key')).mode & 0o777).toBe(0o600);

  await handle().terminate();
  await until(async () => (await site.workflowStatus(id)) === 'RUNNING');
  await handle().cancel();
  await site.temporal.workflow.getHandle('cluster/sealed').terminate();
  await site.restart('SIGKILL');
  await until(async () => (await site.tenure.clusters.get('sealed')).status.waitingFor);
  expect([await site.workflowStatus(id), await sealed()]).toEqual(['RUNNING', first]);

  await site.tenure.clusters.waitUntilDeleted(await site.tenure.clusters.delete('sealed'));
  await until(async () => (await site.workflowStatus(id)) === undefined);
});

test('separate processes refuse to found a cluster without a key that they share', async () => {
  const separate = (await Installation.create()).configure({ local: { type: 'local' } });
  try {
    await separate.startOutsideTemporal();
    await separate.start('worker');
    await separate.start('api');
    await expect(separate.tenure.clusters.put(cluster('prod'))).rejects.toMatchObject({
      status: 400,
      message: expect.stringContaining('encryption.keys'),
    });
  } finally {
    await separate.close();
  }
});
