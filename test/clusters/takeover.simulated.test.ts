// Taking over a cluster that Tenure has not founded.
import { DAY, kernel, MINUTE } from '../simulation/kernel';
import { DISTRIBUTIONS, inClusterLab, PATIENCE } from '../simulation/scenarios/cluster-lab';
import { HandMadeCluster } from '../simulation/scenarios/hand-made-cluster';
import { makeAuthority, makeKey } from '../simulation/substitutes/certificates';
import { filesInMemory } from '../simulation/substitutes/files';
import { OWN_SETTING } from '../simulation/world/kubernetes/control-plane/hand-made';
import { Server } from '../simulation/world/kubernetes/control-plane/server';
import { eventually, until } from '../support/waiting';

const KUBEADM_CONFIG = 'kube-system/kubeadm-config';

describe.each(DISTRIBUTIONS)('a cluster of %s that names its keys', (distribution) => {
  const current = inClusterLab(distribution);

  test('is taken over with no node replaced, and keeps its own settings through an upgrade', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 3, workers: 1 });
    await prod.adopt();
    const adopted = prod.uids;
    const { status } = await prod.apply({ version: prod.version }, { dryRun: true });
    expect(status.preview).toMatchObject({ outcome: 'configured', create: 0, destroy: 0 });
    await prod.upgradeTo(prod.version);
    await kernel.sleep(MINUTE);

    expect(prod.uids).toEqual(adopted);
    expect([...lab.world.hosts].map(({ boots }) => boots)).toEqual([1, 1, 1, 1]);
    expect(await lab.status()).toMatchObject({
      state: 'Ready',
      versions: [{ version: prod.version, controlPlane: 3, workers: 1 }],
      takeover: { endpoint: 'prod.example:6443', pods: '10.200.0.0/16', services: '10.201.0.0/16' },
    });
    expect((await lab.tenure.clusters.kubeconfig('prod')).kubeconfig).toContain('https://prod.example:6443');
    await lab.tenure.clusters.snapshot('prod');

    // From now on, the cluster is reached with its own keys.
    lab.cluster.api.users.clear();
    const scripts: string[] = [];
    lab.world.on('serverJoining', ({ config }) => scripts.push(config));
    await prod.upgradeTo(prod.next);
    await eventually(() => expect(prod.kubeletVersions).toEqual(Array(4).fill(prod.next)));
    expect(prod.uids.filter((uid) => adopted.includes(uid))).toEqual([]);
    const configMap = lab.cluster.api.objects.get('configmaps', KUBEADM_CONFIG);
    const settings = distribution === 'kubeadm' ? configMap!.data.ClusterConfiguration : scripts[2];
    expect([settings, settings]).toEqual([
      expect.stringContaining(OWN_SETTING),
      expect.stringContaining('10.200.0.0/16'),
    ]);
  });
});

