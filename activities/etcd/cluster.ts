import { SharedPoll } from '../../io/shared-poll';
import type { ClusterClient } from '../../kubernetes/cluster-client';
import { distributionOf } from '../../kubernetes/distributions';
import type { EtcdMembership } from '../../kubernetes/etcd-membership';
import { type MemberIdentity, ownMember, sameAddress } from '../../kubernetes/identity';
import { moveVirtualIpFrom } from '../../kubernetes/managed/endpoint';
import { parseAddress } from '../../model/addresses/ranges';
import { endpointIsMachine, isOwnAddress } from '../../model/cluster/managed/own-address';
import { accessOf } from '../../model/cluster/managed/state';
import { type EtcdMember, isVital, labelOf, whyCannotRemove } from '../../model/cluster/quorum';
import { addressed } from '../../model/machine/names';
import type { MachineRef } from '../../model/machine/ref';
import {
  blockedBy,
  done,
  inProgress,
  type PollResult,
  retryingAfter,
  type WaitReason,
} from '../../model/machine/wait';
import { messageOf, sentenceOf } from '../../model/problem';
import type { Dependencies } from '../dependencies';
import { callingWorkflow } from '../runtime/context';
import { EtcdLock } from './lock';

type MemberRef = MachineRef & MemberIdentity;

type ClusterRef = Pick<MachineRef, 'cluster' | 'clusterName'>;

type Needs = Pick<Dependencies, 'clusters' | 'secrets' | 'store'>;

/** Whether the machine has had its turn to join etcd, and its member has not been seen to vote. */
export const isJoinUnfinished = ({ etcd }: MachineRef): boolean => etcd !== undefined && !etcd.memberId;

/**
 * kubeadm uses its join token just before it adds the member, and its own timeouts for what follows come to this. RKE2 and
 * k3s never give up, so there a join that takes longer has stalled.
 */
export const LONGEST_JOIN_MS = 5 * 60_000;

const RESTART_SHOWS_MEMBER = 'If its Node was deleted, restart its server, which registers that again.';

/** Only the machine's own saga may leave the lock taken, because it ends with the teardown. A watcher never ends. */
const isOwnSaga = ({ uid }: MachineRef): boolean => callingWorkflow().endsWith(`/${uid}`);

/** The etcd of one cluster. All of that cluster's machines in a process share this object. */
export class EtcdCluster {
  readonly membership: EtcdMembership;
  readonly memberList: SharedPoll<EtcdMember[]>;
  readonly lock: EtcdLock;
  private readonly client: ClusterClient;
  private readonly store: Needs['store'];

  constructor({ clusters, secrets, store }: Needs, ref: ClusterRef) {
    const { spec, id } = ref.cluster!;
    const client = (this.client = clusters.of(ref));
    this.store = store;
    this.membership = distributionOf(spec).etcdMembership(client, secrets, spec, async () => {
      const record = ref.clusterName ? await store.clusters.read(ref.clusterName) : undefined;
      // A later Cluster of this name can stand for another cluster, whose secrets must not be sent to this one.
      const isSame =
        record?.spec.kubeconfig?.secret === spec.kubeconfig!.secret || record?.managed?.takeover?.id === id;
      return record && isSame ? accessOf(record) : undefined;
    });
    this.memberList = new SharedPoll(
      () => client.apiFor(ref).then(() => this.membership.members()),
      store.clock,
    );
    this.lock = new EtcdLock(client, store);
  }

  async memberOf(ref: MemberRef): Promise<EtcdMember | undefined> {
    return ownMember(await this.memberList.next(0), ref);
  }

  /**
   * Checks once whether the machine's member is gone, and asks for its removal if quorum allows. It takes the lock only
   * when the removal looks possible, because a machine that waited while holding the lock would block the very removal
   * that it waits for. A host that `mayJoin` yet keeps the lock, so that no other member leaves and counts on its vote.
   */
  async remove(ref: MemberRef, pauseMs: number, mayJoin: boolean): Promise<PollResult> {
    const keepsLock = mayJoin && isOwnSaga(ref);
    const members = await this.memberList.next(pauseMs);
    const member = await this.removable(members, ref, keepsLock);
    if ('kind' in member) return member;
    const polled = await this.tryRemoval(ref, keepsLock).catch((error: unknown) =>
      retryingAfter(sentenceOf(error)),
    );
    // If quorum needs this member, report the wait as blocked, so that even `abandon` does not go on to destroy its
    // host.
    return polled.kind !== 'done' && isVital(members, member) ? blockedBy(polled.waitingFor) : polled;
  }

  /**
   * An RKE2 or k3s server votes before it has a Node, and only the supervisor lists it then. Throws if that cannot be asked,
   * and etcd would lose its quorum with such a member.
   */
  async assertNoVitalMemberIsHidden(ref: MemberRef, advice = RESTART_SHOWS_MEMBER): Promise<void> {
    if (!this.membership.incompleteBecause) return;
    this.membership.retryAtOnce?.();
    const members = await this.memberList.next(0);
    if (ownMember(members, ref)) throw new Error(`The etcd member of ${ref.name} has only now been listed.`);
    const hidden = { id: '', name: ref.name, learner: false, healthy: true, hosts: [] };
    const { incompleteBecause } = this.membership;
    const isVitalIfHidden = members.length > 0 ? isVital([...members, hidden], hidden) : ref.etcd?.memberId;
    if (incompleteBecause && isVitalIfHidden) {
      throw new Error(
        `${ref.name} may be an etcd member that the quorum needs, and ${incompleteBecause}. ${advice}`,
      );
    }
  }

