import { uncordon } from '../../kubernetes/cordon';
import { Drain } from '../../kubernetes/drain';
import { notReadyCause } from '../../kubernetes/health';
import { nodeIn, ownMember } from '../../kubernetes/identity';
import { isReady } from '../../kubernetes/objects';
import { bootIdOf } from '../../kubernetes/reboot-note';
import { whyCannotReboot, whyCannotUpgrade } from '../../model/cluster/quorum';
import { PermanentError } from '../../model/errors';
import type { MachineRef } from '../../model/machine/ref';
import { runsEtcd } from '../../model/machine/roles';
import { blockedBy, done, inProgress, type PollOptions, type PollResult } from '../../model/machine/wait';
import { InstanceTracker } from '../instances/tracker';
import { unlessPaused } from '../pause/gate';
import { pollUntil } from '../runtime/poll';
import type { Services } from '../services';
import { drainOptions } from './drain-options';

export interface MaintenanceActivities {
  /** Takes the cluster's etcd lock, once etcd can do without the machine's member. */
  waitForRebootTurn(ref: MachineRef, poll: PollOptions): Promise<PollResult>;
  /** Takes that lock once every other member is healthy. */
  waitForUpgradeTurn(ref: MachineRef, poll: PollOptions): Promise<PollResult>;
  /** If the Node needs another drain, this gives the etcd lock back, because that drain can take any time. */
  isStillDrained(ref: MachineRef): Promise<boolean>;
  /** Returns the boot ID that the machine's Node reports, or an empty one. */
  readBootId(ref: MachineRef): Promise<string>;
  /** Does nothing if the Node has booted since it reported `bootId`. */
  rebootInstance(ref: MachineRef, bootId: string): Promise<void>;
  waitForReboot(ref: MachineRef, bootId: string, poll: PollOptions): Promise<PollResult>;
  uncordonNode(ref: MachineRef): Promise<void>;
}

const POLL_MS = 1_000;

const isMember = ({ cluster, roles }: MachineRef): boolean =>
  Boolean(cluster && runsEtcd(cluster.spec, roles));

/** Why etcd cannot do without the machine's member at this moment, if it has one. */
export async function whyEtcdObjects(etcds: Services['etcds'], ref: MachineRef): Promise<string | undefined> {
  const members = isMember(ref) ? await etcds.of(ref).memberList.next(0) : undefined;
  return members && whyCannotReboot(members, ownMember(members, ref));
}

export function maintenanceActivities({
  providers,
  clusters,
  etcds,
  store,
}: Services): MaintenanceActivities {
  const readBootId = async (ref: MachineRef): Promise<string> =>
    bootIdOf(ref.cluster && (await clusters.of(ref).nodeOf(ref)));

  async function whyNotDrained(ref: MachineRef): Promise<string | undefined> {
    if (!ref.cluster || ref.drainTimedOut) return undefined;
    const polled = await new Drain(clusters.of(ref), ref, drainOptions(store, ref)).poll();
    return polled.kind === 'done' ? undefined : polled.waitingFor;
  }

  /** A delete ends a reboot and frees the lock, while the host that was told to reboot can still look healthy. */
  async function whyMemberMayStop(ref: MachineRef): Promise<string | undefined> {
    const leaving = (await store.fleet.machinesSoon({ cluster: ref.clusterName, phase: 'Deleting' })).find(
      ({ spec }) => runsEtcd(ref.cluster!.spec, spec.roles),
    );
    return leaving && `Waiting for the etcd machine ${leaving.metadata.name} to be deleted first.`;
  }

  function waitForTurn(
    ref: MachineRef,
    poll: PollOptions,
    whyNot: typeof whyCannotReboot,
  ): Promise<PollResult> {
    const { memberList, lock } = etcds.of(ref);
    const reasonToWait = async (pauseMs: number): Promise<string | undefined> => {
      const members = await memberList.next(pauseMs);
      const reason = whyNot(members, ownMember(members, ref)) ?? (await whyMemberMayStop(ref));
      if (reason) await lock.release();
      return reason;
    };
    return pollUntil(
      poll,
      async () => {
        const reason = (await reasonToWait(POLL_MS)) ?? (await lock.acquire(ref)) ?? (await reasonToWait(0));
        return reason ? blockedBy(reason) : done(null);
      },
      store.clock,
    );
  }

  return {
    waitForRebootTurn: (ref, poll) => waitForTurn(ref, poll, whyCannotReboot),
    waitForUpgradeTurn: (ref, poll) => waitForTurn(ref, poll, whyCannotUpgrade),

    async isStillDrained(ref) {
      if (!(await whyNotDrained(ref))) return true;
      if (isMember(ref)) await etcds.of(ref).lock.release();
      return false;
    },

    readBootId,

    async rebootInstance(ref, bootId) {
      if (![bootId, ''].includes(await readBootId(ref))) return;
      const provider = providers.get(ref.provider);
      const found = await provider.lookUp(ref);
      // An earlier attempt may have begun the reboot.
      if (typeof found === 'object' && found.state === 'starting') return;
      if (typeof found === 'string' || found.state !== 'running') {
        throw new PermanentError(
          'InstanceFailed',
          `Its instance ${ref.instance!.id} is not running, so it cannot be rebooted.`,
        );
      }
      // This call may have been retried for long, while the Node was put back into service or another member has failed.
      const objection = (await whyEtcdObjects(etcds, ref)) ?? (await whyNotDrained(ref));
      if (objection) throw new Error(objection);
      await unlessPaused(() => provider.driver.reboot!(found));
    },

    waitForReboot(ref, bootId, poll) {
      const tracker = new InstanceTracker(providers, ref, POLL_MS, store.clock);
      return pollUntil(
        poll,
        async () => {
          if (!ref.cluster) {
            const { own } = await tracker.next();
            const runs = typeof own === 'object' && own.state === 'running';
            return runs ? done(null) : inProgress(`Waiting for instance ${ref.instance!.id} to run again.`);
          }
          const node = nodeIn(await clusters.of(ref).nodes.next(), ref);
          if (!node || bootIdOf(node) === bootId) {
            return inProgress(`Waiting for the Node ${ref.name} to report a new boot ID.`);
          }
          return isReady(node)
            ? done(null)
            : inProgress(`The Node ${ref.name} has booted, but is not Ready: ${notReadyCause(node)}`);
        },
        store.clock,
      );
    },

    async uncordonNode(ref) {
      const client = clusters.of(ref);
      const node = await client.nodeOf(ref);
      if (node) await uncordon(await client.api(), node);
    },
  };
}
