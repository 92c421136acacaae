import { inUseIn } from '../../model/addresses/in-use';
import { addressConflict, inRangesOf, type StaticAddress } from '../../model/addresses/leases';
import { canonicalAddress } from '../../model/addresses/ranges';
import { virtualIpOf } from '../../model/addresses/virtual-ips';
import type { MachineRef } from '../../model/machine/ref';
import { done, inProgress, type PollOptions, type PollResult } from '../../model/machine/wait';
import { TenureError } from '../../model/problem';
import type { Lease } from '../../model/stored/addresses';
import { someOf } from '../../model/text';
import type { Dependencies } from '../dependencies';
import { pollUntil } from '../runtime/poll';
import { AddressSurvey } from './survey';

export interface AddressActivities {
  leaseAddress(ref: MachineRef, pool: string, poll: PollOptions): Promise<PollResult<StaticAddress>>;
  /** Gives an adopted machine the lease of the first of its addresses that lies in an address pool, if any does. */
  claimAddress(ref: MachineRef): Promise<{ pool: string; leased: StaticAddress } | null>;
  /** It works from the UID alone, and also refuses a lease of this machine's that arrives afterwards. */
  releaseAddress(ref: MachineRef, pool: string): Promise<void>;
}

const POLL_MS = 1_000;
/** A survey reads all of a platform's instances, so a machine that has to wait asks for one less often. */
const SURVEY_MS = 5_000;

export function addressActivities({ store, providers }: Dependencies): AddressActivities {
  const survey = new AddressSurvey(providers, store);

  /** Two networks can have the same addresses. So a machine keeps its lease, also before it has an instance, and so does an instance that has outlived its machine. */
  async function isInUse({ uid, machine }: Lease, provider: string): Promise<boolean> {
    const holder = await store.machines.readByUid(uid, machine);
    if (holder && holder.status.phase !== 'Deleted') return true;
    return (await survey.next(provider, 0)).holders.some((instance) => instance.uid === uid);
  }

  return {
    leaseAddress({ name: machine, uid, provider, scope, restores }, pool, poll) {
      let [polls, surveys] = [0, poll.known ? 1 : 0];
      const waiting = (reason: string): PollResult<StaticAddress> =>
        inProgress(`Waiting for an address. ${reason}`);
      return pollUntil(
        poll,
        async () => {
          const asked = { action: 'lease', pool, machine, uid, wanted: restores?.address } as const;
          // Hundreds of machines may wait, so one asks only when the shared read shows that it can get an address.
          const state = await store.addresses.poll.next(polls++ && POLL_MS);
          const shortage = addressConflict(state, asked);
          if (shortage) return waiting(shortage);
          const [{ holders, unknown, account }, clusters] = await Promise.all([
            survey.next(provider, surveys++ && SURVEY_MS),
            store.clusters.listSoon(),
          ]);
          if (scope !== undefined && account !== undefined && account !== scope) {
            return waiting(
              `Provider ${provider} was ${scope} when the machine was created, and is now ${account}. Restore its configuration.`,
            );
          }
          if (unknown.length > 0 && !state.leases.some((lease) => lease.uid === uid)) {
            return waiting(
              `Nothing shows which address these orphans have: ${someOf(unknown, 3)}. Start each with its guest agent, so that its provider reports the address, or delete it: tenure delete orphan ${unknown[0]}`,
            );
          }
          const virtualIps = { addresses: clusters.flatMap(({ spec }) => virtualIpOf(spec) ?? []) };
          const request = { ...asked, ...inUseIn(state, pool, [...holders, virtualIps]) };
          const conflict = addressConflict(state, request);
          if (conflict) return waiting(conflict);
          try {
            const { leased: address } = await store.addresses.send(request);
            return address ? done(address) : waiting(`There is no address pool ${pool}.`);
          } catch (error) {
            if (error instanceof TenureError) return waiting(error.message);
            throw error;
          }
        },
        store.clock,
      );
    },

    async claimAddress({ name: machine, uid, provider, addresses = [] }) {
      const { pools, leases } = await store.addresses.poll.next(0);
      for (const address of addresses.map(canonicalAddress)) {
        const pool = pools.find(({ spec }) => inRangesOf(spec)(address))?.metadata.name;
        if (!pool) continue;
        const rival = leases.find((lease) => lease.address === address && lease.uid !== uid);
        if (rival && (await isInUse(rival, provider))) continue;
        const { leased } = await store.addresses.send({ action: 'claim', pool, machine, uid, address });
        if (leased) return { pool, leased };
      }
      return null;
    },

    async releaseAddress({ uid }, pool) {
      await store.addresses.send({ action: 'release', pool, uid });
    },
  };
}