  /** A join that has stalled can go on at any moment. */
  async blockStalledJoin(ref: MemberRef): Promise<void> {
    const ageMs = this.store.clock.now() - (ref.instance?.createdAt ?? Infinity);
    if (ageMs >= LONGEST_JOIN_MS) await this.blockJoin(ref);
  }

  /** Beside a single voter, this throws unless it is now impossible for the host to join. */
  async blockJoin(ref: MemberRef, advice = 'switch the host off'): Promise<void> {
    if (!this.membership.blockJoins) return;
    const members = await this.memberList.next(0);
    if (ownMember(members, ref)) throw new Error(`The etcd member of ${ref.name} has only now been listed.`);
    if (members.filter(({ learner }) => !learner).length !== 1) return;
    await this.membership.blockJoins(ref.uid).catch((error: unknown) => {
      throw new Error(
        `etcd would lose its quorum if ${ref.name} joined it while it is destroyed, and Tenure cannot keep it out (${messageOf(error)}). If this lasts, ${advice}, or let the Temporal workers reach port 2379 of the other server.`,
        { cause: error },
      );
    });
  }

  /**
   * For a machine that has an API server and no member. It keeps the lock until its teardown has ended, so that two such
   * machines cannot each count on the other.
   */
  async letApiServerGo(ref: MemberRef): Promise<WaitReason | undefined> {
    const waitReason =
      (await this.whyApiServerStays(ref)) ??
      (isOwnSaga(ref) ? ((await this.lock.acquire(ref)) ?? (await this.whyApiServerStays(ref))) : undefined);
    return waitReason ? this.waitWithoutLock(waitReason) : undefined;
  }

  private async waitWithoutLock(waitReason: string): Promise<WaitReason> {
    await this.lock.release();
    return blockedBy(waitReason);
  }

  private async whyApiServerStays(ref: MemberRef): Promise<string | undefined> {
    const { name, uid, roles } = ref;
    if (roles && !roles.includes('control-plane')) return undefined;
    const reason = (await this.membership.hasLastApiServer?.(ref))
      ? `${name} has the cluster's last working API server. Add another control-plane machine, or delete the cluster.`
      : await this.whyEndpointStays(ref);
    if (!reason) return undefined;
    // An orphan has no machine that could say so.
    if (ref.deletion?.abandon) return undefined;
    if (addressed(await this.store.machines.holders(name), uid)?.deletion?.abandon) return undefined;
    return `${reason} A delete with --abandon gives up the API.`;
  }

  /** The other API servers are no help if every client asks at this machine's own address. Its Node knows that best. */
  private async whyEndpointStays(ref: MemberRef): Promise<string | undefined> {
    const { endpoint } = ref.cluster!.spec;
    if (!endpoint || endpoint.virtualIp || !parseAddress(endpoint.host)) return undefined;
    const node = await this.client.nodeOf(ref);
    const isEndpoint =
      (node && sameAddress(node, { addresses: [endpoint.host] })) ?? isOwnAddress(endpoint, ref.addresses);
    return isEndpoint
      ? `${endpointIsMachine(endpoint.host, ref.name)}. Move that address to a load balancer, or delete the machine with --keep.`
      : undefined;
  }

  /** Returns the machine's member if it may be removed now, and otherwise the result for the wait. */
  private async removable(
    members: EtcdMember[],
    ref: MemberRef,
    keepsLock: boolean,
  ): Promise<EtcdMember | PollResult> {
    const member = ownMember(members, ref);
    const waitReason =
      member && !member.leaving
        ? (whyCannotRemove(members, member) ?? (await this.whyApiServerStays(ref)))
        : undefined;
    if (waitReason) return this.waitWithoutLock(waitReason);
    if (!member && !keepsLock) await this.lock.release();
    return member ?? done(null);
  }

  private async tryRemoval(ref: MemberRef, keepsLock: boolean): Promise<PollResult> {
    const other = await this.lock.acquire(ref);
    if (other) return blockedBy(other);
    // Its API server stops working as soon as its etcd member is removed.
    if (ref.cluster!.spec.endpoint?.virtualIp) await moveVirtualIpFrom(await this.client.api(), ref.name);
    const member = await this.removable(await this.memberList.next(0), ref, keepsLock);
    if ('kind' in member) return member;
    await this.membership.remove(member, ref.uid);
    return inProgress(`Waiting for the etcd member ${labelOf(member)} to be removed.`);
  }
}

export class EtcdClusters {
  private readonly byCluster = new Map<string, EtcdCluster>();

  constructor(private readonly needs: Needs) {}

  of(ref: ClusterRef): EtcdCluster {
    const key = JSON.stringify(ref.cluster);
    if (!this.byCluster.has(key)) this.byCluster.set(key, new EtcdCluster(this.needs, ref));
    return this.byCluster.get(key)!;
  }
}