describe('a takeover', () => {
  const current = inClusterLab();

  test('is refused with all that stands in the way, also in a dry run', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 3, workers: 0 });
    const { objects } = lab.cluster.api;
    await until(() => objects.list('nodes').length === 3);
    const config = objects.get('configmaps', KUBEADM_CONFIG)!.data.ClusterConfiguration;
    const data = { ClusterConfiguration: `${config}etcd: { external: { endpoints: [] } }\n` };
    objects.patch('configmaps', KUBEADM_CONFIG, { data });
    objects.patch('nodes', 'prod-server-2', {
      metadata: { annotations: { 'cluster.x-k8s.io/machine': 'a' } },
    });
    lab.world.writeSecret('prod-sa-key', makeKey());

    for (const dryRun of [true, false]) {
      const refusal = await prod
        .apply({ version: prod.next }, { dryRun })
        .catch((error: Error) => error.message);
      for (const words of [
        'prod-server-1, prod-server-2, prod-server-3 is not a Running machine',
        'etcd is external',
        'Cluster API',
        `runs ${prod.version}, and not ${prod.next}`,
        'The service account key is not one',
      ]) {
        expect(refusal).toContain(words);
      }
    }
    expect(await lab.tenure.clusters.list()).toEqual([]);
  });

  test('seals no keys that etcd refuses, says so, and goes on when they are corrected', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 1, workers: 0 });
    await prod.adopt();
    const writeEtcdCa = ({ cert, key }: { cert: string; key: string }) => {
      lab.world.writeSecret('prod-etcd-ca', cert);
      lab.world.writeSecret('prod-etcd-ca-key', key);
    };
    writeEtcdCa(makeAuthority('another'));
    await expect(prod.upgradeTo(prod.version)).rejects.toThrow("with a certificate from etcd's CA");
    await expect(lab.tenure.clusters.kubeconfig('prod')).rejects.toThrow('does not have its keys');

    const files = lab.plane.keys.files!;
    writeEtcdCa({
      cert: files['/etc/kubernetes/pki/etcd/ca.crt']!,
      key: files['/etc/kubernetes/pki/etcd/ca.key']!,
    });
    await until(async () => (await lab.status()).version === prod.version, PATIENCE.timeoutMs);
    await lab.tenure.clusters.snapshot('prod');
  });

  test('is not undone by a file without the version, and a delete with keep lets go', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 3, workers: 1 });
    await prod.takeOver();
    await expect(prod.apply()).rejects.toThrow(
      'cannot be removed, because Tenure has taken the cluster over',
    );

    const deleted = await lab.tenure.clusters.delete('prod', { keep: true });
    await lab.tenure.clusters.waitUntilDeleted(deleted, PATIENCE);
    expect([...lab.world.hosts].map(({ isOn, tags }) => [isOn, tags])).toEqual(
      Array(4).fill([true, undefined]),
    );
    expect([lab.plane.etcd.voters.length, prod.kubeletVersions.length]).toEqual([3, 4]);
    expect(lab.world.tenure.temporal.find(`keys/${deleted.metadata.uid}`)?.status).not.toBe('Running');
  });

  test("goes by the certificates' real age, and renews old ones only after a week's warning", async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 3, workers: 0 });
    for (const server of lab.plane.servers) server.certifiedAt -= 300 * DAY;
    await prod.takeOver();
    const adopted = prod.uids;
    expect((await lab.status()).warnings).toEqual([
      expect.stringMatching(/certificates of prod-server-1.* expire on/),
    ]);
    kernel.skipsQuietTime = true;
    await kernel.sleep(6 * DAY);
    expect(prod.uids).toEqual(adopted);
    await kernel.sleep(8 * DAY);
    expect(prod.uids.filter((uid) => !adopted.includes(uid))).toHaveLength(3);
  });
});

describe('a control-plane machine that was adopted without a key for etcd', () => {
  const current = inClusterLab('kubeadm', { withRacks: true });

  test('keeps its host in a delete until the takeover has brought one', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 3, workers: 0 });
    await prod.adopt();
    const leaving = await lab.tenure.machines.delete('prod-server-3', { shrink: true });
    await lab.shows(leaving, { waitingFor: expect.stringContaining('Tenure has no key for etcd') });
    expect(lab.plane.etcd.voters.filter(({ isUp }) => isUp)).toHaveLength(3);

    await prod.apply({ version: prod.version });
    await lab.shows(leaving, { phase: 'Deleted', leftovers: [] });
    expect(lab.plane.etcd.members).toHaveLength(2);
  });
});

describe('the only server of a k3s cluster that names no server token', () => {
  const current = inClusterLab('k3s');

  test('is not destroyed after its Node was deleted, because its etcd member votes on', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 1, workers: 0 });
    prod.spec = { ...prod.spec, serverToken: undefined };
    await prod.adopt();
    const server = lab.machinesOf('control')[0]!;
    const host = lab.hostOf(server);
    lab.cluster.api.objects.delete('nodes', server.metadata.name);
    await lab.tenure.machines.delete(server.metadata.name, { shrink: true, force: true });
    await kernel.sleep(2 * MINUTE);
    expect(host.isDestroyed).toBe(false);
    expect((await lab.read(server)).status.waitingFor).toContain(
      'may be an etcd member that the quorum needs',
    );
  });
});

