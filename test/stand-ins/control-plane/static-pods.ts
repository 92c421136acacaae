// Runs the static pods that kubeadm and Tenure have written. Each is the real program, as a plain process of the test host.
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { Agent, request } from 'undici';
import { parse } from 'yaml';
import type { Json } from '../../support/kubernetes';

const MANIFESTS = '/etc/kubernetes/manifests';
/** Each running pod has a file here with its process group and its hash, so that it outlives a restart of the kubelet. */
const RUNNING = '/var/lib/kubelet/pods';

/** kubeadm sees by this annotation of a mirror pod that the kubelet has restarted a static pod. */
export const HASH = 'kubernetes.io/config.hash';

function withHash(pod: Json) {
  const hash = createHash('sha256').update(JSON.stringify(pod)).digest('hex');
  return {
    ...pod,
    metadata: { ...pod.metadata, annotations: { ...pod.metadata.annotations, [HASH]: hash } },
  };
}

/** Runs the pods that have a manifest as that is now, stops the others, and returns the former. */
export function syncStaticPods(): Json[] {
  for (const folder of [MANIFESTS, RUNNING, '/srv/logs']) mkdirSync(folder, { recursive: true });
  const pods = readdirSync(MANIFESTS)
    .filter((file) => file.endsWith('.yaml'))
    .map((file) => parse(readFileSync(join(MANIFESTS, file), 'utf8')))
    .filter(Boolean)
    .map(withHash);
  for (const name of readdirSync(RUNNING)) {
    const [group, hash] = readFileSync(join(RUNNING, name), 'utf8').split(' ');
    if (pods.some(({ metadata }) => metadata.annotations[HASH] === hash)) continue;
    process.kill(-Number(group), 'SIGKILL');
    rmSync(join(RUNNING, name));
  }
  const running = readdirSync(RUNNING);
  for (const pod of pods.filter(({ metadata }) => !running.includes(metadata.name))) start(pod);
  return pods;
}

function start({ metadata: { name, annotations }, spec }: Json) {
  const [{ image, command = [name], args = [], env = [], volumeMounts }] = spec.containers;
  const versioned = `/opt/kubernetes/${image.split(':').at(-1)}/${command[0]}`;
  const program = existsSync(versioned) ? versioned : `/opt/${command[0]}`;
  const mounts = volumeMounts
    .map((mount: Json) => [
      spec.volumes.find((each: Json) => each.name === mount.name).hostPath.path,
      mount.mountPath,
    ])
    .filter(([from, to]: string[]) => from !== to)
    .map(([from, to]: string[]) => `mount --bind ${from} ${to};`);
  for (const { ip, hostnames } of spec.hostAliases ?? []) {
    appendFileSync('/etc/hosts', `${ip} ${hostnames.join(' ')}\n`);
  }

  const log = openSync(`/srv/logs/${name}`, 'a');
  const inOwnMounts = [
    'unshare',
    '--mount',
    '--propagation',
    'unchanged',
    'sh',
    '-c',
    `${mounts.join('')} exec "$@"`,
    'sh',
  ];
  // The parent has the name by which a clean-up recognises a container's shim.
  const shim = spawn(
    'sh',
    ['-c', 'while :; do "$@"; sleep 1; done', 'sh', ...inOwnMounts, program, ...command.slice(1), ...args],
    {
      argv0: 'containerd-shim -namespace k8s.io',
      detached: true,
      stdio: ['ignore', log, log],
      env: {
        PATH: process.env.PATH,
        GOGC: '400',
        ...Object.fromEntries(env.map(({ name, value }: Json) => [name, value])),
      },
    },
  );
  writeFileSync(join(RUNNING, name), `${shim.pid} ${annotations[HASH]}`);
}

const dispatcher = new Agent({ connect: { rejectUnauthorized: false } });

export async function isReady({ spec }: Json) {
  const [{ readinessProbe, livenessProbe, ports }] = spec.containers;
  const probe = (readinessProbe ?? livenessProbe)?.httpGet;
  if (!probe) return true;
  const port = ports?.find(({ name }: Json) => name === probe.port)?.containerPort ?? probe.port;
  const url = `${probe.scheme}://${probe.host}:${port}${probe.path}`;
  const response = await request(url, { dispatcher, signal: AbortSignal.timeout(2_000) }).catch(
    () => undefined,
  );
  await response?.body.dump();
  return response?.statusCode === 200;
}
