// A host runs on for a while after its platform has accepted the delete. If it becomes etcd's second voter in that time,
// the quorum goes with it for good. So beside a single voter, a teardown first lets the host's join come to its end.
import { expiringMap } from '../../io/expiring-map';
import { ownMember } from '../../kubernetes/identity';
import { reportedFailure } from '../../kubernetes/join/failure';
import { handoverOf, needsHandover } from '../../kubernetes/join/prepare';
import { revokeToken } from '../../kubernetes/join/token';
import { waitsForKeys } from '../../kubernetes/managed/handover';
import type { MachineRef } from '../../model/machine/ref';
import { usesJoinToken } from '../../model/machine/roles';
import { blockedBy, type WaitReason } from '../../model/machine/wait';
import type { Instance } from '../../providers/interface';
import type { Services } from '../services';
import { LONGEST_JOIN_MS } from './cluster';

/** A handover that has been cancelled learns of that with a heartbeat, and can send the keys until then. */
const HANDOVER_ENDS_MS = 45_000;
const POLL_MS = 1_000;
const ASK_HOST_EVERY_MS = 5_000;
const REMEMBERED_MS = 86_400_000;

interface Watched {
  /** Since when etcd has answered without a break, and the host has had no join token. */
  since?: number;
  askHostAt: number;
  hasEnded: boolean;
}

export class JoinWatch {
  /** By the machines' UIDs. A process that has lost this only waits longer. */
  private readonly joins = expiringMap<Watched>(REMEMBERED_MS, () => this.now());

  constructor(private readonly services: Services) {}

  /**
   * Says why the teardown has to wait for the host's join, if it has to. `instance` is missing if its provider has not
   * shown it. Once the member is listed, its removal takes over.
   */
  async check(ref: MachineRef, instance: Instance | undefined): Promise<WaitReason | undefined> {
    const join = this.joins.get(ref.uid) ?? { askHostAt: 0, hasEnded: false };
    this.joins.set(ref.uid, join);
    if (join.hasEnded) return undefined;
    try {
      if (!(await this.isUnderWay(ref, instance, join))) return undefined;
    } catch (error) {
      // A host waits for a cluster that is away too, and joins just when that is back.
      join.since = undefined;
      throw error;
    }
    return blockedBy(
      `Waiting up to five minutes for ${ref.name} to end its join. If it became etcd's second member while it is destroyed, the quorum would be lost.`,
    );
  }

  private async isUnderWay(ref: MachineRef, instance: Instance | undefined, join: Watched): Promise<boolean> {
    const { etcds, clusters, providers } = this.services;
    const etcd = etcds.of(ref);
    const members = await etcd.memberList.next(POLL_MS);
    join.hasEnded = ownMember(members, ref) !== undefined;
    if (join.hasEnded || members.filter(({ learner }) => !learner).length !== 1) return false;
    const awaitsKeys = needsHandover(ref, providers.get(ref.provider).type);
    if (awaitsKeys && !ref.addresses?.length) return false;
    await etcd.assertNoVitalMemberIsHidden(ref);

    const isKubeadm = usesJoinToken(ref.cluster!.spec, ref.roles);
    if (isKubeadm && join.since === undefined) await revokeToken(await clusters.of(ref).api(), ref.uid);
    const waitedMs = this.now() - (join.since ??= this.now());
    join.hasEnded = waitedMs >= LONGEST_JOIN_MS;
    if (!join.hasEnded && this.now() >= join.askHostAt) {
      join.askHostAt = this.now() + ASK_HOST_EVERY_MS;
      // systemd goes on restarting RKE2 and k3s after their script has failed.
      join.hasEnded =
        (isKubeadm && instance !== undefined && (await this.hasFailed(ref, instance))) ||
        (awaitsKeys && waitedMs >= HANDOVER_ENDS_MS && (await this.lacksKeys(ref)));
    }
    return !join.hasEnded;
  }

  private async hasFailed({ provider }: MachineRef, instance: Instance): Promise<boolean> {
    if (instance.scriptFailed) return true;
    const { driver } = this.services.providers.get(provider);
    return reportedFailure((await driver.log?.(instance).catch(() => '')) ?? '') !== undefined;
  }

  private async lacksKeys(ref: MachineRef): Promise<boolean> {
    return waitsForKeys(ref.addresses!, await handoverOf(ref, this.services), this.services.store.clock);
  }

  private now(): number {
    return this.services.store.clock.now();
  }
}