describe('what only the control-plane hosts have', () => {
  const current = inClusterLab('kubeadm', { withRacks: true });

  test('stands in the way until a new host would get it, and a file then comes with the keys', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 3, workers: 0 });
    await prod.adopt();
    const { objects } = lab.cluster.api;
    const [flag, path] = ['encryption-provider-config', '/etc/kubernetes/pki/encryption.yaml'];
    for (const name of ['kube-apiserver', 'haproxy']) {
      objects.create('pods', {
        metadata: {
          name: `${name}-prod-server-1`,
          namespace: 'own',
          annotations: { 'kubernetes.io/config.mirror': name },
        },
        spec: { nodeName: 'prod-server-1', containers: [{ name, command: [name, `--${flag}=${path}`] }] },
      });
    }
    await expect(prod.apply({ version: prod.version }, { dryRun: true })).rejects.toThrow(
      /kube-apiserver --encryption-provider-config is not in kubeadm-config.*lack the static pod haproxy/s,
    );

    const config = objects.get('configmaps', KUBEADM_CONFIG)!.data.ClusterConfiguration;
    const recorded = config.replace(OWN_SETTING, flag).replace('2h', path);
    objects.patch('configmaps', KUBEADM_CONFIG, { data: { ClusterConfiguration: recorded } });
    const { apiVersion, kind, spec } = await lab.tenure.pools.get('control');
    const metadata = { name: 'control', annotations: { 'tenure/static-pods': 'haproxy' } };
    await lab.tenure.pools.put({ apiVersion, kind, metadata, spec });
    await expect(prod.upgradeTo(prod.version)).rejects.toThrow(`has no ${path}`);

    lab.plane.keys.files![path] = 'the key for Secrets';
    await until(async () => (await lab.status()).version === prod.version, PATIENCE.timeoutMs);
    const { items } = await lab.tenure.events({ kind: 'cluster', name: 'prod' });
    expect(items.map(({ action }) => action)).toContain('takeover');

    const received: string[] = [];
    const { receiveKeys } = Server.prototype;
    const spy = jest.spyOn(Server.prototype, 'receiveKeys').mockImplementation(function (
      this: Server,
      script,
      next,
    ) {
      receiveKeys.call(this, script, (keys) => {
        received.push(keys);
        next(keys);
      });
    });
    await lab.tenure.machines.delete('prod-server-3');
    await until(() => received.length > 0, PATIENCE.timeoutMs).finally(() => spy.mockRestore());
    expect(received[0]).toContain(`'the key for Secrets' > '${path}'`);
  });
});

describe("the registries.yaml of a k3s cluster's servers", () => {
  const current = inClusterLab('k3s', { withRacks: true });

  test('is sealed with the keys, once each pool that replaces worker nodes brings its own', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 1, workers: 1 });
    const path = '/etc/rancher/k3s/registries.yaml';
    lab.plane.keys.files![path] = 'mirrors: {}';
    await prod.adopt();
    await prod.applyPool('apps', { inPlace: undefined });
    await expect(prod.upgradeTo(prod.version)).rejects.toThrow(`${path}, which a new worker node may lack`);

    const { apiVersion, kind, spec } = await lab.tenure.pools.get('apps');
    const metadata = { name: 'apps', annotations: { 'tenure/host-files': path } };
    await lab.tenure.pools.put({ apiVersion, kind, metadata, spec });
    await until(async () => (await lab.status()).version === prod.version, PATIENCE.timeoutMs);
    const { file } = await lab.tenure.clusters.snapshot('prod');
    expect(filesInMemory.get(file)).toContain(JSON.stringify({ path, content: 'mirrors: {}' }));
  });
});

describe('a k3s server that has moved to etcd since its adoption', () => {
  const current = inClusterLab('k3s');

  test('stands in the way of a takeover, and is not destroyed as if it had no member', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 3, workers: 0 });
    await prod.apply();
    await kernel.sleep(MINUTE);
    // The world's servers have run etcd all along, so this one's role is hidden from the adoption.
    const { host, nodeName } = [...lab.cluster.kubelets.values()][0]!;
    const { roles } = lab.world.controlPlanes.servers.get(host)!;
    const runEtcd = (runsEtcd: boolean) => {
      Object.assign(roles, { runsEtcd });
      const labels = { 'node-role.kubernetes.io/etcd': runsEtcd ? 'true' : null };
      lab.cluster.api.objects.patch('nodes', nodeName, { metadata: { labels } });
    };
    runEtcd(false);
    const adopted = await lab.create(nodeName, 'server', {
      roles: ['control-plane'],
      adopt: { instanceId: host.id },
    });
    await lab.shows(adopted, { phase: 'Running' });
    runEtcd(true);

    await expect(prod.apply({ version: prod.version })).rejects.toThrow('has other roles than when');
    const membersAtDestroy = new Set<number>();
    lab.world.on('hostCondemned', () => membersAtDestroy.add(lab.plane.etcd.members.length));
    await lab.deleted(adopted);
    expect([...membersAtDestroy]).toEqual([2]);
  });
});
