// Runs the static pods that kubeadm and Tenure have written. Each is the real program, as a plain process of the test host.
import { spawn } from 'node:child_process';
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
/** Each running pod has a file here with its process group, so that it outlives a restart of the kubelet. */
const RUNNING = '/var/lib/kubelet/pods';

/** Starts the pods that have a manifest, stops the others, and returns the former. */
export function syncStaticPods(): Json[] {
  for (const folder of [MANIFESTS, RUNNING, '/srv/logs']) mkdirSync(folder, { recursive: true });
  const pods = readdirSync(MANIFESTS)
    .filter((file) => file.endsWith('.yaml'))
    .map((file) => parse(readFileSync(join(MANIFESTS, file), 'utf8')))
    .filter(Boolean);
  const running = readdirSync(RUNNING);
  for (const name of running.filter((each) => !pods.some(({ metadata }) => metadata.name === each))) {
    process.kill(-Number(readFileSync(join(RUNNING, name), 'utf8')), 'SIGKILL');
    rmSync(join(RUNNING, name));
  }
  for (const pod of pods.filter(({ metadata }) => !running.includes(metadata.name))) start(pod);
  return pods;
}

function start({ metadata: { name }, spec }: Json) {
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
  writeFileSync(join(RUNNING, name), String(shim.pid));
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
