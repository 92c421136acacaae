// Fetches files from a control-plane host on which Tenure cannot log in, by a pod that lives for a few seconds.
//
// A pod's output goes to log collectors, so the pod encrypts the files to a key that never leaves this process. It pulls
// nothing: it takes an image that the Node has, and runs the host's own shell and openssl.
import { constants, createDecipheriv, pbkdf2Sync, privateDecrypt } from 'node:crypto';
import { dirname } from 'node:path/posix';
import { shortened, someOf } from '../../model/text';
import { hasStatus, type KubeApi } from '../api';
import { newKey, publicKeyOf } from '../managed/certificates';
import type { Node, Pod } from '../objects';
import { podsOn } from '../pods';

const PODS = '/api/v1/namespaces/kube-system/pods';
const NAME = 'tenure-read-keys';
const DEADLINE_SECONDS = 120;
const ITERATIONS = 1_000;

/** It prints a random password, encrypted to `PUBLIC_KEY`, and then the files, encrypted with that password. A missing file is an empty line. */
export const SEAL_FILES = `set -eu
PASSWORD=$(openssl rand -hex 32)
export PASSWORD
printf %s "$PUBLIC_KEY" | { printf %s "$PASSWORD" | openssl pkeyutl -encrypt -pubin -inkey /dev/fd/3 -pkeyopt rsa_padding_mode:oaep; } 3<&0 | openssl base64 -A
echo
for file; do [ ! -e "$file" ] || openssl base64 -A -in "$file" || exit; echo; done | openssl enc -aes-256-cbc -pbkdf2 -iter ${ITERATIONS} -md sha256 -pass env:PASSWORD -a -A
echo`;

/** Reads the output of {@link SEAL_FILES}. */
export function openFiles(output: string, key: string): string[] {
  const [wrapped, sealed] = output
    .trim()
    .split('\n')
    .slice(-2)
    .map((line) => Buffer.from(line, 'base64'));
  const password = privateDecrypt({ key, padding: constants.RSA_PKCS1_OAEP_PADDING }, wrapped!);
  // openssl writes the word Salted__, the salt, and then the encrypted text.
  const derived = pbkdf2Sync(password, sealed!.subarray(8, 16), ITERATIONS, 48, 'sha256');
  const decipher = createDecipheriv('aes-256-cbc', derived.subarray(0, 32), derived.subarray(32));
  const lines = Buffer.concat([decipher.update(sealed!.subarray(16)), decipher.final()]).toString();
  return lines
    .split('\n')
    .slice(0, -1)
    .map((line) => Buffer.from(line, 'base64').toString());
}

async function podFor(api: KubeApi, node: Node, paths: string[], publicKey: string): Promise<object> {
  const running = (await podsOn(api, node.metadata.name)).filter(({ status }) => status?.phase === 'Running');
  const image = running[0]?.spec.containers[0]?.image ?? node.status?.images?.[0]?.names?.at(-1);
  if (!image) {
    throw new Error(`The Node ${node.metadata.name} shows no image with which a pod could run there.`);
  }
  // The files are apart from the programs, because a folder such as /etc must not hide the container's own.
  const mounts = [
    ...['/usr', '/bin', '/lib', '/lib64'].map((path) => ({ path, mountPath: path })),
    ...[...new Set(paths.map((path) => dirname(path)))].map((path) => ({ path, mountPath: `/host${path}` })),
  ];
  return {
    metadata: { name: NAME },
    spec: {
      nodeName: node.metadata.name,
      hostNetwork: true,
      restartPolicy: 'Never',
      activeDeadlineSeconds: DEADLINE_SECONDS,
      automountServiceAccountToken: false,
      tolerations: [{ operator: 'Exists' }],
      containers: [
        {
          name: 'read',
          image,
          imagePullPolicy: 'IfNotPresent',
          command: ['/bin/sh', '-c', SEAL_FILES, 'sh', ...paths.map((path) => `/host${path}`)],
          env: Object.entries({
            PUBLIC_KEY: publicKey,
            PATH: '/usr/bin:/bin',
            OPENSSL_CONF: '/dev/null',
          }).map(([name, value]) => ({ name, value })),
          securityContext: {
            runAsUser: 0,
            allowPrivilegeEscalation: false,
            seLinuxOptions: { type: 'spc_t' },
          },
          volumeMounts: mounts.map(({ mountPath }, index) => ({
            name: `host-${index}`,
            mountPath,
            readOnly: true,
          })),
        },
      ],
      volumes: mounts.map(({ path }, index) => ({ name: `host-${index}`, hostPath: { path } })),
    },
  };
}

/** Says why the cluster would refuse the pod, if it would. */
export async function whyPodIsRefused(
  api: KubeApi,
  node: Node,
  paths: string[],
): Promise<string | undefined> {
  const body = await podFor(api, node, paths, '');
  return api.call('POST', PODS, { body, query: { dryRun: 'All' } }).then(
    () => undefined,
    (error: unknown) => {
      if (hasStatus(error, 409)) return undefined;
      if (!hasStatus(error, 400, 403, 422)) throw error;
      return `Tenure needs ${someOf(paths)} from a control-plane host, and may not fetch them with a pod. Let the Cluster's kubeconfig create, get and delete pods in kube-system, and get their logs. ${error.message}`;
    },
  );
}

export async function readFilesByPod(api: KubeApi, node: Node, paths: string[]): Promise<string[]> {
  const [key, path] = [await newKey(), `${PODS}/${NAME}`];
  const leftover = await api.find<Pod>(path);
  if (leftover) await api.delete(leftover, path);
  const created = await api.call<Pod>('POST', PODS, {
    body: await podFor(api, node, paths, publicKeyOf(key)),
  });
  try {
    for (const until = api.clock.now() + DEADLINE_SECONDS * 1_000; api.clock.now() < until;) {
      await api.clock.sleep(500);
      const { status } = await api.call<Pod>('GET', path);
      if (status?.phase === 'Succeeded') return openFiles(await api.text(`${path}/log`, {}), key);
      if (status?.phase !== 'Failed') continue;
      const output = await api.text(`${path}/log`, {}).catch(() => '');
      const cause =
        output.trim() || (status.containerStatuses?.[0]?.state?.terminated?.message ?? status.message);
      throw new Error(
        `The pod ${NAME} has failed on ${node.metadata.name}: ${shortened(cause ?? 'it does not say why', 300)}`,
      );
    }
    throw new Error(
      `The pod ${NAME} has not run on ${node.metadata.name} within ${DEADLINE_SECONDS} seconds.`,
    );
  } finally {
    await api.delete(created, path);
  }
}
