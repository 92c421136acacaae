import { addressConflict, isInRanges, poolNamed, type StaticAddress } from '../../model/addresses/leases';
import type { MachineRef } from '../../model/machine-ref';
import { TenureError } from '../../model/problem';
import { done, inProgress, type PollOptions, type PollResult } from '../../model/wait';
import type { Dependencies } from '../dependencies';
import { pollUntil } from '../runtime/poll';

export interface AddressActivities {
  leaseAddress(ref: MachineRef, pool: string, poll: PollOptions): Promise<PollResult<StaticAddress>>;
  /** It works from the UID alone, and also refuses a lease of this machine's that arrives afterwards. */
  releaseAddress(ref: MachineRef, pool: string): Promise<void>;
}

const POLL_MS = 1_000;

export function addressActivities({ store, providers }: Dependencies): AddressActivities {
  return {
    leaseAddress({ name: machine, uid, provider }, pool, poll) {
      let polls = 0;
      return pollUntil(poll, async () => {
        const pauseMs = polls++ && POLL_MS;
        const [state, inventory] = await Promise.all([
          store.addresses.poll.next(pauseMs),
          providers.get(provider).inventory.next(pauseMs),
        ]);
        // An adopted instance has no lease, and neither has one that was made after a backup that has been restored.
        const spec = poolNamed(state, pool)?.spec;
        const leased = new Set(state.leases.map(({ address }) => address));
        const inUse = [...inventory.values()]
          .flatMap((instances) => instances.flatMap(({ addresses }) => addresses))
          .filter((address) => spec && !leased.has(address) && isInRanges(spec, address));
        const request = { action: 'lease', pool, machine, uid, inUse } as const;
        const waiting = (reason: string): PollResult<StaticAddress> =>
          inProgress(`Waiting for an address. ${reason}`);
        // Hundreds of machines may wait, so one asks only when the shared read shows that it can get an address.
        const conflict = addressConflict(state, request);
        if (conflict) return waiting(conflict);
        try {
          const { leased: address } = await store.addresses.send(request);
          return address ? done(address) : waiting(`There is no address pool ${pool}.`);
        } catch (error) {
          if (error instanceof TenureError) return waiting(error.message);
          throw error;
        }
      });
    },

    async releaseAddress({ uid }, pool) {
      await store.addresses.send({ action: 'release', pool, uid });
    },
  };
}
