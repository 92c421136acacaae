// Why an instance or a Node cannot be adopted. The plan and the saga both ask here.
import type { ClusterSpec } from '../../model/cluster/schema';
import { hasGivenUpOrphan } from '../../model/machine/record';
import { type Role, runsEtcd } from '../../model/machine/roles';
import type { MachineRecord } from '../../model/stored/machine';
import { withFullStop } from '../../model/text';
import { notReadyCause } from '../health';
import { machineUidOf } from '../identity';
import { isReady, type Node } from '../objects';
import { type InstanceFacts, whyNotOn } from './match';
import { controllerWarnings, rolesOf } from './node';

export function whyInstanceIsRefused({
  id,
  owner,
  state,
  detail,
}: {
  id: string;
  state: string;
  detail: string;
  owner?: { uid: string; isOurs: boolean };
}): string | undefined {
  if (owner) {
    return owner.isOurs
      ? `The instance ${id} belongs to the machine ${owner.uid}.`
      : `The instance ${id} belongs to another installation of Tenure. Delete its machine there with --keep first. If that installation's data is lost, set installation in the configuration to the tag that tenure doctor names.`;
  }
  return state === 'running'
    ? undefined
    : `Only a running instance can be adopted, and ${id} is not: ${withFullStop(detail)}`;
}

/**
 * An orphan's machine gets the UID in its tags, and a UID gets only one create. Tenure does not tag it anew, because its
 * provider finds such parts as its cloud-init image by that UID.
 */
export async function whyOrphanIsRefused(
  { id, name, owner }: { id: string; name: string; owner?: { uid: string; isOurs: boolean } },
  machines: { readByUid(uid: string, likelyName: string): Promise<MachineRecord | undefined> },
): Promise<string | undefined> {
  const earlier = owner?.isOurs ? await machines.readByUid(owner.uid, name) : undefined;
  if (!earlier || !hasGivenUpOrphan(earlier)) return undefined;
  const { metadata, spec } = earlier;
  return `The instance ${id} is still an orphan. The machine ${metadata.name} did not finish adopting it, and no other can have the UID in its tags while Temporal retains that one. To adopt it now, see that ${metadata.name} is deleted, take Tenure's tags off the instance on its platform, and try again. An ssh host loses them with tenure release host ${spec.provider}/${id}, and is then kept. To destroy it: tenure delete orphan ${spec.provider}/${id}`;
}

/**
 * Only its mark vouches for an orphan's Node. An adoption that does not finish leaves the mark that it has put on, and
 * the orphan's delete would then drain and remove a Node that someone has named by mistake.
 */
export function whyNotOnOrphan(node: Node, orphan: InstanceFacts, uid: string): string | undefined {
  if (!whyNotOn(node, orphan, machineUidOf(node) === uid)) return undefined;
  return (
    whyNotOn(node, orphan, true) ??
    `Nothing shows that the Node ${node.metadata.name} runs on the instance ${orphan.id}, and spec.adopt.unverified does not count for an orphan. If you are sure, take Tenure's tags off the instance on its platform, and adopt it with that field.`
  );
}

export const noSuchNode = (cluster: string, name: string): string =>
  `The cluster ${cluster} has no Node ${name}. An adopted machine must have its Node's name.`;

export function whyRolesDiffer(node: Node, cluster: ClusterSpec, roles: Role[] = []): string | undefined {
  const actual = rolesOf(node, cluster);
  const differ =
    actual.includes('control-plane') !== roles.includes('control-plane') ||
    runsEtcd(cluster, actual) !== runsEtcd(cluster, roles);
  return differ
    ? `The Node ${node.metadata.name} has the roles ${actual.join(', ')}. Give the machine the same spec.roles.`
    : undefined;
}

export const claimedBy = (rival: string, id: string): string =>
  `The machine ${rival} has asked for the instance ${id} first.`;

/** `readDeleted` returns the Deleted machine with this UID, if there is one. */
export async function whyNodeIsRefused(
  node: Node,
  machines: { readDeleted(name: undefined, uid: string): Promise<unknown> },
): Promise<string | undefined> {
  const { name } = node.metadata;
  const uid = machineUidOf(node);
  // A kubelet that registers again brings back the label of a machine that has been let go.
  if (uid && !(await machines.readDeleted(undefined, uid))) {
    return `The Node ${name} belongs to the machine ${uid}. If no installation of Tenure has that machine, remove the Node's labels and annotations under tenure/.`;
  }
  if (!isReady(node)) return `The Node ${name} is not Ready: ${notReadyCause(node)}`;
  return controllerWarnings(node).join('; ') || undefined;
}
