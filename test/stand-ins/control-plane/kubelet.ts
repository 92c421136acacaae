// Stands in for the kubelet of a test host on which the real kubeadm runs. It runs the static pods, does the TLS
// bootstrap, registers its Node, and reports the mirror pods from which kubeadm learns where etcd is. Its Node is Ready
// only while it has a pod of the network plug-in.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { networkInterfaces } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse, stringify } from 'yaml';
import { systemClock } from '../../../io/clock';
import { ignoringStatus, KubeApi } from '../../../kubernetes/api';
import { parseKubeconfig } from '../../../kubernetes/kubeconfig';
import type { Json } from '../../support/kubernetes';
import { HASH, isReady, syncStaticPods } from './static-pods';

if (!existsSync('/etc/tenure-test-host')) throw new Error('This runs only in a test host.');

const read = (file: string) => readFileSync(file, 'utf8').trim();
const connect = (file: string) => new KubeApi(parseKubeconfig(read(file), { file }), systemClock);
const flag = (name: string) =>
  new RegExp(`--${name}=([^ "]*)`).exec(read('/var/lib/kubelet/kubeadm-flags.env'))?.[1];
const MERGE = { 'content-type': 'application/merge-patch+json' };
const MIRROR = 'kubernetes.io/config.mirror';
const KUBECONFIG = '/etc/kubernetes/kubelet.conf';
const name = flag('hostname-override')!;
/** A kubelet has the version that was installed when it started. */
const kubeletVersion = read(existsSync('/srv/kubelet-version') ? '/srv/kubelet-version' : '/srv/version');

async function bootstrap() {
  const file = '/etc/kubernetes/bootstrap-kubelet.conf';
  const [api, keyFile] = [connect(file), '/var/lib/kubelet/client.key'];
  const newRequest = `req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -config /dev/null -keyout ${keyFile} -subj`;
  const request = execFileSync(
    'openssl',
    [...newRequest.split(' '), `/O=system:nodes/CN=system:node:${name}`],
    { stdio: 'pipe' },
  );
  const path = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
  const spec = {
    request: request.toString('base64'),
    signerName: 'kubernetes.io/kube-apiserver-client-kubelet',
    usages: ['digital signature', 'client auth'],
  };
  let csr = await api.call<Json>('POST', path, { body: { metadata: { generateName: 'node-csr-' }, spec } });
  while (!csr.status?.certificate) {
    csr = await sleep(200).then(() => api.call('GET', `${path}/${csr.metadata.name}`));
  }
  const config = parse(read(file));
  config.users[0].user = {
    'client-certificate-data': csr.status.certificate,
    'client-key-data': btoa(read(keyFile)),
  };
  writeFileSync(`${KUBECONFIG}.new`, stringify(config));
  renameSync(`${KUBECONFIG}.new`, KUBECONFIG);
}

let reported = { ready: false, since: new Date().toISOString(), at: 0 };

function nodeStatus() {
  const { ready, since } = reported;
  return {
    nodeInfo: { kubeletVersion },
    addresses: [{ type: 'InternalIP', address: networkInterfaces().eth0![0]!.address }],
    capacity: { pods: '110', cpu: '2', memory: '4Gi' },
    conditions: [
      {
        type: 'Ready',
        status: ready ? 'True' : 'False',
        message: ready ? '' : 'cni plugin not initialized',
        lastHeartbeatTime: new Date().toISOString(),
        lastTransitionTime: since,
      },
    ],
  };
}

async function register(api: KubeApi) {
  const labels = Object.fromEntries(
    `${flag('node-labels')},kubernetes.io/os=linux,kubernetes.io/hostname=${name}`
      .split(',')
      .map((pair) => pair.split('=')),
  );
  await ignoringStatus(
    [409],
    api.call('POST', '/api/v1/nodes', { body: { metadata: { name, labels }, status: nodeStatus() } }),
  );
  return api.call<Json>('GET', `/api/v1/nodes/${name}`);
}

/** The node controller takes this mark off the pods of a Node that is not Ready, and a kubelet puts it back. */
const isMarkedReady = ({ status }: Json) =>
  status.conditions?.some((each: Json) => each.type === 'Ready' && each.status === 'True');

async function sync(api: KubeApi, node: Json, staticPods: Json[]) {
  const { items: pods } = await api.list<Json>('/api/v1/pods', {
    query: { fieldSelector: `spec.nodeName=${name}` },
  });
  const ready = pods.some(({ metadata }) => metadata.labels?.app === 'network');
  if (ready !== reported.ready || Date.now() - reported.at > 10_000) {
    reported = {
      ready,
      since: ready === reported.ready ? reported.since : new Date().toISOString(),
      at: Date.now(),
    };
    await api.call('PATCH', `/api/v1/nodes/${name}/status`, {
      body: { status: nodeStatus() },
      headers: MERGE,
    });
  }

  for (const { metadata, spec } of staticPods) {
    if (pods.some((pod) => pod.metadata.name === `${metadata.name}-${name}`)) continue;
    const ownerReferences = [
      { apiVersion: 'v1', kind: 'Node', name, uid: node.metadata.uid, controller: true },
    ];
    const annotations = { ...metadata.annotations, [MIRROR]: metadata.name };
    const body = {
      metadata: { ...metadata, name: `${metadata.name}-${name}`, annotations, ownerReferences },
      spec: { ...spec, nodeName: name },
    };
    await api.call('POST', '/api/v1/namespaces/kube-system/pods', { body });
  }
  for (const pod of pods) {
    const path = `/api/v1/namespaces/${pod.metadata.namespace}/pods/${pod.metadata.name}`;
    const hash = pod.metadata.annotations?.[HASH];
    const isOutdated = hash && !staticPods.some(({ metadata }) => metadata.annotations[HASH] === hash);
    if (pod.metadata.deletionTimestamp || isOutdated) {
      await api.call('DELETE', path, { body: { gracePeriodSeconds: 0 } });
    } else if (!isMarkedReady(pod) && (!pod.metadata.annotations?.[MIRROR] || (await isReady(pod)))) {
      const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
      await api.call('PATCH', `${path}/status`, { body: { status }, headers: MERGE });
    } else if (pod.status.phase !== 'Running') {
      // An upgrade waits for this. The tests' etcd is too old for kubeadm's probe, and so is never ready.
      await api.call('PATCH', `${path}/status`, { body: { status: { phase: 'Running' } }, headers: MERGE });
    }
  }
}

async function main() {
  let staticPods = syncStaticPods();
  setInterval(() => {
    try {
      staticPods = syncStaticPods();
    } catch (error) {
      // An upgrade has just moved a manifest.
      if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
    }
  }, 500);
  createServer((_, response) => response.end('ok')).listen(10248, '127.0.0.1');
  let [api, node]: [KubeApi?, Json?] = [];
  for (; ; await sleep(1_000)) {
    try {
      if (!existsSync(KUBECONFIG)) await bootstrap();
      api ??= connect(KUBECONFIG);
      await sync(api, (node ??= await register(api)), staticPods);
    } catch (error) {
      console.error(String(error));
    }
  }
}

void main();
