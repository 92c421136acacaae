// A cluster of one host is upgraded where it stands, with the real kubeadm, kubelet, containerd, etcd and sshd.
import { once } from 'node:events';
import { createReadStream, mkdirSync } from 'node:fs';
import { createServer, type Server } from 'node:http';
import { basename, join } from 'node:path';
import { stringify } from 'yaml';
import { Hypervisor, LIBVIRT_MISSING, STATIC_GATEWAY } from '../support/hypervisor';
import { Installation } from '../support/installation';
import { KUBERNETES_MISSING, kubernetesProgram } from '../support/kubernetes';
import { kubectlIn, NEWER, OLDER, startApiBeside, startWorkerIn } from '../support/lab';
import { describeUnlessMissing } from '../support/needs';
import { addressPoolManifest, poolManifest } from '../support/pools';
import { freePort } from '../support/ports';
import { newSshKey } from '../support/test-host';
import * as waiting from '../support/waiting';
import { PROBE_PATCHES, SLOW_CLUSTER_CONFIG, SLOW_JOIN_CONFIG } from './emulation';
import { guestImage } from './image';

const TIMEOUT_MS = 30 * 60_000;
jest.setTimeout(TIMEOUT_MS);
const eventually = <T>(attempt: () => T | Promise<T>) => waiting.eventually(attempt, TIMEOUT_MS / 3);

const ADDRESS = '192.168.123.50';

/** The guest's containers run its own programs, so the control plane's are installed with the kubelet. */
const INSTALL = `for program in kubeadm kubelet kube-apiserver kube-controller-manager kube-scheduler; do
  busybox wget -q -O /usr/local/bin/new http://${STATIC_GATEWAY}:8080/{{version}}/$program
  chmod 755 /usr/local/bin/new
  mv /usr/local/bin/new /usr/local/bin/$program
done`;

describeUnlessMissing(
  LIBVIRT_MISSING || KUBERNETES_MISSING,
  'a bare-metal host, as an emulated guest',
  () => {
    let hypervisor: Hypervisor;
    let site: Installation;
    let mirror: Server;

    const kubectl = (command: string) => eventually(() => kubectlIn(hypervisor, site, 'solo', command));
    const node = async () => JSON.parse(await kubectl('get nodes -o json')).items[0];
    const machine = async () => (await site.listed(1, { pool: 'metal' }))[0]!;

    async function apply(version: string) {
      const cluster = {
        distribution: 'kubeadm',
        version,
        endpoint: { host: ADDRESS },
        // The guests have no CoreDNS program, and nothing here needs a Service.
        clusterConfig: { ...SLOW_CLUSTER_CONFIG, dns: { disabled: true }, proxy: { disabled: true } },
      };
      const template = {
        provider: 'racks',
        cluster: 'solo',
        roles: ['control-plane', 'worker'],
        timeouts: { create: '25m' },
        // kubeadm's checks of CoreDNS expect that there is one.
        node: {
          joinConfig: {
            ...SLOW_JOIN_CONFIG,
            nodeRegistration: { ignorePreflightErrors: ['CoreDNSUnsupportedPlugins', 'CoreDNSMigration'] },
          },
        },
      };
      const manifests = [
        { apiVersion: 'tenure/v1', kind: 'Cluster', metadata: { name: 'solo' }, spec: cluster },
        poolManifest('metal', { replicas: 1, inPlace: { install: INSTALL }, template }),
      ];
      const file = site.write('solo.yaml', manifests.map((each) => stringify(each)).join('---\n'));
      const { status, stdout, stderr } = await site.cli('apply', '-f', file, '--wait');
      if (status !== 0) throw new Error(`${stdout}${stderr}`);
    }

    beforeAll(async () => {
      const image = await guestImage(OLDER);
      [hypervisor, site] = await Promise.all([Hypervisor.start(), Installation.create()]);
      await hypervisor.addImage('debian.qcow2', image);

      const port = await freePort();
      mirror = createServer(({ url = '' }, response) => {
        if (url.startsWith(`/${NEWER}/`)) createReadStream(kubernetesProgram(basename(url))).pipe(response);
        else response.writeHead(404).end();
      });
      await once(mirror.listen(port, '127.0.0.1'), 'listening');
      await hypervisor.reach(port, { at: STATIC_GATEWAY, as: 8080 });

      mkdirSync(join(site.dir, 'secrets'), { recursive: true });
      const [user, host] = ['ssh-key', 'host-key'].map((name) => newSshKey(join(site.dir, 'secrets', name)));
      const login = { user: 'debian', key: { secret: 'ssh-key' }, hostKey: host!.publicKey };
      const lab = { type: 'libvirt', uri: hypervisor.uri };
      site.configure({ lab });
      await startApiBeside(site, hypervisor);
      await startWorkerIn(site, hypervisor);

      const network = {
        ranges: [ADDRESS],
        prefix: 24,
        gateway: STATIC_GATEWAY,
        nameservers: [STATIC_GATEWAY],
      };
      await site.tenure.addressPools.put(addressPoolManifest('vlan', network));
      await site.create('host', {
        provider: 'lab',
        addressPool: 'vlan',
        instance: {
          image: 'debian.qcow2',
          cpu: 2,
          memory: '2Gi',
          diskSize: '8Gi',
          linkedClone: true,
          network: 'static',
        },
        userData: `#cloud-config\n${stringify({
          ssh_authorized_keys: [user!.publicKey.trim()],
          ssh_keys: { ed25519_private: host!.privateKey, ed25519_public: host!.publicKey },
          write_files: PROBE_PATCHES,
        })}`,
      });
      // The guest has imported its container images by the time that cloud-init ends.
      await eventually(async () =>
        expect(await site.tenure.machines.logs('host')).toMatch(/Cloud-init .* finished at/),
      );

      // Any earlier, the address pool would have left out the address of this host.
      const hosts = [{ name: 'rack-1', address: ADDRESS, ...login }];
      site.configure({ lab, racks: { type: 'ssh', timeout: '2m', hosts } });
      await eventually(async () =>
        expect(await site.tenure.providers.list()).toContainEqual(
          expect.objectContaining({ name: 'racks', state: 'Ready' }),
        ),
      );
    });
    afterAll(async () => {
      await site?.close();
      await hypervisor?.stop();
      mirror?.close();
    });

    test(`founds a cluster of ${OLDER}`, async () => {
      await apply(OLDER);
      await eventually(async () => expect((await machine()).status.node?.healthy).toBe(true));
      await kubectl('create deployment hello --image registry.k8s.io/pause:3.10.1');
      await kubectl('rollout status deployment hello --timeout 30s');
    });

    test(`is upgraded in place to ${NEWER}, as the same machine, without a reboot, and with its pod`, async () => {
      const [before, { metadata, status }] = [await machine(), await node()];
      await apply(NEWER);

      const after = await node();
      expect(after).toMatchObject({
        metadata: { uid: metadata.uid },
        status: { nodeInfo: { kubeletVersion: NEWER, bootID: status.nodeInfo.bootID } },
      });
      expect(after.spec.unschedulable).toBeUndefined();
      expect(JSON.parse(await kubectl('get --raw /version')).gitVersion).toBe(NEWER);
      await eventually(async () =>
        expect(await machine()).toMatchObject({
          metadata: { uid: before.metadata.uid },
          status: { version: NEWER },
        }),
      );
      await kubectl('rollout status deployment hello --timeout 30s');
    });
  },
);
