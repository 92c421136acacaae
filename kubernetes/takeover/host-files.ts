// The files that a control plane's flags name, such as an encryption configuration. Only its hosts have them, so a
// takeover seals them with the keys, and each new control-plane host gets them with the keys.
import { dirname, isAbsolute, join, normalize, resolve } from 'node:path/posix';
import { quote } from '../../io/shell';
import { LIMITS } from '../../model/limits';
import { writeFileCommand } from '../join/render';
import type { Join } from '../join/request';

export type Flag = readonly [name: string, value: string];

/** Where the components look for files, and where the host has those. */
export interface Mount {
  hostPath: string;
  mountPath: string;
}

export interface NamedFiles {
  paths: string[];
  /** These are taken if the host has them. */
  ifPresent: string[];
  mounts: Mount[];
  /** The host paths that are mounted for something that no flag names, such as a socket. */
  volumes: string[];
}

const NAMES_A_FILE = /(file|config|conf|-key|-certificate|-authority|^private-registry)$/;
const IS_WRITTEN_OR_LOCAL = /^(log-file|write-kubeconfig|resolv-conf)$/;
/** The distribution or the operating system makes these on each host. */
const OF_EACH_HOST = [
  /^\/etc\/kubernetes\/(admin|super-admin|controller-manager|scheduler|kubelet)\.conf$/,
  /^\/etc\/kubernetes\/pki\/(etcd\/)?(ca|sa|apiserver(-(etcd|kubelet)-client)?|front-proxy-(ca|client)|server|peer)\.(crt|key|pub)$/,
  /^\/var\/lib\/rancher\/\w+\/(server\/(tls|cred)|agent)\//,
  /^\/etc\/rancher\/(rke2\/rke2|k3s\/k3s)\.yaml$/,
  /\/(ca-certificates|ca-bundle)\.crt$/,
];
/** Every host has these volumes, from its operating system or from kubeadm. */
const COMMON_VOLUMES = [
  /^\/etc\/(ssl(\/certs)?|pki(\/ca-trust|\/tls(\/certs)?)?|localtime|timezone|hosts|resolv\.conf)$/,
  /^\/(etc|usr(\/local)?\/share)\/ca-certificates$/,
  /^\/etc\/kubernetes\/pki(\/etcd)?$/,
  /\/kubelet-plugins\/volume\/exec$/,
];
const NAMES_A_LOG = /(^|-)log-(path|file|dir)$/;
/** The fields by which an admission configuration, a kubeconfig or registries.yaml names another file. */
const REFERENCE =
  /^[ \t-]*(?:path|kubeConfigFile|certificate-authority|client-certificate|client-key|tokenFile|(?:ca|cert|key)_file): +["']?([\w./@+-]+)["']?[ \t]*(?:#.*)?$/gm;

const isShared = (path: string): boolean => !OF_EACH_HOST.some((pattern) => pattern.test(path));

const isWithin = (path: string, folder: string): boolean => `${path}/`.startsWith(join(folder, '/'));

export const isCommonVolume = (hostPath: string): boolean =>
  !isShared(hostPath) || COMMON_VOLUMES.some((pattern) => pattern.test(resolve(hostPath)));

function onHost(path: string, mounts: Mount[]): string {
  const [mount] = mounts
    .filter(({ mountPath }) => isWithin(path, mountPath))
    .sort((one, other) => other.mountPath.length - one.mountPath.length);
  return mount ? join(mount.hostPath, path.slice(join(mount.mountPath, '/').length)) : normalize(path);
}

export function filesNamedBy(flags: Flag[], mounts: Mount[]): NamedFiles {
  const paths = flags
    .filter(
      ([name, value]) => NAMES_A_FILE.test(name) && !IS_WRITTEN_OR_LOCAL.test(name) && isAbsolute(value),
    )
    .map(([, value]) => onHost(value, mounts));
  const logs = flags.filter(([name]) => NAMES_A_LOG.test(name)).map(([, value]) => onHost(value, mounts));
  const volumes = mounts
    .map(({ hostPath }) => resolve('/', hostPath))
    .filter(
      (volume) => !isCommonVolume(volume) && ![...paths, ...logs].some((path) => isWithin(path, volume)),
    );
  return {
    paths: [...new Set(paths.filter(isShared))],
    ifPresent: [],
    mounts,
    volumes: [...new Set(volumes)],
  };
}

/** Reads those files, and the files that they name. `read` gives '' for one of `ifPresent` that the host lacks. */
export async function readHostFiles(
  { paths, ifPresent, mounts }: NamedFiles,
  read: (paths: string[]) => Promise<string[]>,
): Promise<Join['files']> {
  const files: Join['files'] = [];
  const asked = new Set<string>();
  for (let next = [...paths, ...ifPresent]; next.length > 0;) {
    const contents = await read(next);
    for (const [index, path] of next.entries()) {
      asked.add(path);
      if (contents[index]) files.push({ path, content: contents[index] });
    }
    const binary = files.find(({ content }) => content.includes('\0') || content.includes('\uFFFD'));
    if (binary) throw new Error(`The control plane needs ${binary.path}, and Tenure can keep only text.`);
    if (Buffer.byteLength(JSON.stringify(files)) > LIMITS.hostFileBytes) {
      throw new Error(`The files that the control plane needs have more than ${LIMITS.hostFileBytes} bytes.`);
    }
    const named = files.flatMap(({ path, content }) =>
      [...content.matchAll(REFERENCE)].map(([, other = '']) =>
        isAbsolute(other) ? onHost(other, mounts) : join(dirname(path), other),
      ),
    );
    next = [...new Set(named)].filter((path) => isShared(path) && !asked.has(path));
  }
  return files;
}

/**
 * Shell lines that write each file which the host does not have from its image or its user data. `list` gets their
 * paths, for the clean-up of a bare-metal host.
 */
export function writeMissingFiles(files: Join['files'], list: string): string[] {
  return files.flatMap((file) => [
    `if [ ! -e ${quote(file.path)} ]; then`,
    `printf '%s\\n' ${quote(file.path)} >>${quote(list)}`,
    writeFileCommand(file),
    'fi',
  ]);
}
