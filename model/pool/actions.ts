// What a pool does with its plan. Its workflow adds the requests and the waits.
import type { Revision } from '../stored/owners';
import { markAged } from './age';
import { endBackoffIfFull } from './changes';
import type { Member, PoolState } from './members';
import type { Placement } from './placements';
import { notePlan, type Plan, plan } from './plan';
import { rememberProven, targetOf } from './revisions';

export class Planner {
  /** The template of the latest revision of which a machine was seen running. */
  private proven?: Revision;

  constructor(private readonly pool: PoolState) {}

  /** Plans, and brings the state up to date with that plan. */
  decide(now: number, areNodesFresh: boolean): Plan {
    this.proven = rememberProven(this.pool, this.proven);
    markAged(this.pool, now);
    endBackoffIfFull(this.pool, now);
    const next = plan(this.pool, now, areNodesFresh);
    notePlan(this.pool, next);
    return next;
  }
}

/** A machine that found no room is replaced before it is deleted, because it holds nothing that the next one needs. */
export const addsFirst = ({ add, remove }: Plan): boolean =>
  add > 0 && remove.length > 0 && remove.every(({ noCapacity }) => noCapacity);

/** Counts new machines as members, and returns them. */
export function noteCreations(
  pool: PoolState,
  machines: Pick<Member, 'name' | 'uid'>[],
  placements: Placement[],
  now: number,
): Member[] {
  const { revision, template } = targetOf(pool);
  const created = machines.map(({ name, uid }, index): Member => ({
    name,
    uid,
    revision,
    zone: placements[index]!.zone,
    placement: placements[index]!.placement,
    createdAt: now,
    state: 'starting',
    protected: template.protected || undefined,
  }));
  pool.members.push(...created);
  return created;
}
