// A restored etcd is the cluster's past. This brings its Nodes, fences and join tokens up to the machines as they are now.
import pLimit from 'p-limit';
import { unmarkNode } from '../../kubernetes/adoption/node';
import type { KubeApi } from '../../kubernetes/api';
import { nodePath } from '../../kubernetes/cluster-client';
import { SECRETS } from '../../kubernetes/cluster-connection';
import { cordon, drainRecordOf, uncordon } from '../../kubernetes/cordon';
import { distributionOf } from '../../kubernetes/distributions';
import { fence, fencedAmong, liftFence } from '../../kubernetes/fence';
import { readNodes } from '../../kubernetes/health';
import { identityOf, isNodeOf, machineUidOf, nodeIn } from '../../kubernetes/identity';
import { revokeToken } from '../../kubernetes/join/token';
import { setUpCluster } from '../../kubernetes/managed/set-up';
import { reclaim } from '../../kubernetes/node-settings';
import { isServerNode, type Node, type Secret } from '../../kubernetes/objects';
import { createNode, removeNode } from '../../kubernetes/restore/nodes';
import { isStarting } from '../../model/cluster/managed/inventory';
import { hasGivenUpOrphan } from '../../model/machine/record';
import { type MachineRef, refOf } from '../../model/machine/ref';
import { isServer, UID_LABEL } from '../../model/machine/roles';
import type { MachineRecord } from '../../model/stored/machine';
import { someOf } from '../../model/text';
import { mayStillRun } from '../../store/old-servers';
import type { Dependencies } from '../dependencies';
import { ownLabelsOf } from '../nodes/join';

const AT_ONCE = 8;

/** The cluster's machines, and those that have ended since the snapshot. */
interface Machines {
  live: MachineRecord[];
  ended: MachineRecord[];
}

/** `first` is the machine that has started from the snapshot. Returns what is left to wait for, and can then run again. */
export async function repairCluster(
  first: MachineRef,
  dependencies: Dependencies,
): Promise<string | undefined> {
  const { store, clusters } = dependencies;
  const { spec } = first.cluster!;
  const api = await clusters.of(first).apiFor(first);
  const cluster = await store.clusters.read(first.clusterName!);
  if (!cluster) return 'Its cluster has been deleted.';

  const live = await store.lists.all({ cluster: first.clusterName });
  const ended = [
    ...(await store.lists.deletedSince({ cluster: first.clusterName }, first.restores!.snapshot.time)),
    // These have ended a moment ago, so the list may lack them.
    ...(await Promise.all(cluster.restore!.old.map(({ name, uid }) => store.machines.read(name, uid)))),
  ].filter((record) => record !== undefined);
  const isOld = ({ metadata }: MachineRecord): boolean =>
    cluster.restore!.old.some(({ uid }) => uid === metadata.uid);
  const machines = { live: live.filter((machine) => !isOld(machine)), ended };

  // The fences come first, so that a Node which is removed afterwards stays away.
  await setUpCluster(api);
  await restoreFences(api, machines, dependencies);
  await revokeOldTokens(api, machines);
  const waitingFor = await removeOldNodes(api, first, machines, dependencies);
  if (waitingFor) return waitingFor;
  await restoreWorkerNodes(api, first, machines, dependencies);

  // The snapshot may be from before an upgrade.
  const { workerVersion } = cluster.managed!;
  await distributionOf(spec).configure?.(api, spec, first.version!);
  if (workerVersion !== first.restores!.snapshot.version) {
    await distributionOf(spec).upgradeComponents?.(api, spec, workerVersion);
  }
  return undefined;
}

async function forEach<Item>(items: Item[], work: (item: Item) => Promise<unknown>): Promise<void> {
  const limit = pLimit(AT_ONCE);
  await Promise.all(items.map((item) => limit(() => work(item))));
}

async function restoreFences(
  api: KubeApi,
  { live, ended }: Machines,
  { providers, log }: Dependencies,
): Promise<void> {
  // An instance can be adopted again under its old UID, and a host that has been cleaned can have joined again.
  const running = live.filter(({ status }) => status.phase === 'Running').map(refOf);
  await forEach(await fencedAmong(api, running), (host) => liftFence(api, host));
  const removed = ended.filter(
    ({ metadata, status }) => !status.kept && !live.some((each) => each.metadata.uid === metadata.uid),
  );
  await forEach(removed, async (machine) => {
    const cause = (await mayStillRun(providers, machine)) && (await fence(api, refOf(machine)));
    if (cause) log(`Cannot fence ${machine.metadata.name} again`, { cluster: machine.spec.cluster, cause });
  });
}

