// A cluster in the lab that somebody has made with kubeadm alone, before Tenure came.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { type Lab, LOAD_BALANCER, NEWER, OLDER } from './lab';
import type { TestHost } from './test-host';

const ENDPOINT = `${LOAD_BALANCER.host}:${LOAD_BALANCER.port}`;
const TOKEN = 'byhand.0123456789abcdef';
const KUBECTL = `/opt/kubernetes/${NEWER}/kubectl --kubeconfig /etc/kubernetes/admin.conf`;
const UNTIL_READY = `${KUBECTL} wait --for condition=Ready nodes --all --timeout 2m`;
const SHARED_KEYS = ['ca', 'front-proxy-ca', 'etcd/ca'].flatMap((name) => [`${name}.crt`, `${name}.key`]);

/** Throws, with the output, if the command fails. */
async function mustRun(host: TestHost, command: string) {
  const output = await host.run(`exec 2>&1; ${command} && echo succeeded`);
  if (!output.endsWith('succeeded\n')) throw new Error(`${command}:\n${output}`);
}

function kubeadm(host: TestHost, name: string, command: 'init' | 'join', fields: object, ...more: object[]) {
  const own = {
    kind: command === 'init' ? 'InitConfiguration' : 'JoinConfiguration',
    nodeRegistration: { name, kubeletExtraArgs: [{ name: 'node-labels', value: 'made-by=hand' }] },
    skipPhases: ['preflight'],
    ...fields,
  };
  const documents = [own, ...more].map((each) =>
    stringify({ apiVersion: 'kubeadm.k8s.io/v1beta4', ...each }),
  );
  host.set('/srv/version', OLDER);
  host.set('/srv/kubeadm.yaml', documents.join('---\n'));
  return mustRun(host, `systemctl enable kubelet && kubeadm ${command} --config /srv/kubeadm.yaml`);
}

/**
 * Makes the control-plane Node `old-1` on the lab's first host, and gives Tenure the secret `admin.conf`. Its API server has
 * a flag of its own, and `default` has a ConfigMap.
 */
export async function initByHand({ hosts, site }: Lab, endpoint: string) {
  const [first] = [...hosts.values()];
  await kubeadm(
    first!,
    'old-1',
    'init',
    { bootstrapTokens: [{ token: TOKEN }] },
    {
      kind: 'ClusterConfiguration',
      kubernetesVersion: OLDER,
      controlPlaneEndpoint: endpoint,
      networking: { podSubnet: '10.200.0.0/16', serviceSubnet: '10.201.0.0/16' },
      etcd: { local: { imageTag: '3.4.16-0' } },
      apiServer: { extraArgs: [{ name: 'event-ttl', value: '2h' }] },
    },
  );
  first!.set('/srv/network.yaml', readFileSync(join(site.dir, 'secrets/network.yaml')));
  await mustRun(first!, `${KUBECTL} create -f /srv/network.yaml && ${KUBECTL} create configmap made-by-hand`);
  site.write('secrets/admin.conf', first!.get('/etc/kubernetes/admin.conf')!);
  await mustRun(first!, UNTIL_READY);
}

/** Adds the control-plane Nodes `old-2` and `old-3`, and the worker node `old-4`, to such a cluster behind the load balancer. */
export async function makeClusterByHand(lab: Lab) {
  const [first, second, third, worker] = [...lab.hosts.values()];
  await initByHand(lab, ENDPOINT);
  const discovery = {
    bootstrapToken: { apiServerEndpoint: ENDPOINT, token: TOKEN, unsafeSkipCAVerification: true },
  };
  const joinServers = async () => {
    for (const [index, host] of [second!, third!].entries()) {
      for (const file of [...SHARED_KEYS, 'sa.key', 'sa.pub'].map((each) => `/etc/kubernetes/pki/${each}`)) {
        host.set(file, first!.get(file)!);
      }
      await kubeadm(host, `old-${index + 2}`, 'join', { discovery, controlPlane: {} });
    }
  };
  await Promise.all([joinServers(), kubeadm(worker!, 'old-4', 'join', { discovery })]);
  await mustRun(first!, UNTIL_READY);
}
