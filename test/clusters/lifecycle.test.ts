// The life of a highly available cluster on a virtual IP, with the real kubeadm, etcd, control plane and kube-vip.
// In every step of every machine, the first reply is lost, so that the step runs twice.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { storedConfigMaps } from '../../kubernetes/kubeadm/stored-settings';
import { CHROMIUM_MISSING, withBrowser } from '../support/browser';
import { Dashboard } from '../support/dashboard';
import type { Tamper } from '../support/faulty-worker';
import type { Json } from '../support/kubernetes';
import { ETCDCTL, Lab, LAB_MISSING, labCluster, labMachine, NEWER, OLDER, VIRTUAL_IP } from '../support/lab';
import { describeLong, describeUnlessMissing, exhaustive } from '../support/needs';
import { poolManifest } from '../support/pools';
import type { Program } from '../support/program';
import { startRemoteWorker } from '../support/remote-worker';
import { eventually, until } from '../support/waiting';

const TIMEOUT_MS = 600_000;
jest.setTimeout(TIMEOUT_MS);

describeLong(
  LAB_MISSING || (!process.env.TENURE_TEST_KUBE_VIP && 'Go, to build kube-vip'),
  'a managed cluster',
  () => {
    let lab: Lab;
    let worker: Program;
    const lostReplies = new Set<string>();
    const losesFirstReply =
      (name: string): Tamper =>
      async (step, run) => {
        const result = await run();
        const key = `${name} ${step?.stage} ${step?.name}`;
        if (!step || lostReplies.has(key)) return result;
        lostReplies.add(key);
        throw new Error('The reply was lost.');
      };
    const startWorker = async () =>
      (worker = await startRemoteWorker(lab.site, lab.network, losesFirstReply));

    const kubectl = (command: string, input?: string) => lab.kubectl('prod', command, input);
    const read = async (what: string): Promise<Json> => JSON.parse(await kubectl(`get ${what} -o json`));
    const status = async () => (await lab.site.tenure.clusters.get('prod')).status;
    const machinesOf = (pool: 'control' | 'apps') => lab.site.listed(pool === 'control' ? 3 : 1, { pool });

    function apply(cluster: object, ...flags: string[]) {
      const manifests = [
        labCluster('prod', { endpoint: VIRTUAL_IP, keepSnapshots: 2, ...cluster }),
        poolManifest('control', { replicas: 3, template: labMachine('prod', 'control-plane') }),
        poolManifest('apps', { replicas: 1, template: labMachine('prod', 'worker') }),
      ];
      return lab.site.cli(
        'apply',
        '-f',
        lab.site.write('prod.yaml', manifests.map((each) => stringify(each)).join('---\n')),
        ...flags,
      );
    }

    beforeAll(async () => {
      lab = await Lab.start(5);
      await startWorker();
    });
    afterAll(() => lab?.stop());

    test('is founded by one machine, also if the Temporal worker is killed, and the others join one at a time', async () => {
      const applying = apply({ version: OLDER }, '--wait');
      await until(() => lab.inits > 0);
      await worker.stop('SIGKILL');
      await startWorker();
      expect(await applying).toMatchObject({
        status: 0,
        stdout: expect.stringContaining(`cluster/prod runs ${OLDER}`),
      });

      expect(lab.inits).toBe(1);
      await eventually(async () =>
        expect((await status()).versions).toEqual([{ version: OLDER, controlPlane: 3, workers: 1 }]),
      );
      const machines = await Promise.all(
        [...(await machinesOf('control')), ...(await machinesOf('apps'))].map((each) => lab.site.read(each)),
      );
      const spans = machines
        .map(({ status: { steps }, spec }) => ({
          role: spec.roles![0],
          from: steps.find(({ name }) => name === 'createInstance')!.startedAt,
          to: steps.at(-1)!.finishedAt!,
        }))
        .sort((one, other) => one.from.localeCompare(other.from));
      expect(spans.map(({ role }) => role)).toEqual([
        'control-plane',
        'control-plane',
        'control-plane',
        'worker',
      ]);
      expect(spans.filter(({ from }, index) => index > 0 && from < spans[index - 1]!.to)).toEqual([]);
      expect(await kubectl('get validatingadmissionpolicybindings -o name')).toContain('tenure-fence');
      expect(await kubectl('auth whoami -o jsonpath={.status.userInfo.username}')).toBe('tenure:admin');
    });

    test("has its virtual IP marked as deprecated, so that Flannel does not take it for a node's own address", async () => {
      const shown = await Promise.all(
        [...lab.hosts.values()].map((host) => host.run(`ip -o address show to ${VIRTUAL_IP.host}`)),
      );
      expect(shown.filter(Boolean)).toEqual([expect.stringContaining('deprecated')]);
    });

    describeUnlessMissing(CHROMIUM_MISSING, 'in the dashboard', () => {
      const newPage = withBrowser();
      test('shows that it is founded, and which version its machines run', async () => {
        const tab = await new Dashboard(await newPage(), lab.site).open('?show=cluster&cluster=prod');
        await tab.page.locator('.title .good').getByText('Ready').waitFor();
        await tab.shows(`${OLDER}: 3 control plane, 1 worker node`, 'Facts');
        await tab.shows('Founded', 'Facts');
        await tab.expectReadable();
      });

      test('takes a snapshot, says what a restore from it would lose, and asks for just that', async () => {
        const { clusters } = lab.site.tenure;
        const tab = await new Dashboard(await newPage(), lab.site).open('?show=cluster&cluster=prod');
        await tab.shows('None yet.', 'Snapshots');
        await tab.press('Snapshot…', 'Take it');
        await tab.shows(/ MiB · requested$/, 'Snapshots');
        const [{ id }] = (await clusters.snapshots('prod')) as Json;
        await tab.press(`Restore snapshot ${id}`);
        await tab.shows('It destroys 3 control-plane machines without a drain');
        await tab.expectReadable();

        // The tests that follow need the cluster, so the request goes on as a dry run.
        const asked: unknown[] = [];
        await tab.page.route(/\/restore\?.*maxDestroy/, (route) => {
          const url = new URL(route.request().url());
          asked.push(Object.fromEntries(url.searchParams), route.request().postDataJSON());
          url.searchParams.set('dryRun', 'true');
          return route.continue({ url: url.href });
        });
        await tab.press('Restore');
        await tab.shows('Restoring prod.');
        const { metadata, status } = await clusters.get('prod');
        expect([...asked, status.restore]).toEqual([
          { uid: metadata.uid, maxDestroy: '3' },
          { snapshot: id, assumeOff: false },
          undefined,
        ]);
      });
    });

    test('has settings that can be read from etcd, as they are for a snapshot without an API server', async () => {
      const host = lab.hosts.get((await machinesOf('control'))[0]!.status.instanceId!)!;
      const configMap = storedConfigMaps(async (key) =>
        Buffer.from(JSON.parse(await host.run(`${ETCDCTL} get ${key} -w json`)).kvs[0].value, 'base64'),
      );
      expect(await configMap('kubeadm-config')).toEqual(
        (await read('-n kube-system configmap kubeadm-config')).data,
      );
    });

    test('has its keys in no history, log or reply', async () => {
      const host = lab.hosts.get((await machinesOf('control'))[0]!.status.instanceId!)!;
      expect(await lab.leakedKeysOf(host)).toEqual([]);
    });

    test('applies an add-on again when its file changes, and says what the cluster has refused', async () => {
      const { site } = lab;
      const network = readFileSync(join(site.dir, 'secrets/network.yaml'), 'utf8');
      const settings = (value: string) =>
        `---\napiVersion: v1\nkind: ConfigMap\nmetadata: { name: settings, namespace: extra }\ndata: { mode: ${value} }\n`;
      site.write('secrets/network.yaml', network + settings('fast'));
      await eventually(async () =>
        expect((await status()).waitingFor).toMatch(
          /cannot apply the add-ons: ConfigMap settings in network.yaml: .*"extra" not found/,
        ),
      );
      site.write(
        'secrets/network.yaml',
        `${network}${settings('safe')}---\n{ apiVersion: v1, kind: Namespace, metadata: { name: extra } }\n`,
      );
      await eventually(async () =>
        expect((await read('-n extra configmap settings')).data).toEqual({ mode: 'safe' }),
      );
      await eventually(async () => expect((await status()).waitingFor).toBe(''));
    });

    exhaustive(test)(
      'stops an upgrade at a machine with the wrong kubelet, and lets it be taken back',
      async () => {
        const before = (await machinesOf('control')).map(({ metadata }) => metadata.uid);
        for (const host of lab.hosts.values()) host.set('/srv/kubelet-version', OLDER);
        const { status: exit, stderr } = await apply({ version: NEWER }, '--wait');
        expect([exit, stderr]).toEqual([
          1,
          expect.stringContaining(`has the kubelet ${OLDER}, but the machine must run ${NEWER}`),
        ]);
        expect(await status()).toMatchObject({ stalled: true, version: OLDER });
        expect((await lab.site.tenure.clusters.snapshots('prod')).at(-1)).toMatchObject({
          reason: 'upgrade',
          version: OLDER,
        });

        expect(await apply({ version: OLDER }, '--wait')).toMatchObject({ status: 0, stderr: '' });
        expect((await machinesOf('control')).map(({ metadata }) => metadata.uid)).toEqual(before);
        expect((await read('-n kube-system configmap kubeadm-config')).data.ClusterConfiguration).toContain(
          OLDER,
        );
        for (const host of lab.hosts.values()) host.remove('/srv/kubelet-version');
      },
    );

    exhaustive(test)(
      'is upgraded by one changed line, control plane first, while a client keeps its API',
      async () => {
        const { site, network } = lab;
        const dns = async () =>
          (await read('-n kube-system deployment coredns')).spec.template.spec.containers[0].image;
        const oldDns = await dns();
        // This stands for a rule that only the new version of kubeadm has.
        const rule = 'clusterrolebinding kubeadm:node-autoapprove-certificate-rotation';
        await kubectl(`delete ${rule}`);
        const client = network.spawnInNetwork([
          process.execPath,
          join(__dirname, 'availability-probe.mjs'),
          join(site.dir, 'prod.kubeconfig'),
        ]);
        site.programs.push(client);
        expect(await apply({ version: NEWER }, '--wait')).toMatchObject({ status: 0 });
        const longestGapMs = Number((await client.stop()).stdout.trim().split('\n').at(-1));
        process.stderr.write(`The client's longest gap between two answers was ${longestGapMs} ms.\n`);
        expect(longestGapMs).toBeGreaterThan(0);
        expect(longestGapMs).toBeLessThan(10_000);

        expect((await read('nodes')).items.map(({ status }: Json) => status.nodeInfo.kubeletVersion)).toEqual(
          Array(4).fill(NEWER),
        );
        expect((await read('-n kube-system configmap kubeadm-config')).data.ClusterConfiguration).toContain(
          NEWER,
        );
        expect(
          (await read('-n kube-system daemonset kube-proxy')).spec.template.spec.containers[0].image,
        ).toMatch(new RegExp(`:${NEWER}$`));
        const [control, [app]] = [await machinesOf('control'), await machinesOf('apps')];
        const images = await lab.hosts
          .get(app!.status.instanceId!)!
          .run(`kubeadm config images list --kubernetes-version ${NEWER}`);
        expect(await kubectl(`get ${rule} -o name`)).toContain('certificate-rotation');
        expect(await dns()).not.toBe(oldDns);
        expect(images).toContain(await dns());
        expect(
          control.filter(({ metadata }) => metadata.creationTimestamp > app!.metadata.creationTimestamp),
        ).toEqual([]);
        expect(lab.inits).toBe(1);
        expect((await apply({ version: OLDER })).stderr).toContain('spec.version');
      },
    );

    test('is deleted with everything that it had', async () => {
      const { site } = lab;
      const { metadata } = await site.tenure.clusters.get('prod');
      expect((await site.cli('delete', 'cluster', 'prod', '--yes', '--wait')).status).toBe(0);
      expect(await lab.traces()).toEqual([]);
      expect(
        (await site.tenure.machines.list({ phase: 'Deleted' })).flatMap(({ status }) => status.leftovers),
      ).toEqual([]);
      expect(await site.workflowStatus(`keys/${metadata.uid}`)).not.toBe('RUNNING');
    });
  },
);
