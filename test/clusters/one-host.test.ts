// A cluster that was made by hand on one host, whose own address is its endpoint, with the real kubeadm and etcd.
import { stringify } from 'yaml';
import { CHROMIUM_MISSING, withBrowser } from '../support/browser';
import { Dashboard } from '../support/dashboard';
import { initByHand } from '../support/hand-made';
import { Lab, LAB_MISSING, labMachine, NEWER, OLDER, startWorkerIn } from '../support/lab';
import { describeLong, EXHAUSTIVE, exhaustive } from '../support/needs';
import { poolManifest } from '../support/pools';
import { eventually } from '../support/waiting';

const TIMEOUT_MS = 900_000;
const PATIENCE = { timeoutMs: TIMEOUT_MS };

describeLong(LAB_MISSING || CHROMIUM_MISSING, 'a cluster of one host', () => {
  const newPage = EXHAUSTIVE ? withBrowser() : undefined;
  let lab: Lab | undefined;
  afterAll(() => lab?.stop());

  exhaustive(test)(
    'is taken over, upgraded in place, and restored on that host with the settings that only etcd could tell',
    async () => {
      lab = await Lab.start(1, { withApiInside: true });
      const { site, network } = lab;
      const { clusters, pools } = site.tenure;
      const host = lab.hosts.get('host-1')!;
      const kubectl = (command: string) => eventually(() => lab!.kubectl('prod', command));
      const succeeds = async (...args: string[]) =>
        expect(await site.cli(...args)).toMatchObject({ status: 0, stderr: '' });
      const apply = (version?: string) => {
        const spec = { distribution: 'kubeadm', kubeconfig: { secret: 'admin.conf' }, version };
        const manifest = { apiVersion: 'tenure/v1', kind: 'Cluster', metadata: { name: 'prod' }, spec };
        return succeeds('apply', '-f', site.write('prod.yaml', stringify(manifest)), '--wait');
      };
      await Promise.all([initByHand(lab, `${host.address}:6443`), startWorkerIn(site, network)]);

      await apply();
      const inPlace = { install: 'echo {{version}} >/srv/version' };
      await pools.put(
        poolManifest('control', { replicas: 0, inPlace, template: labMachine('prod', 'control-plane') }),
      );
      await succeeds(...'adopt --cluster prod --provider metal --pool control --yes'.split(' '));
      await site.listed(1, { phase: 'Running' });
      await apply(OLDER);
      await apply(NEWER);
      await site.record();

      const kubelets = () =>
        kubectl('-n kube-system get configmap kubelet-config -o jsonpath={.data.kubelet}');
      const patch = JSON.stringify({ data: { kubelet: `${await kubelets()}\nmaxPods: 42\n` } });
      await kubectl(
        `-n kube-system patch configmap kubelet-config --patch-file ${site.write('patch.json', patch)}`,
      );
      host.remove('/etc/kubernetes/manifests/kube-apiserver.yaml');
      await eventually(async () => expect(await host.run('pgrep -x kube-apiserver')).toBe(''));
      await clusters.snapshot('prod');

      const tab = await new Dashboard(await newPage!(), site).open('?show=cluster&cluster=prod');
      await tab.press(`Restore snapshot ${(await clusters.snapshots('prod')).at(-1)!.id}`, 'Restore');
      await tab.shows('Restoring', 'Snapshots');
      await clusters.waitUntilRestored(await clusters.get('prod'), PATIENCE);
      await tab.shows('Succeeded', 'Snapshots');
      await tab.shows('before a restore', 'Snapshots');
      expect(await kubelets()).toContain('maxPods: 42');
      expect(await host.run("pgrep -af '^/opt/.*/kube-apiserver'")).toMatch(/--event-ttl=2h/);
    },
    TIMEOUT_MS,
  );
});
