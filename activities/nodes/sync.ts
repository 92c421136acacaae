// Keeps the Nodes of a cluster's Running machines as those machines have them, also a Node that has registered again.
import pLimit from 'p-limit';
import { hasStatus, ignoringStatus } from '../../kubernetes/api';
import { type ClusterClient, nodePath } from '../../kubernetes/cluster-client';
import {
  drainRecordOf,
  hasComeBack,
  isExcludedByTenure,
  leavingLoadBalancers,
  rejoinLoadBalancers,
} from '../../kubernetes/cordon';
import { holdsUpDrain, NOT_CORDONED } from '../../kubernetes/drain';
import { identityOf, machineUidOf, marksOf, nodeIn } from '../../kubernetes/identity';
import { clearForTaints } from '../../kubernetes/no-execute';
import { appliedTo, applySettings, evictingTaints, hasSettings } from '../../kubernetes/node-settings';
import { keyOf, type Node } from '../../kubernetes/objects';
import { evictablePods } from '../../kubernetes/pods';
import { serverConfigLabels } from '../../kubernetes/rancher/server-settings';
import { refOf } from '../../model/machine/ref';
import { sentenceOf } from '../../model/problem';
import type { MachineRecord } from '../../model/stored/machine';
import type { Dependencies } from '../dependencies';
import { drainRulesOf } from './drain-options';
import { ownLabelsOf, providerIdOf } from './join';

export interface WatchedCluster extends Pick<Dependencies, 'store' | 'providers'> {
  client: ClusterClient;
  nodes: ReadonlyMap<string, Node>;
}

/** Returns a text for each Node that was out of date. It is empty unless the change is refused or has to wait. */
export async function syncNodes(cluster: WatchedCluster, machines: MachineRecord[]): Promise<string[]> {
  const sync = async (machine: MachineRecord): Promise<string[]> => {
    const node = machine.status.phase === 'Running' && nodeIn(cluster.nodes, identityOf(machine));
    if (!node) return [];
    try {
      // A Node that has changed since it was read is tried again in the next round.
      return (await ignoringStatus([404, 409], syncNode(cluster, machine, node))) ?? [''];
    } catch (error) {
      if (!hasStatus(error, 400, 403, 422)) throw error;
      return [`The Node ${node.metadata.name} cannot get its labels and taints. ${sentenceOf(error)}`];
    }
  };
  const limit = pLimit(8);
  return (await Promise.all(machines.map((machine) => limit(() => sync(machine))))).flat();
}

async function syncNode(cluster: WatchedCluster, machine: MachineRecord, node: Node): Promise<string[]> {
  if (hasRegisteredAgain(node, machine)) return restore(cluster, machine, node);
  await endUndoneDrain(cluster, machine, node);
  if (isExcludedByTenure(node) && !node.spec?.unschedulable) {
    await rejoinLoadBalancers(await cluster.client.api(), node);
    return [''];
  }
  if (await labelServerConfig(cluster, machine, node)) return [''];
  const { spec, generation, initialNode } = machine;
  if (!generation || hasSettings(node, spec.node)) return [];
  const api = await cluster.client.api();
  const update = { wanted: spec.node, initial: initialNode, roles: spec.roles };
  const cleared = await clearForTaints(api, node, update, () => drainRulesOf(cluster.store, refOf(machine)));
  if (typeof cleared === 'string') return [cleared];
  await applySettings(api, cleared, update);
  return [''];
}

/** A server that an earlier release has joined lacks these labels. An adopted one got nothing from `serverConfig`. */
async function labelServerConfig(
  { client }: WatchedCluster,
  { spec, footprint }: MachineRecord,
  node: Node,
): Promise<boolean> {
  const labels =
    footprint.cluster && !spec.adopt ? serverConfigLabels(footprint.cluster.spec, spec.roles) : {};
  if (Object.keys(labels).every((key) => node.metadata.labels?.[key])) return false;
  await (await client.api()).patch(node, nodePath(node.metadata.name), { metadata: { labels } });
  return true;
}

