import { X509Certificate } from 'node:crypto';
import { rmSync } from 'node:fs';
import { CERTIFICATE_REQUESTS, namesIn, SERVING_SIGNER } from '../../kubernetes/serving/requests';
import { dataFolder } from '../support/folders';
import { type Json, KUBERNETES_MISSING } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';
import { newRequest } from '../support/pki';
import { TestPool } from '../support/pools';
import { eventually, until } from '../support/waiting';
import { asNode, putCluster, servedWithKubernetes } from '../support/with-kubernetes';

const subjectOf = (node: string) => `/O=system:nodes/CN=system:node:${node}`;

describeUnlessMissing(KUBERNETES_MISSING, "kubelets' serving certificates", () => {
  const world = servedWithKubernetes();
  const ownNames = (node: string) => `DNS:${node},IP:${world.kubelets.get(node)!.address}`;
  const statusOf = async (request: string) =>
    (await world.cluster.find(`${CERTIFICATE_REQUESTS}/${request}`)).status;
  const certificateFor = async (request: string) =>
    new X509Certificate(atob(await until(async () => (await statusOf(request)).certificate)));

  /** Sends a request with a kubelet's credentials. By default it is the one that the kubelet would send. */
  async function ask(request: string, node: string, changes: Json = {}) {
    const { cluster } = world;
    const { names = ownNames(node), subject = subjectOf(node), sender = subjectOf(node), ...more } = changes;
    const spec = {
      request: btoa(newRequest(cluster.dir, subject, names).request),
      signerName: SERVING_SIGNER,
      usages: ['digital signature', 'server auth'],
      ...more,
    };
    const body = { metadata: { name: request }, spec };
    await cluster.api(cluster.ca.issue(sender)).call('POST', CERTIFICATE_REQUESTS, { body });
  }

  test('are approved in a registered cluster only once it says so, which replaces no machine', async () => {
    const { site, userDataOf } = world;
    const pool = new TestPool(world, 'apps');
    await pool.settle({ naming: 'ordinal', template: asNode() });
    const before = await site.tenure.machines.get('apps-1');
    await ask('early', 'apps-1');
    await site.running('witness', asNode());
    expect(await statusOf('early')).toEqual({});
    expect(userDataOf('apps-1')).not.toContain('rotate-server-certificates');

    await putCluster(site, 'prod', { servingCertificates: 'approve' });
    const certificate = await certificateFor('early');
    expect(certificate.subjectAltName).toBe(`DNS:apps-1, IP Address:${before.status.addresses[0]}`);
    expect(certificate.verify(new X509Certificate(world.cluster.ca.cert).publicKey)).toBe(true);
    expect((await site.tenure.pools.get('apps')).status).toMatchObject({ settled: true, updated: 1 });
    expect((await site.read(before)).status.phase).toBe('Running');
  });

  test("stay pending unless they are from a live machine's own Node, and name only its instance", async () => {
    const { site, cluster, foreignNode, kubelets, userDataOf } = world;
    const [leaving] = await Promise.all([
      site.running('leaving', asNode({ hooks: { preDrain: ['wait'] } })),
      site.running('kubernetes', asNode()),
      foreignNode('stranger'),
    ]);
    expect(userDataOf('leaving')).toContain('rotate-server-certificates');
    await site.delete(leaving);
    const own = ownNames('apps-1');
    const wrong: Record<string, [string, object?]> = {
      'no-machine': ['stranger'],
      'being-deleted': ['leaving'],
      'name-of-the-api': ['kubernetes'],
      'no-kubelet': ['apps-1', { sender: '/O=system:masters/CN=system:node:apps-1' }],
      'other-group': ['apps-1', { subject: '/O=system:nodes/O=system:masters/CN=system:node:apps-1' }],
      'client-usage': ['apps-1', { usages: ['digital signature', 'server auth', 'client auth'] }],
      'other-signer': ['apps-1', { signerName: 'example.com/serving' }],
      'other-name': ['apps-1', { names: `${own},DNS:witness` }],
      wildcard: ['apps-1', { names: 'DNS:*.example.com' }],
      uri: ['apps-1', { names: `${own},URI:apps-1` }],
      'other-address': ['apps-1', { names: `${own},IP:${kubelets.get('witness')!.address}` }],
    };
    for (const [request, [node, changes]] of Object.entries(wrong)) await ask(request, node, changes);
    // A round judges every request that it finds, and the next begins when that has ended.
    for (const request of ['right', 'right-again']) {
      await ask(request, 'witness');
      await certificateFor(request);
    }
    for (const request of Object.keys(wrong)) {
      expect([request, await statusOf(request)]).toEqual([request, {}]);
    }

    await cluster.admin.call('DELETE', CERTIFICATE_REQUESTS);
    await ask('unknown', 'apps-1', { names: 'IP:192.0.2.9' });
    await eventually(async () =>
      expect((await site.tenure.clusters.get('prod')).status).toMatchObject({
        state: 'Ready',
        message: expect.stringMatching(
          /apps-1 gets no .* names 192.0.2.9, which its provider does not report/,
        ),
      }),
    );
  });
});

// The API server refuses such a request itself, but only in newer versions.
test('a request for the subject of another Node, or with a second PEM block, names nothing', async () => {
  const dir = dataFolder();
  const [own, other] = ['own', 'other'].map(
    (node) => newRequest(dir, subjectOf(node), 'DNS:own,IP:2001:DB8:0::1').request,
  );
  rmSync(dir, { recursive: true });
  const spec = { signerName: SERVING_SIGNER, username: 'system:node:own', usages: ['server auth'] };
  const read = (pem: string) => namesIn({ spec: { ...spec, request: btoa(pem) } } as never);
  expect(await Promise.all([own!, other!, own! + other!].map(read))).toEqual([
    ['own', '2001:db8::1'],
    undefined,
    undefined,
  ]);
});
