import { onMemberUpdate } from '../../model/pool/changes';
import { checkPauseMs, type NodeCheck } from '../../model/pool/evidence';
import type { Member, PoolState } from '../../model/pool/members';
import { type NodeStanding, outagesAmong } from '../../model/pool/outages';
import { notePlan, plan } from '../../model/pool/plan';
import { revisionOf } from '../../model/pool/revisions';
import { poolSpec } from '../../model/pool/schema';
import { confirmReports } from '../support/pool-state';

const MINUTE_MS = 60_000;

const unhealthy = (status = 'False', since = 0): Member['node'] => ({
  healthy: false,
  gone: false,
  problems: [{ type: 'Ready', status, since: new Date(since).toISOString() }],
});

/** A pool of five running machines, whose UIDs are 0 to 4. */
class WatchedPool {
  now = 1_000 * MINUTE_MS;
  /** What each check finds beside the machines' reports. */
  found: Partial<NodeCheck> = {};
  readonly state: PoolState;

  constructor(more: object = {}) {
    const spec = poolSpec.parse({ replicas: 5, template: { provider: 'p', cluster: 'c' }, ...more });
    const record = { metadata: { name: 'p' }, spec } as PoolState['record'];
    const members = [...'01234'].map((uid): Member => ({
      name: `p-${uid}`,
      uid,
      revision: revisionOf(record),
      createdAt: 0,
      state: 'running',
    }));
    this.state = { record, members, slots: [] };
  }

  report(uids: string, node: Member['node']) {
    for (const member of this.state.members.filter(({ uid }) => uids.includes(uid))) {
      onMemberUpdate(this.state, { ...member, node }, this.now);
    }
    return this;
  }

  /** Checks whenever that is due. Returns the minutes until it would delete a machine, or nothing if it would not. */
  watch(minutes = 60) {
    const began = this.now;
    for (; this.now - began < minutes * MINUTE_MS; this.now += checkPauseMs(this.state)) {
      confirmReports(this.state, this.now, this.found);
      const next = plan(this.state, this.now, true);
      notePlan(this.state, next);
      if (next.remove.length > 0) return (this.now - began) / MINUTE_MS;
    }
    return undefined;
  }
}

describe("a Node's timeout", () => {
  test.each<[string, (pool: WatchedPool) => unknown]>([
    ['Tenure was down', (pool) => (pool.now += 10 * MINUTE_MS)],
    ['its condition has changed between two checks', (pool) => pool.report('0', unhealthy('False', -1))],
    ['its machine has reported a recovery', (pool) => pool.report('0', undefined).report('0', unhealthy())],
    ['it has registered again', (pool) => (pool.found = { nodeUids: { 0: 'another' } })],
    [
      'an outage that it was part of has ended',
      (pool) => {
        pool.found = { outages: { 0: 'zone a' } };
        expect(pool.watch()).toBeUndefined();
        pool.found = {};
      },
    ],
    [
      'enough others have come back for the pool to be within maxUnhealthy',
      (pool) => {
        expect(pool.report('123', unhealthy()).watch()).toBeUndefined();
        pool.report('12', undefined);
      },
    ],
  ])('starts again after %s', (_, happen) => {
    const pool = new WatchedPool().report('0', unhealthy());
    expect(pool.watch(4)).toBeUndefined();
    happen(pool);
    expect(pool.watch()).toBe(5);
  });

  test('that ran out by the rules of an earlier release is measured afresh', () => {
    const pool = new WatchedPool().report('0', unhealthy());
    expect(plan({ ...pool.state, version: 3 }, pool.now, true).remove).toHaveLength(1);
    expect(pool.watch()).toBe(5);
  });

  test('is long enough for a silent one to be joined by the rest of its zone', () => {
    const pool = new WatchedPool({ unhealthyAfter: { Ready: '0s' } });
    expect(pool.report('0', unhealthy('Unknown')).watch()).toBe(0.25);
  });
});

test('a scale-down takes a silent Node only once that is seen to be alone, and no other in its place', () => {
  const pool = new WatchedPool({ replicas: 4 }).report('0', unhealthy('Unknown'));
  pool.found = { outages: { 0: 'zone a' } };
  expect(pool.watch()).toBeUndefined();
  pool.found = {};
  expect(pool.watch()).toBe(0.5);
  expect(plan(pool.state, pool.now, true).remove).toMatchObject([{ uid: '0' }]);
});

describe('an outage', () => {
  const STATES = { r: 'ready', n: 'notReady', s: 'silent', g: 'gone' } as const;
  /** Each letter is a Node in the state that begins with it. */
  const nodes = (letters: string, where: Partial<NodeStanding> = {}): NodeStanding[] =>
    [...letters].map((letter) => ({ state: STATES[letter as 'r'], zones: [], ...where }));
  const inZone = (letters: string, pool = 'p') =>
    nodes(letters, { zones: ['a'], pool: { name: pool, zone: 'a' } });
  const others = nodes('rrrrrr', { provider: 'other' });

  test.each<[string, NodeStanding[], string | undefined]>([
    ['a zone without a Ready Node', [...inZone('ng'), ...others], 'zone a'],
    ['a zone that is mostly silent', [...inZone('sssrr'), ...others], 'zone a'],
    ['the only Node of a zone, if it is silent', [...inZone('s'), ...others], 'zone a'],
    ["a pool's part of a zone", [...inZone('ss'), ...inZone('r', 'q'), ...others], 'zone a of pool p'],
    ['a provider without a Ready Node', [...nodes('ss', { provider: 'one' }), ...others], 'provider one'],
    ['a cluster that is mostly silent', nodes('sssr'), 'the cluster'],
    ['not the only Node of a zone, if its kubelet reports', [...inZone('n'), ...others], undefined],
    ['not a Node whose zone is Ready in another pool', [...inZone('s'), ...inZone('r', 'q')], undefined],
    ['not two of three Nodes', inZone('ssr'), undefined],
  ])('is %s', (_, [first, ...rest], name) => {
    expect(outagesAmong([{ ...first!, uid: 'first' }, ...rest]).first).toBe(name);
  });
});
