// A pool makes and deletes machines by itself. Each such decision is judged as the pool takes it, because its request can
// be under way for as long as an outage lasts.
import type { RebootOrder } from '../../../activities/pools/reboots';
import { milliseconds } from '../../../model/duration';
import { limitsOf } from '../../../model/pool/limits';
import type { PoolRecord } from '../../../model/stored/owners';
import type { DeleteRequest } from '../../../workflows/messages/payloads';
import { kernel } from '../kernel';
import { decode } from '../temporal/payloads';
import type { PendingActivity } from '../temporal/runs';
import { labelOf } from '../world/records';
import { type Entry, type Ledger, RACE_MS } from './ledger';

/** Is told of a Running machine that its pool has decided to replace or to reboot as broken. */
export type HealingJudge = (entry: Entry, pool: PoolRecord) => void;

/** All that a rollout can follow from. */
function blueprintOf({ spec: { template, zones, fallbacks }, restarts, version, paused }: PoolRecord) {
  const fixed = { ...template, timeouts: undefined, hooks: undefined, protected: undefined };
  return JSON.stringify([fixed, zones, fallbacks, restarts, version, paused]);
}

export function checkPoolDecisions(ledger: Ledger, judgeHealing: HealingJudge) {
  const { world } = ledger;
  const judged = new WeakSet<PendingActivity>();
  const blueprints = new Map<string, { text: string; changedAt: number }>();
  const violate = ({ metadata: { name } }: PoolRecord, rule: string, what: string, machine?: string) =>
    world.violate(rule, `The pool ${name} ${what}.`, name, machine);
  const membersOf = ({ metadata }: PoolRecord) =>
    [...ledger.entries.values()].filter(({ record }) => record.owner?.uid === metadata.uid);

  world.on('poolChanged', (pool) => {
    const [last, text] = [blueprints.get(pool.metadata.uid), blueprintOf(pool)];
    if (last?.text !== text) blueprints.set(pool.metadata.uid, { text, changedAt: last ? kernel.now : 0 });
  });

  world.tenure.temporal.on('restored', () => {
    for (const { activities } of world.tenure.temporal.runs.values()) {
      activities.forEach((each) => judged.add(each));
    }
  });
  world.tenure.temporal.on('task', ({ start, activities }) => {
    const pool = start.type === 'pool' && world.records.pools.get(start.workflowId.slice('pool/'.length));
    for (const activity of pool ? activities.values() : []) {
      if (judged.has(activity)) continue;
      judged.add(activity);
      const { type, args } = activity;
      if (type === 'createMembers') judgeCreates(pool as PoolRecord, decode(args[2]).length);
      if (type === 'deleteMembers') for (const each of decode(args[0])) judgeDelete(pool as PoolRecord, each);
      if (type === 'rebootMembers') for (const each of decode(args[0])) judgeReboot(pool as PoolRecord, each);
    }
  });

  function judgeCreates(pool: PoolRecord, count: number) {
    const { spec, adjusted, unreachable } = pool;
    const staying = membersOf(pool).filter(
      ({ state, record: { metadata, status, deletion, spec } }) =>
        state === 'live' &&
        !deletion &&
        status.phase === 'Running' &&
        (!spec.adopt || adjusted?.[metadata.uid]),
    );
    if (unreachable?.length || staying.length + count <= spec.replicas + limitsOf(spec).surge) return;
    violate(
      pool,
      'nothing is made unasked',
      `makes ${count} beside ${staying.length}, for ${spec.replicas} replicas`,
    );
  }

  function judgeReboot(pool: PoolRecord, { uid, cause }: RebootOrder) {
    const entry = ledger.entries.get(uid);
    if (cause !== 'heal' || entry?.state !== 'live' || entry.record.status.phase !== 'Running') return;
    if (pool.spec.healing?.includes('reboot')) return judgeHealing(entry, pool);
    violate(
      pool,
      'nothing is rebooted unasked',
      `reboots ${labelOf(entry.record)}`,
      entry.record.metadata.name,
    );
  }

  function judgeDelete(pool: PoolRecord, { uid, cause }: DeleteRequest) {
    const entry = ledger.entries.get(uid!);
    if (entry?.state !== 'live' || entry.record.deletion) return;
    const { record } = entry;
    const refuse = (why: string) =>
      violate(pool, 'nothing is deleted unasked', `deletes ${labelOf(record)}, ${why}`, record.metadata.name);
    if (pool.deletion) return ledger.deletesOf(entry).length > 0 || refuse('and nobody has deleted the pool');
    if (record.status.phase !== 'Running' || record.status.notice) return;
    if (cause === 'heal') return judgeHealing(entry, pool);
    if (cause === 'roll') {
      const madeAt = Date.parse(record.metadata.creationTimestamp);
      const isOutdated = blueprints.get(pool.metadata.uid)!.changedAt > madeAt - RACE_MS;
      const isOld = pool.spec.maxAge && kernel.now - madeAt >= milliseconds(pool.spec.maxAge);
      return isOutdated || isOld || refuse('though nothing has changed that it was made from');
    }
    // The pool may not have heard yet of a delete that has just begun.
    const known = membersOf(pool).filter(
      ({ state, record, deletingSince }) =>
        (state === 'live' && !record.deletion) || ledger.isInRace(deletingSince ?? -Infinity),
    );
    return known.length > pool.spec.replicas || refuse(`which is one of its ${pool.spec.replicas} replicas`);
  }
}