async function revokeOldTokens(api: KubeApi, { live }: Machines): Promise<void> {
  const { items } = await api.list<Secret>(SECRETS, { query: { labelSelector: UID_LABEL } });
  const joining = new Set(live.filter(isStarting).map(({ metadata }) => metadata.uid));
  const uids = items.map(({ metadata }) => metadata.labels![UID_LABEL]!).filter((uid) => !joining.has(uid));
  await forEach(uids, (uid) => revokeToken(api, uid));
}

/** A worker's Node goes only if its machine is known to have gone. Every old control-plane host is off by now. */
async function removeOldNodes(
  api: KubeApi,
  first: MachineRef,
  { live, ended }: Machines,
  { clusters }: Dependencies,
): Promise<string | undefined> {
  const { spec } = first.cluster!;
  const nodes = await readNodes(clusters.of(first), first);
  const leaving: string[] = [];
  const remove = async (node: Node): Promise<void> => {
    if (!(await removeNode(api, node, spec))) leaving.push(node.metadata.name);
  };
  await forEach([...nodes.values()], async (node) => {
    if (node.metadata.name === first.name) return;
    if (live.some((machine) => isNodeOf(node, identityOf(machine)))) return;
    if (isServerNode(node)) return remove(node);
    // A gone instance's addresses may be another host's by now.
    const owner = ended.find((machine) => isNodeOf(node, { ...identityOf(machine), addresses: undefined }));
    if (!owner || hasGivenUpOrphan(owner)) return;
    await (owner.status.kept ? unmarkNode(api, node, spec) : remove(node));
  });
  return leaving.length > 0
    ? `Waiting for the finalizers of the old Node ${someOf(leaving.sort())}.`
    : undefined;
}

/** With ordinal names, the first machine's kubelet finds an old Node of its name, and makes no other. Returns what is left to wait for. */
export async function claimOwnNode(
  first: MachineRef,
  { store, clusters }: Dependencies,
): Promise<string | undefined> {
  const { name, uid } = first;
  const { spec } = first.cluster!;
  const api = await clusters.of(first).api();
  const node = await api.find<Node>(nodePath(name));
  const waitingFor = `The API server answers. Waiting for the kubelet of ${name} to report.`;
  if (!node) return waitingFor;
  if (machineUidOf(node) !== uid) {
    // A cloud controller would delete a Node that names the old instance, and that ID cannot be changed.
    if (spec.cloudProvider && node.spec?.providerID) {
      if (!(await removeNode(api, node, spec))) return `Waiting for the finalizers of the old Node ${name}.`;
      await createNode(api, (await store.machines.read(name, uid))!);
      return waitingFor;
    }
    // Its status may still be the old kubelet's, and the machine would take that hardware and version for its own.
    await api.patch(node, `${nodePath(name)}/status`, {
      status: { nodeInfo: { systemUUID: '', kubeletVersion: '' } },
    });
    await uncordon(api, await reclaim(api, node, uid));
    return waitingFor;
  }
  return node.status?.nodeInfo?.kubeletVersion ? undefined : waitingFor;
}

async function restoreWorkerNodes(
  api: KubeApi,
  first: MachineRef,
  { live }: Machines,
  { clusters }: Dependencies,
): Promise<void> {
  const nodes = await readNodes(clusters.of(first), first);
  const since = first.restores!.snapshot.time;
  const workers = live.filter(({ spec, footprint }) => !isServer(spec.roles) && footprint.served);
  await forEach(workers, async (machine) => {
    const { metadata, status, events = [] } = machine;
    let node = nodeIn(nodes, identityOf(machine));
    // A kubelet registers only when it starts, so a Node that has joined since the snapshot would never come back.
    if (!node && status.phase === 'Running' && !status.node?.gone && !nodes.has(metadata.name)) {
      node = await createNode(api, machine, (draft) => ownLabelsOf(draft, refOf(machine)));
    }
    if (!node) return;
    node = await reclaim(api, node, metadata.uid);
    const wasUncordoned =
      drainRecordOf(node) ?? events.some(({ action, time }) => action === 'uncordon' && time > since);
    if (status.maintenance) await cordon(api, node);
    else if (node.spec?.unschedulable && wasUncordoned && !machine.deletion) await uncordon(api, node);
  });
}
