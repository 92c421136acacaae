// A cluster that was made without Tenure, from its adoption on, with the real kubeadm, etcd and control plane.
import { stringify } from 'yaml';
import { makeClusterByHand } from '../support/hand-made';
import type { Json } from '../support/kubernetes';
import { Lab, LAB_MISSING, labMachine, NEWER, OLDER, startWorkerIn } from '../support/lab';
import { describeLong } from '../support/needs';
import { poolManifest } from '../support/pools';
import { eventually } from '../support/waiting';

jest.setTimeout(900_000);

describeLong(LAB_MISSING, 'a cluster that was made by hand', () => {
  let lab: Lab;

  const kubectl = (command: string) => eventually(() => lab.kubectl('prod', command));
  const read = async (what: string): Promise<Json> => JSON.parse(await kubectl(`get ${what} -o json`));
  const machines = async () =>
    (await lab.site.listed(4, { cluster: 'prod' })).map(({ metadata, status }) => [
      metadata.uid,
      status.instanceId,
    ]);
  const onEachNode = (command: string) =>
    Promise.all([...lab.hosts.values()].slice(0, 4).map((host) => host.run(command)));

  /** The Cluster names no key, so Tenure has to fetch them. */
  function apply(fields: object, ...flags: string[]) {
    const spec = { distribution: 'kubeadm', kubeconfig: { secret: 'admin.conf' }, ...fields };
    const inPlace = { install: 'echo {{version}} >/srv/version' };
    const manifests = [
      { apiVersion: 'tenure/v1', kind: 'Cluster', metadata: { name: 'prod' }, spec },
      poolManifest('control', { replicas: 0, inPlace, template: labMachine('prod', 'control-plane') }),
      poolManifest('apps', { replicas: 0, inPlace, template: labMachine('prod', 'worker') }),
    ];
    const file = lab.site.write('prod.yaml', manifests.map((each) => stringify(each)).join('---\n'));
    return lab.site.cli('apply', '-f', file, ...flags);
  }

  beforeAll(async () => {
    lab = await Lab.start(7, { withApiInside: true });
    await Promise.all([makeClusterByHand(lab), startWorkerIn(lab.site, lab.network)]);
  });
  afterAll(() => lab?.stop());

  test('is adopted and taken over, with no process restarted and no key in a history, log or reply', async () => {
    const { site, hosts } = lab;
    const processes = () => onEachNode('cat /run/units/kubelet /var/lib/kubelet/pods/* 2>/dev/null');
    const before = await processes();
    expect(await apply({})).toMatchObject({ status: 0, stderr: '' });
    const { stderr } = await apply({ version: NEWER }, '--dry-run');
    expect(stderr).toContain('old-1, old-2, old-3 is not a Running machine');
    expect(stderr).toContain(`runs ${OLDER}, and not ${NEWER}`);

    const role = 'node-role.kubernetes.io/control-plane';
    for (const [pool, selector] of Object.entries({ control: role, apps: `!${role}` })) {
      const adopt = `adopt --cluster prod --provider metal --pool ${pool} -l ${selector} --yes`;
      expect(await site.cli(...adopt.split(' '))).toMatchObject({ status: 0, stderr: '' });
    }
    await site.listed(4, { cluster: 'prod', phase: 'Running' });
    const adopted = await machines();
    expect(await apply({ version: OLDER }, '--wait')).toMatchObject({ status: 0, stderr: '' });

    expect((await site.tenure.clusters.get('prod')).status).toMatchObject({
      takeover: { endpoint: '10.77.0.1:8443', pods: '10.200.0.0/16', services: '10.201.0.0/16' },
      versions: [{ version: OLDER, controlPlane: 3, workers: 1 }],
      warnings: [],
    });
    expect(await kubectl('auth whoami -o jsonpath={.status.userInfo.username}')).toBe('tenure:admin');
    expect([await machines(), await processes()]).toEqual([adopted, before]);
    expect(await lab.leakedKeysOf(hosts.get('host-1')!)).toEqual([]);
  });

  test('is upgraded in place, and keeps its machines, its data and its own settings', async () => {
    const before = await machines();
    const { status, stdout, stderr } = await apply({ version: NEWER }, '--wait');
    expect([status, stderr, stdout]).toEqual([0, '', expect.stringContaining(`cluster/prod runs ${NEWER}`)]);

    const nodes = (await read('nodes')).items.map(({ spec, status }: Json) => [
      status.nodeInfo.kubeletVersion,
      spec.unschedulable,
    ]);
    expect(nodes).toEqual(Array(4).fill([NEWER, undefined]));
    const apiServers = await onEachNode("pgrep -af '^/opt/.*/kube-apiserver'");
    expect(apiServers.slice(0, 3)).toEqual(
      Array(3).fill(expect.stringMatching(`${NEWER}/.* --event-ttl=2h`)),
    );
    expect(await kubectl('-n kube-system get daemonset kube-proxy -o jsonpath={..image}')).toContain(NEWER);
    expect(await kubectl('get configmap made-by-hand -o name')).toBe('configmap/made-by-hand');
    expect(await machines()).toEqual(before);
    expect(await lab.site.tenure.clusters.snapshots('prod')).toContainEqual(
      expect.objectContaining({ version: OLDER }),
    );
  });

  test('loses all three control-plane hosts, and is restored with its data, its settings and its worker', async () => {
    const { site, hosts } = lab;
    const [worker] = await site.listed(1, { pool: 'apps' });
    await kubectl('create configmap before');
    await site.tenure.clusters.snapshot('prod');
    await kubectl('create configmap after');
    const revision = Number((await read('configmap after')).metadata.resourceVersion);
    await Promise.all([...hosts.values()].slice(0, 3).map((host) => host.powerOff()));

    const restored = await site.cli('restore', 'cluster', 'prod', '--assume-off', '--yes', '--wait');
    expect(restored).toMatchObject({ status: 0, stdout: expect.stringContaining('cluster/prod restored') });
    await site.tenure.pools.waitUntilSettled('control');

    const { items, metadata } = JSON.parse(await kubectl('get --raw /api/v1/namespaces/default/configmaps'));
    const names = items.map((each: Json) => each.metadata.name);
    expect(names).toEqual(['before', 'kube-root-ca.crt', 'made-by-hand']);
    expect(Number(metadata.resourceVersion)).toBeGreaterThan(revision);
    const uids = (await machines()).map(([uid]) => uid);
    expect(uids).toContain(worker!.metadata.uid);
    const nodes = (await read('nodes')).items.map((node: Json) => node.metadata.labels['tenure/uid']);
    expect(nodes.sort()).toEqual(uids.sort());
    for (const host of [...hosts.values()].slice(4)) {
      expect(await host.run("pgrep -af '^/opt/.*/kube-apiserver'")).toMatch(/--event-ttl=2h/);
    }
  });
});
