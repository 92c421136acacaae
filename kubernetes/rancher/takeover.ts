// Reads the settings and the keys of an RKE2 or k3s cluster.
import { Agent, request } from 'undici';
import type { Secrets } from '../../io/secrets';
import type { ClusterSpec } from '../../model/cluster/schema';
import { LIMITS } from '../../model/limits';
import { messageOf } from '../../model/problem';
import { someOf } from '../../model/text';
import type { KubeApi } from '../api';
import type { FoundKeys, FoundSettings } from '../distribution';
import { endpointAt, joinAddress, joinCa } from '../join/address';
import { type Join, toYaml } from '../join/request';
import type { Node } from '../objects';
import { filesNamedBy, type Flag, type NamedFiles } from '../takeover/host-files';
import { ETCD_ROLE } from './api-servers';
import { passwordOf } from './token';

/** The settings that describe one server, or say how it has joined. */
const OF_ONE_SERVER =
  /^(server|config|data-dir|token(-file)?|cluster-(init|reset.*)|with-node-id|node-(name|label|taint|ip|(in|ex)ternal-.*)|(advertise|bind)-address|disable-(etcd|apiserver|controller-manager|scheduler))$/;
/** The annotation hides most of these, and none may reach a history. */
const SECRET = /(^|-)(token|secret-key|access-key|auth)$/;
const TIMEOUT_MS = 10_000;

/** Takes arguments such as `["server", "--cni", "cilium", "--kubelet-arg", "--v=2"]`, and returns them as in config.yaml. */
export function configIn(args: string[]): Record<string, unknown> {
  const values = new Map<string, unknown[]>();
  for (let index = 0; index < args.length; index++) {
    const [, name] = /^--(\w[\w-]*)$/.exec(args[index]!) ?? [];
    if (!name) continue;
    const next = args[index + 1];
    const hasValue = next !== undefined && (name.endsWith('-arg') || !next.startsWith('-'));
    const value = hasValue ? args[++index]! : 'true';
    if (/^-*provider-id=/.test(value)) continue;
    values.set(name, [
      ...(values.get(name) ?? []),
      ['true', 'false'].includes(value) ? value === 'true' : value,
    ]);
  }
  return Object.fromEntries([...values].map(([name, all]) => [name, all.length > 1 ? all : all[0]]));
}

/** These variables are not named after their settings. Those without one describe a single server. */
const VARIABLES: Record<string, string | undefined> = {
  CIS_PROFILE: 'profile',
  KUBECONFIG_GROUP: 'write-kubeconfig-group',
  KUBECONFIG_MODE: 'write-kubeconfig-mode',
  KUBECONFIG_OUTPUT: 'write-kubeconfig',
  CONFIG_FILE: undefined,
  DATA_DIR: undefined,
  URL: undefined,
};

/** Takes variables such as `{"RKE2_CNI": "cilium"}`, and returns them as arguments. */
function argumentsIn(environment: Record<string, string>): string[] {
  return Object.entries(environment).flatMap(([variable, value]) => {
    const key = variable.replace(/^[^_]+_/, '');
    const name = key in VARIABLES ? VARIABLES[key] : key.toLowerCase().replaceAll('_', '-');
    return name && value ? [`--${name}`, value] : [];
  });
}

/** A setting can name a file itself, or in a component's flag. RKE2's mounts are like `/on/host:/in/pod:ro`. */
function filesOf({ distribution }: ClusterSpec, config: Record<string, unknown>): NamedFiles {
  const settings = Object.entries(config).flatMap(([name, values]) =>
    [values].flat().map((value): Flag => [name, String(value)]),
  );
  const flags = settings.map(([name, value]): Flag => {
    const [, flag, given = ''] = (name.endsWith('-arg') && /^-*([^=]+)=(.*)$/.exec(value)) || [];
    return flag ? [flag, given] : [name, value];
  });
  const mounts = settings
    .filter(([name]) => name.endsWith('-extra-mount'))
    .flatMap(([, value]) => value.split(',').map((mount) => mount.split(':')))
    .map(([hostPath = '', mountPath = hostPath]) => ({ hostPath, mountPath }));
  // No setting shows whether a server has this file, which it reads unless it is given another.
  const ifPresent = config['private-registry'] ? [] : [`/etc/rancher/${distribution}/registries.yaml`];
  return { ...filesNamedBy(flags, mounts), ifPresent };
}

