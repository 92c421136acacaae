// The steps that only the first machine of a restored control plane takes.
import type { Bytes } from '../../io/sealed-stream';
import { withTimeout } from '../../io/timeout';
import { handoverOf, snapshotSecretOf } from '../../kubernetes/join/prepare';
import { HANDOVER_PORT } from '../../kubernetes/managed/handover';
import { deliver } from '../../kubernetes/restore/delivery';
import { SnapshotReader } from '../../kubernetes/restore/snapshot';
import type { MachineRef } from '../../model/machine/ref';
import { done, inProgress, type PollOptions, type PollResult } from '../../model/machine/wait';
import { addressesOf } from '../../providers/runtime/states';
import { BootWatch } from '../instances/boot-watch';
import { attemptSignal } from '../runtime/context';
import { pollUntil } from '../runtime/poll';
import type { Services } from '../services';
import { claimOwnNode, repairCluster } from './repair';

export interface FirstMachineActivities {
  /** Sends the cluster's keys and then the snapshot, and waits until the API server answers. */
  handOverSnapshot(ref: MachineRef, poll: PollOptions): Promise<PollResult>;
  repairCluster(ref: MachineRef, poll: PollOptions): Promise<PollResult>;
}

const POLL_MS = 500;
const ANSWERS_WITHIN_MS = 5_000;

export function firstMachineActivities(dependencies: Services): FirstMachineActivities {
  const { store, clusters, etcds, snapshotStores } = dependencies;
  const { clock } = store;

  return {
    // The host listens for its keys, then for the snapshot, and for either again if it has not got all of it. So no
    // attempt needs to know what an earlier one has sent.
    handOverSnapshot(ref, poll) {
      const boot = new BootWatch(dependencies, ref);
      const { snapshot, revision } = ref.restores!;
      const label = `instance ${ref.instance!.id}`;
      const starting = `Waiting for the API server of ${label} to answer at the cluster's endpoint.`;
      let [isSent, hasAnswered, isAsking] = [poll.known === starting, false, false];

      async function send(addresses: string[]): Promise<boolean> {
        const keys = await handoverOf(ref, dependencies);
        const reader = new SnapshotReader(snapshotStores, snapshot, (await store.keys.sealing('open')).keys);
        const secret = await snapshotSecretOf(ref, dependencies);
        const read = (): Bytes => reader.database(revision);
        return deliver(addresses, { keys, snapshot: { secret, read } }, clock, attemptSignal());
      }

      /** An endpoint that nobody holds may not even refuse, so the snapshot does not wait for this question. */
      function askApiServer(): void {
        if (isAsking) return;
        isAsking = true;
        void withTimeout(clusters.answers(ref), ANSWERS_WITHIN_MS, clock)
          .catch(() => false)
          .then((answers) => ([hasAnswered, isAsking] = [answers, false]));
      }

      return pollUntil(
        poll,
        async () => {
          askApiServer();
          const instance = await boot.next();
          if (hasAnswered) return done(null);
          const addresses = instance ? addressesOf(instance, ref) : [];
          if (addresses.length > 0 && (await send(addresses))) isSent = true;
          return inProgress(
            isSent
              ? starting
              : `Waiting for ${label} to take the cluster's keys and the snapshot. It does that after its user data has run, and Tenure must be able to reach port ${HANDOVER_PORT} of ${addresses.join(' or ') || 'the address that it has yet to get'}.`,
          );
        },
        clock,
      );
    },

    repairCluster(ref, poll) {
      const boot = new BootWatch(dependencies, ref);
      let [polls, isRepaired] = [0, false];
      return pollUntil(
        poll,
        async () => {
          await clock.sleep(polls++ && POLL_MS);
          await boot.check();
          if (!isRepaired) {
            await etcds.of(ref).membership.setPeerAddress?.(ref.addresses!, ref.restores!.revision);
          }
          let waitingFor = isRepaired ? undefined : await repairCluster(ref, dependencies);
          isRepaired = waitingFor === undefined;
          waitingFor ??= await claimOwnNode(ref, dependencies);
          return waitingFor ? inProgress(waitingFor) : done(null);
        },
        clock,
      );
    },
  };
}
