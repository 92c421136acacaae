// Looks at a cluster that Tenure is to take over, and changes nothing. A dry run and the takeover itself both ask here.
import { whyPoolLosesEndpoint } from '../../model/cluster/managed/own-address';
import type { Takeover } from '../../model/cluster/managed/takeover';
import { compareVersions, isVersion } from '../../model/cluster/managed/version';
import type { ClusterSpec } from '../../model/cluster/schema';
import type { MachineRecord } from '../../model/stored/machine';
import type { PoolRecord } from '../../model/stored/owners';
import { someOf } from '../../model/text';
import { controllerWarnings } from '../adoption/node';
import { whyRolesDiffer } from '../adoption/refusals';
import type { KubeApi } from '../api';
import { distributionOf } from '../distributions';
import { identityOf, isNodeOf, machineUidOf, sameAddress } from '../identity';
import { isReady, isServerNode, type KubeObject, type Node } from '../objects';
import type { NamedFiles } from './host-files';
import { notBroughtBy, whatWouldBeLost } from './new-hosts';
import { addedAmong, staticPodsOn } from './static-pods';

export interface Server {
  node: Node;
  machine: MachineRecord;
}

export interface Survey {
  /** All that stands in the way, a sentence or two each. */
  obstacles: string[];
  /** It may be missing if anything does. */
  found?: Omit<Takeover, 'time'>;
  /** The control-plane and etcd Nodes that are machines. */
  servers: Server[];
  files?: NamedFiles;
}

interface Records {
  machines: { read(name: string, uid: string): Promise<MachineRecord | undefined> };
  pools: { read(name: string): Promise<PoolRecord | undefined> };
}

const namesOf = (nodes: Node[]): string => someOf(nodes.map(({ metadata }) => metadata.name).sort(), 10);
export const kubeletOf = ({ status }: Node): string =>
  status?.nodeInfo?.kubeletVersion ?? 'an unknown version';

export async function surveyCluster(
  api: KubeApi,
  { name, spec }: { name: string; spec: ClusterSpec },
  records: Records,
): Promise<Survey> {
  const { items: nodes } = await api.list<Node>('/api/v1/nodes');
  const serverNodes = nodes
    .filter(isServerNode)
    .sort((one, other) => one.metadata.creationTimestamp.localeCompare(other.metadata.creationTimestamp));
  if (serverNodes.length === 0) {
    return {
      obstacles: ['The cluster has no control-plane Node, so somebody else runs its control plane.'],
      servers: [],
    };
  }
  const servers: Server[] = [];
  for (const node of serverNodes) {
    const machine =
      machineUidOf(node) && (await records.machines.read(node.metadata.name, machineUidOf(node)));
    if (!machine || machine.spec.cluster !== name || !isNodeOf(node, identityOf(machine))) continue;
    // One that is being torn down may be waiting for the key of etcd.
    const isHeld = machine.deletion ? !machine.deletion.keep : machine.status.phase === 'Running';
    if (isHeld && machine.status.phase !== 'Deleted') servers.push({ node, machine });
  }
  const strangers = serverNodes.filter((node) => !servers.some((server) => server.node === node));
  const notReady = serverNodes.filter((node) => !isReady(node));
  const staticPods = await staticPodsOn(api, serverNodes);
  const {
    obstacles,
    found,
    files,
    unrecorded = [],
  } = await distributionOf(spec).readSettings(api, spec, serverNodes, staticPods);
  const all = [
    strangers.length > 0 &&
      `The control-plane Node ${namesOf(strangers)} is not a Running machine. Adopt it with tenure adopt --cluster ${name}.`,
    notReady.length > 0 && `The control-plane Node ${namesOf(notReady)} is not Ready.`,
    ...servers.map(
      ({ node, machine }) =>
        whyRolesDiffer(node, spec, machine.spec.roles) &&
        `The Node ${node.metadata.name} has other roles than when it was adopted. Delete its machine with --keep, and adopt it again.`,
    ),
    ...obstacles,
    ...otherControllers(nodes.filter((node) => isServerNode(node) || machineUidOf(node))),
    ...(await wrongVersions(api, nodes, spec.version!)),
  ].filter((each) => typeof each === 'string');
  if (!found) return { obstacles: all, servers };

  const { metadata } = await api.call<KubeObject>('GET', '/api/v1/namespaces/kube-system');
  const { kubeVip, others } = addedAmong(staticPods, found.endpoint.host);
  const endpoint = { ...found.endpoint, virtualIp: kubeVip !== undefined };
  const { host } = endpoint;
  const { machine } =
    servers.find(({ node }) => node.metadata.name === host || sameAddress(node, { addresses: [host] })) ?? {};
  const holder = machine && !kubeVip ? { name: machine.metadata.name, uid: machine.metadata.uid } : undefined;
  const pools = await poolsOf(servers, records);
  return {
    obstacles: [
      ...all,
      ...(machine ? whyEndpointWouldGo(host, machine, pools) : []),
      ...whatWouldBeLost(pools, { unrecorded, staticPods: others, volumes: files?.volumes ?? [] }),
    ],
    servers,
    files: files && { ...files, ifPresent: notBroughtBy(pools, files.ifPresent) },
    found: { ...found, id: metadata.uid, version: spec.version!, endpoint, holder, kubeVip },
  };
}

async function poolsOf(servers: Server[], { pools }: Records): Promise<PoolRecord[]> {
  const names = new Set(servers.flatMap(({ machine }) => machine.owner?.name ?? []));
  return (await Promise.all([...names].map((name) => pools.read(name)))).filter((pool) => pool !== undefined);
}

function otherControllers(nodes: Node[]): string[] {
  const planned = nodes.filter(({ metadata }) =>
    Object.keys(metadata.labels ?? {}).some((key) => key.startsWith('plan.upgrade.cattle.io/')),
  );
  const upgrader = `The system-upgrade-controller may still upgrade ${namesOf(planned)}. Delete its Plans, and the Nodes' labels under plan.upgrade.cattle.io/.`;
  return [...nodes.flatMap(controllerWarnings).slice(0, 10), ...(planned.length > 0 ? [upgrader] : [])];
}

/** A takeover upgrades nothing, so it needs the version that the control plane has. A worker node may be older. */
async function wrongVersions(api: KubeApi, nodes: Node[], version: string): Promise<string[]> {
  const { gitVersion } = await api.call<{ gitVersion: string }>('GET', '/version');
  if (!isVersion(gitVersion, version)) {
    return [
      `The cluster runs ${gitVersion}, and not ${version}. Take it over with that version, and upgrade it afterwards.`,
    ];
  }
  const wrong = nodes.filter((node) =>
    isServerNode(node) ? !isVersion(kubeletOf(node), version) : compareVersions(kubeletOf(node), version) > 0,
  );
  const kubelets = someOf([...new Set(wrong.map(kubeletOf))]);
  return wrong.length > 0
    ? [
        `The Node ${namesOf(wrong)} runs ${kubelets}, and the API server ${version}. Finish the upgrade that is under way.`,
      ]
    : [];
}

/** An upgrade or a renewal that replaced the machine would take the cluster's address with it. */
function whyEndpointWouldGo(host: string, { metadata, owner }: MachineRecord, pools: PoolRecord[]): string[] {
  return pools
    .filter((pool) => pool.metadata.name === owner?.name && !pool.spec.inPlace)
    .map((pool) => whyPoolLosesEndpoint(host, metadata.name, pool.metadata.name));
}