/** Each server records its arguments, with those from its files, in an annotation. The oldest API server's count. */
export async function readSettings(api: KubeApi, spec: ClusterSpec, servers: Node[]): Promise<FoundSettings> {
  const { distribution } = spec;
  const annotationOf = ({ metadata }: Node, name: string): string | undefined =>
    metadata.annotations?.[`${distribution}.io/${name}`];
  const oldest = servers.find(
    (node) =>
      annotationOf(node, 'node-args') && node.metadata.labels?.['node-role.kubernetes.io/control-plane'],
  );
  if (!oldest) {
    return {
      obstacles: [
        `No server has the annotation ${distribution}.io/node-args, so this is not ${distribution}.`,
      ],
    };
  }
  const all = {
    ...configIn(argumentsIn(JSON.parse(annotationOf(oldest, 'node-env') ?? '{}') as Record<string, string>)),
    ...configIn(JSON.parse(annotationOf(oldest, 'node-args')!) as string[]),
  };
  const shared = Object.entries(all).filter(([name]) => !OF_ONE_SERVER.test(name));
  const hidden = shared
    .filter(([name]) => SECRET.test(name) && name !== 'agent-token' && !spec.serverConfig?.[name])
    .map(([name]) => name);
  const config = Object.fromEntries(shared.filter(([name]) => !SECRET.test(name)));

  const dataDir = (all['data-dir'] ?? dataDirOf(spec)) as string;
  const obstacles = [
    'datastore-endpoint' in all
      ? 'Its datastore is external. Tenure can look after only the embedded etcd.'
      : !servers.some(({ metadata }) => metadata.labels?.[ETCD_ROLE]) &&
        'It keeps its data in SQLite. Restart its server once with cluster-init, which moves the data to etcd.',
    dataDir !== dataDirOf(spec) && `Its data-dir is ${dataDir}, and Tenure supports only ${dataDirOf(spec)}.`,
  ];
  const warnings = [
    hidden.length > 0 &&
      `Tenure cannot read the servers' ${someOf(hidden)}. A new server gets that only from serverConfig or from its image.`,
  ];
  const endpoint = endpointAt(joinAddress(spec, api.kubeconfig));
  const apiPort = spec.joinAddress ? 6443 : Number(new URL(api.kubeconfig.server).port || 443);
  const range = (name: string, usual: string): string => [(all[name] ?? usual) as string].flat().join();
  return {
    obstacles: obstacles.filter((each) => typeof each === 'string'),
    found: {
      // RKE2's nodes join at its supervisor, which has a port of its own.
      endpoint: distribution === 'rke2' ? { ...endpoint, port: apiPort } : endpoint,
      network: {
        pods: range('cluster-cidr', '10.42.0.0/16'),
        services: range('service-cidr', '10.43.0.0/16'),
      },
      config,
      warnings: warnings.filter((each) => typeof each === 'string'),
    },
    files: filesOf(spec, config),
  };
}

const dataDirOf = ({ distribution }: ClusterSpec): string => `/var/lib/rancher/${distribution}`;

export const filesToFetch = (spec: ClusterSpec): string[] =>
  spec.serverToken ? [] : [`${dataDirOf(spec)}/server/token`];

/**
 * A server without an `agent-token` takes the server token for it, and would lock out the agents that have joined with
 * their own. `passwords` has comma-separated lines that begin with a password and its user.
 */
export function agentTokenFiles({ distribution }: ClusterSpec, passwords: string): Join['files'] {
  const [agent, server] = ['node', 'server'].map((user) =>
    new RegExp(`^(.*),${user},${user},[^,]*$`, 'm')
      .exec(passwords)?.[1]
      ?.replace(/^"(.*)"$/, '$1')
      .replaceAll('""', '"'),
  );
  if (!agent || agent === server) return [];
  // It comes before the file that has `serverConfig`, which can so replace it.
  const path = `/etc/rancher/${distribution}/config.yaml.d/89-tenure-agent-token.yaml`;
  return [{ path, content: toYaml({ 'agent-token': agent }) }];
}

/** Asks the supervisor for the keys with the server token, as a joining server does. That also proves the token. */
export async function readKeys(
  api: KubeApi,
  spec: ClusterSpec,
  secrets: Secrets,
  [fetched]: string[],
): Promise<FoundKeys> {
  const serverToken = (fetched ?? (await secrets.lines(spec.serverToken!))).trim();
  const url = `https://${joinAddress(spec, api.kubeconfig)}/v1-${spec.distribution}/server-bootstrap`;
  const ca = await joinCa(spec, api.kubeconfig, secrets);
  const dispatcher = new Agent({ connect: { ca }, maxResponseSize: LIMITS.replyBytes });
  try {
    const { statusCode, body } = await request(url, {
      dispatcher,
      headers: {
        authorization: `Basic ${Buffer.from(`server:${passwordOf(serverToken)}`).toString('base64')}`,
      },
      signal: api.clock.timeout(TIMEOUT_MS),
    });
    if (statusCode === 401 || statusCode === 403) throw new Error('it refuses the server token');
    if (statusCode !== 200) throw new Error(`HTTP ${statusCode}`);
    // The parser would quote what it cannot read.
    const files = (await body.json().catch(() => ({}))) as Record<string, { Content?: string } | undefined>;
    const file = (name: string): string => {
      if (!files[name]?.Content) throw new Error(`its answer has no ${name}`);
      return Buffer.from(files[name].Content, 'base64').toString();
    };
    const pair = (name: string): FoundKeys['serverCa'] => ({ cert: file(name), key: file(`${name}Key`) });
    return {
      serverCa: pair('ServerCA'),
      clientCa: pair('ClientCA'),
      frontProxyCa: pair('RequestHeaderCA'),
      etcdCa: pair('ETCDServerCA'),
      etcdPeerCa: pair('ETCDPeerCA'),
      serviceAccountKey: file('ServiceKey'),
      serverToken,
      hostFiles: files.PasswdFile?.Content ? agentTokenFiles(spec, file('PasswdFile')) : [],
    };
  } catch (error) {
    throw new Error(`${url} has not given the keys: ${messageOf(error)}`, { cause: error });
  } finally {
    await dispatcher.destroy();
  }
}