/** A kubelet cannot give its Node a role, and an adopted host's kubelet does not know its machine. */
function hasRegisteredAgain(node: Node, { metadata, spec }: MachineRecord): boolean {
  if (machineUidOf(node) !== metadata.uid) return true;
  if (spec.adopt) return appliedTo(node) === undefined;
  return spec.roles!.some((role) => node.metadata.labels?.[`node-role.kubernetes.io/${role}`] === undefined);
}

/** Gives a Node what its machine's create or adoption had given the one before it. */
async function restore(
  { store, providers, client }: WatchedCluster,
  { metadata: { name, uid } }: MachineRecord,
  node: Node,
): Promise<string[]> {
  // The list lags, and a machine that has just let go of its Node must not take it back.
  const machine = await store.machines.read(name, uid);
  if (machine?.status.phase !== 'Running') return [];
  const { spec, status, initialNode } = machine;
  const ref = refOf(machine);
  const marks = marksOf(uid);
  const first = initialNode ?? spec.node;
  const providerID = node.spec?.providerID
    ? undefined
    : // The Node can do without it, so a provider that is away holds nothing up.
      await providerIdOf(providers, ref).catch(() => undefined);
  const excluded = shouldBeCordoned(status) ? leavingLoadBalancers(node) : {};
  await applySettings(await client.api(), node, {
    // Its kubelet has registered with the taints of its join. Later edits follow in the next round.
    wanted: appliedTo(node) ?? { labels: spec.node?.labels, taints: first?.taints },
    initial: { ...first, taints: spec.adopt ? evictingTaints(first) : first?.taints },
    roles: spec.roles,
    marks: {
      ...marks,
      labels: { ...excluded, ...ownLabelsOf(node, ref), ...spec.node?.labels, ...marks.labels },
    },
    spec: {
      providerID,
      unschedulable: shouldBeCordoned(status) || undefined,
    },
  });
  return [''];
}

/** A reboot that is queued has not cordoned its Node yet, and one that has been made is about to uncordon it. */
function shouldBeCordoned({ maintenance, step = '' }: MachineRecord['status']): boolean {
  if (!maintenance || maintenance.state === 'Uncordoning') return false;
  if (maintenance.state === 'Draining' || maintenance.state === 'Drained') return true;
  const steps = ['cordonNode', 'drainNode', 'waitForVolumes', 'waitForRebootTurn'];
  return [...steps, 'waitForUpgradeTurn', 'upgradeHost'].includes(step);
}

/** An uncordon in Kubernetes ends a maintenance. A machine is Drained only for as long as no pod would have to leave its Node. */
async function endUndoneDrain(
  { store, client }: WatchedCluster,
  machine: MachineRecord,
  cached: Node,
): Promise<void> {
  const { metadata, status } = machine;
  if (!status.maintenance) return;
  const isDrained = status.maintenance.state === 'Drained';
  if (!isDrained) {
    // Only its saga knows whether it has cordoned the Node already.
    const current = cached.spec?.unschedulable
      ? undefined
      : await store.machines.read(metadata.name, metadata.uid);
    if (!current?.status.waitingFor.includes(NOT_CORDONED)) return;
  }
  const ref = refOf(machine);
  const node = await client.nodeOf(ref);
  if (!node || hasRegisteredAgain(node, machine)) return;
  const { since, problem } = status.maintenance;
  const report = (reason: string, goesOn: boolean): Promise<void> =>
    store.machines.observe(metadata.name, { uid: metadata.uid, drainUndone: { since, reason, goesOn } });
  if (!node.spec?.unschedulable) return report('Its Node was uncordoned in Kubernetes.', false);
  // A drain that has a problem has said already that pods may be left, and a pause begins no new drain.
  if (!isDrained || problem || (await store.pause.current())) return;
  const pods = await evictablePods(await client.api(), node.metadata.name);
  const rules = pods.length > 0 ? await drainRulesOf(store, ref) : [];
  const newcomer = pods.find(
    (pod) => holdsUpDrain(pod, node, rules, store.clock) && !hasComeBack(pod, drainRecordOf(node)),
  );
  if (newcomer) await report(`The pod ${keyOf(newcomer)} has come to its Node.`, true);
}
