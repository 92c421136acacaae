// Keeps the reboots of a pool's machines to its maxUnavailable. A machine first waits for its turn, then shows in its
// saga's progress that it has taken it, and then counts again. So of two that take a turn at once, at least one sees the
// other, and gives its turn back.
import type { MachineRef } from '../../model/machine/ref';
import { whyUnlisted } from '../../model/machine/unreadable';
import { blockedBy, done, type PollOptions, type PollResult } from '../../model/machine/wait';
import { limitsOf } from '../../model/pool/limits';
import { POOL_LABEL } from '../../model/pool/members';
import type { MachineRecord } from '../../model/stored/machine';
import { someOf } from '../../model/text';
import type { Store } from '../../store';
import { LOOP_PAUSE_MS } from '../../store/visibility';
import { pollUntil } from '../runtime/poll';
import { sleep } from '../runtime/sleep';

export interface RebootTurnActivities {
  waitForPoolTurn(ref: MachineRef, poll: PollOptions): Promise<PollResult>;
  /** Whether the pool can still do without the machine, now that the others can see that it has taken a turn. */
  confirmPoolTurn(ref: MachineRef): Promise<boolean>;
}

const POLL_MS = 500;

/** Any maintenance counts that is more than a drain or an uncordon. */
const isRebooting = ({ status: { maintenance } }: MachineRecord): boolean =>
  maintenance !== undefined && !['Draining', 'Drained', 'Uncordoning'].includes(maintenance.state);
const isHealthy = ({ status }: MachineRecord): boolean =>
  status.phase === 'Running' && status.node?.healthy !== false;
const placeInQueue = ({ metadata, status }: MachineRecord): string =>
  status.maintenance!.since + metadata.uid;
const namesOf = (machines: MachineRecord[]): string =>
  someOf(machines.map(({ metadata }) => metadata.name).sort());

export function rebootTurnActivities(store: Store): RebootTurnActivities {
  async function hasTurn({ metadata }: MachineRecord): Promise<boolean> {
    const progress = await store.machines.readProgress('maintenance', metadata.uid);
    return (
      progress !== undefined &&
      (progress.status.step !== 'waitForPoolTurn' || Boolean(progress.footprint.poolTurn))
    );
  }

  async function whyNotNow(ref: MachineRef, queues: boolean): Promise<string | undefined> {
    const [pool, fleet] = await Promise.all([
      store.pools.read(ref.owner!.name),
      store.fleet.view(LOOP_PAUSE_MS),
    ]);
    if (pool?.metadata.uid !== ref.owner!.uid) return undefined;
    const members = fleet.readable.filter(({ owner }) => owner?.uid === pool.metadata.uid);
    const own = members.find(({ metadata }) => metadata.uid === ref.uid);
    if (!own || !isRebooting(own)) return `Waiting for a turn in the pool ${pool.metadata.name}.`;
    // A machine that serves nothing costs the pool nothing.
    if (!isHealthy(own)) return undefined;
    const labels = [{ key: POOL_LABEL, value: pool.metadata.name, negated: false }];
    const [unreadable] = fleet.partly({ labels }).unreadable;
    if (unreadable) return `Waiting for a turn in the pool ${pool.metadata.name}. ${whyUnlisted(unreadable)}`;

    const others = members.filter((machine) => machine !== own);
    const available = members.filter(
      (machine) => isHealthy(machine) && (!machine.status.maintenance || isRebooting(machine)),
    );
    const missing = Math.max(
      0,
      pool.spec.replicas -
        available.length -
        others.filter((each) => isRebooting(each) && !isHealthy(each)).length,
    );
    const allowed = Math.max(1, limitsOf(pool.spec).unavailable - missing);
    // What has kept one machine from coming back may do the same to the next.
    const lost = others.filter((machine) => machine.status.maintenance?.problem && !isHealthy(machine));
    const rebooting = others.filter(isRebooting);
    const ahead = rebooting.filter((machine) => queues && placeInQueue(machine) < placeInQueue(own));
    const before = [...lost, ...ahead];
    for (const machine of rebooting.filter((each) => !ahead.includes(each))) {
      if (before.length < allowed && (await hasTurn(machine))) before.push(machine);
    }
    if (before.length < allowed) return undefined;
    const remedy =
      lost.length > 0 ? ` Repair, uncordon or delete ${namesOf(lost)}, which has not come back.` : '';
    return `Waiting for ${namesOf(before)} to be back, because the pool ${pool.metadata.name} reboots only ${allowed} at a time (maxUnavailable).${remedy}`;
  }

  return {
    waitForPoolTurn(ref, poll) {
      let polls = 0;
      return pollUntil(
        poll,
        async () => {
          await sleep(polls++ && POLL_MS, store.clock);
          const reason = await whyNotNow(ref, true);
          return reason ? blockedBy(reason) : done(null);
        },
        store.clock,
      );
    },
    confirmPoolTurn: async (ref) => (await whyNotNow(ref, false)) === undefined,
  };
}
