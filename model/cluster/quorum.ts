export interface EtcdMember {
  id: string;
  /** Empty until the member has started for the first time. */
  name: string;
  learner: boolean;
  healthy: boolean;
  /** Set if its removal has been requested, and is not confirmed yet. */
  leaving?: boolean;
  /** The `tenure/uid` of its Node: empty if the Node has none, and missing if there is no Node. */
  machine?: string;
  hosts: string[];
  /** For RKE2 and k3s: set to the member's name in etcd if it has no Node. */
  withoutNode?: string;
}

export const labelOf = ({ id, name }: EtcdMember): string => name || id;

const majority = (voters: number): number => Math.floor(voters / 2) + 1;

/** Why the member must not be removed now, if it must not. */
export function whyCannotRemove(members: EtcdMember[], member: EtcdMember): string | undefined {
  const rival = members.find((other) => other.leaving && other !== member);
  if (rival) return `Waiting for the etcd member ${labelOf(rival)} to leave first.`;
  if (member.learner) return undefined;

  const voters = members.filter(({ learner }) => !learner);
  const others = voters.filter((voter) => voter !== member);
  if (others.length === 0) {
    return `${labelOf(member)} is the cluster's last etcd member, and the cluster's data would go with it. Add another etcd machine, or delete the cluster.`;
  }
  const healthy = (group: EtcdMember[]): number => group.filter((voter) => voter.healthy).length;
  // The removal needs a quorum of the current members, and the remaining members need a quorum too.
  if (healthy(voters) >= majority(voters.length) && healthy(others) >= majority(others.length)) {
    return undefined;
  }
  const down = others.filter((voter) => !voter.healthy).map(labelOf);
  return down.length > 0
    ? `Removing the etcd member ${labelOf(member)} would leave no quorum while ${down.join(', ')} is unhealthy. Repair or delete that first.`
    : `etcd has no quorum without its unhealthy member ${labelOf(member)}, so it cannot remove it. Repair that member, or restore etcd.`;
}

/** Why no member may be added now, if none may. etcd itself refuses one while a member is down. */
export function whyCannotJoin(members: EtcdMember[], name: string): string | undefined {
  if (members.some((member) => member.name === name)) {
    return `An etcd member named ${name} exists already, and blocks the join. Remove it if its host is gone.`;
  }
  const unsettled = members.find(({ healthy, learner, leaving }) => !healthy || learner || leaving);
  return (
    unsettled &&
    `Waiting for the etcd member ${labelOf(unsettled)} to be healthy or gone, before another joins.`
  );
}

/**
 * Whether etcd may lose its quorum if this member's host stops before the member is removed. The member's own health says
 * nothing about that: it can vote while its Node is not Ready, or while Tenure cannot reach it. Only an etcd with a quorum
 * lists its members, so if the healthy others make none, some member that looks unhealthy does vote.
 */
export function isVital(members: EtcdMember[], member: EtcdMember): boolean {
  const voters = members.filter(({ learner }) => !learner);
  const healthyOthers = voters.filter((voter) => voter !== member && voter.healthy);
  return voters.includes(member) && healthyOthers.length < majority(voters.length);
}

const otherUnsettled = (members: EtcdMember[], own: EtcdMember | undefined): EtcdMember | undefined =>
  members.find((member) => member !== own && (!member.healthy || member.learner || member.leaving));

/**
 * Why the member `own` must not be upgraded now, if it must not. With one or two members, etcd stops for a moment, and
 * there is no other way to upgrade them in place.
 */
export function whyCannotUpgrade(members: EtcdMember[], own: EtcdMember | undefined): string | undefined {
  const unsettled = otherUnsettled(members, own);
  return (
    unsettled &&
    `Waiting for the etcd member ${labelOf(unsettled)} to be healthy or gone, before another is upgraded.`
  );
}

/** Why the host of the member `own` must not be rebooted now, if it must not. */
export function whyCannotReboot(members: EtcdMember[], own: EtcdMember | undefined): string | undefined {
  const unsettled = otherUnsettled(members, own);
  if (unsettled) {
    return `Waiting for the etcd member ${labelOf(unsettled)} to be healthy or gone, before another reboots.`;
  }
  // RKE2 and k3s show a member only through its Node, and keep one whose Node is deleted if etcd needs it.
  if (!own && members.length < 2) {
    return 'Its etcd member is not listed, and etcd may have no quorum without it. A reboot needs three members, so add some, or uncordon the machine.';
  }
  return own && isVital(members, own)
    ? `etcd has no quorum without its member ${labelOf(own)}. A reboot needs three members, so add some, or uncordon the machine.`
    : undefined;
}
