import fc from 'fast-check';
import { type EtcdMember, whyCannotReboot, whyCannotRemove } from '../../model/cluster/quorum';
import { noteRemoval, onMemberUpdate } from '../../model/pool/changes';
import { limitsOf } from '../../model/pool/limits';
import { isLeaving, isReady, type Member, overdueAt, type PoolState } from '../../model/pool/members';
import { type Plan, plan } from '../../model/pool/plan';
import { revisionOf } from '../../model/pool/revisions';
import { poolSpec } from '../../model/pool/schema';
import { confirmReports, PoolWithoutWorkflow } from '../support/pool-state';
import { assertProperty } from '../support/properties';

const share = fc.oneof(fc.nat(4), fc.constantFrom('10%', '50%', '100%'));
const specs = fc
  .record(
    {
      replicas: fc.nat(7),
      naming: fc.constantFrom('ordinal', 'random'),
      maxSurge: share,
      maxUnavailable: share,
      maxUnhealthy: share,
      etcd: fc.boolean(),
      minReady: fc.constantFrom('0s', '5m'),
    },
    { requiredKeys: ['replicas', 'naming'] },
  )
  .map(
    ({ etcd, ...rest }) =>
      poolSpec.safeParse({
        ...rest,
        template: { provider: 'p', cluster: 'c', roles: [etcd ? 'etcd' : 'worker'] },
      }).data,
  )
  .filter((spec) => spec !== undefined);

const EVENTS = [
  'up',
  'up',
  'up',
  'deleted',
  'deleted',
  'fail',
  'vanish',
  'sicken',
  'stick',
  'scale',
  'change',
  'pause',
  'time',
  'blind',
  'protect',
  'drain',
] as const;
const events = fc.array(fc.tuple(fc.constantFrom(...EVENTS), fc.nat(7)), { maxLength: 80, size: 'max' });

/** A pool whose machines do as they are told, and whose every decision is held to its limits. */
class Simulation {
  now = 1_000_000;
  readable = true;
  readonly pool: PoolState;
  private readonly driver: PoolWithoutWorkflow;

  constructor(spec: PoolState['record']['spec']) {
    this.pool = {
      record: { metadata: { name: 'p' }, spec: structuredClone(spec) } as never,
      members: [],
      slots: [],
    };
    this.driver = new PoolWithoutWorkflow(this.pool);
  }

  happen(event: (typeof EVENTS)[number], pick: number) {
    const { record, members } = this.pool;
    const tell = (states: string[], news: Partial<Member>) => {
      const candidates = members.filter(({ state }) => states.includes(state));
      if (candidates.length > 0) {
        onMemberUpdate(
          this.pool,
          { ...candidates[pick % candidates.length]!, node: undefined, ...news },
          this.now,
        );
      }
    };
    const sick = {
      healthy: false,
      gone: pick === 0,
      problems: [{ type: 'Ready', status: 'False', since: new Date(this.now).toISOString() }],
    };
    this.now++;
    for (let left = event === 'time' ? pick * 4 : 0; left > 0; left--) {
      this.now += 25_000;
      if (this.readable) confirmReports(this.pool, this.now);
    }
    if (event === 'up') tell(['starting'], { state: 'running' });
    if (event === 'fail') {
      tell(['starting'], {
        state: 'failed',
        fault: 'create',
        failure: { reason: 'CreateTimeout', message: '' },
      });
    }
    if (event === 'vanish') tell(['running'], { state: 'failed', fault: pick % 2 ? 'gone' : 'unknown' });
    if (event === 'sicken') tell(['running'], { node: sick });
    if (event === 'protect') tell(['running'], { protected: pick % 3 > 0 });
    if (event === 'drain') tell(['running'], { inMaintenance: pick % 3 > 0 });
    if (event === 'stick') tell(['leaving'], { state: 'stuck' });
    if (event === 'deleted') tell(['leaving', 'stuck'], { state: 'deleted' });
    if (event === 'scale') record.spec.replicas = pick;
    if (event === 'change') record.restarts = pick % 3;
    if (event === 'pause') record.paused = !record.paused;
    if (event === 'blind') this.readable = !this.readable;
  }

  act() {
    this.driver.act(this.now, this.readable, (next) => this.check(next));
  }

  private check({ remove, add, backoff }: Plan) {
    const { pool, now } = this;
    const { members, record } = pool;
    const { spec } = record;
    const limits = limitsOf(spec);
    const must = (holds: boolean, rule: string) => {
      if (!holds) throw new Error(`${rule}: ${JSON.stringify({ spec, members, remove, add })}`);
    };

    must(
      add === 0 || members.length + add <= spec.replicas + limits.surge,
      'no more than replicas plus surge',
    );
    const ready = members.filter(isReady).length;
    const readyRemoved = remove.filter(isReady).length;
    must(
      readyRemoved === 0 || ready - readyRemoved >= spec.replicas - limits.unavailable,
      'no more unavailable than allowed',
    );
    must(!remove.some((member) => member.protected), 'nothing protected');
    must(!backoff || add <= (now < backoff.until ? 0 : 1), 'one try at a time, after its back-off');

    // With neither a surplus nor a rollout, only health can remove a machine that may be serving.
    const live = members.filter((member) => !isLeaving(member));
    if (live.length <= spec.replicas && live.every(({ revision }) => revision === revisionOf(record))) {
      const unhealthy = members.filter((member) => overdueAt(member, spec) !== undefined).length;
      for (const member of remove.filter(({ fault }) => fault !== 'create' && fault !== 'gone')) {
        must(!member.inMaintenance, 'not in maintenance');
        must(overdueAt(member, spec)! <= now, 'only after its timeout');
        must(unhealthy <= limits.unhealthy, 'not in a wave');
        must(this.readable || !member.node, 'not on old news');
      }
    }
    if (spec.template.roles!.includes('etcd')) {
      must(remove.length + add <= 1, 'one change');
      must(
        !members.some(isLeaving) || (add === 0 && remove.every(({ fault }) => fault === 'gone')),
        'not beside another',
      );
      must(add === 0 || !members.some(({ state }) => state === 'starting'), 'one join at a time');
    }
    must(new Set(members.map(({ name }) => name)).size === members.length, 'one machine a name');
  }
}

test('whatever happens to a pool, it keeps to its limits, and settles once its machines behave', () => {
  const property = fc.property(specs, events, (spec, story) => {
    const simulation = new Simulation(spec);
    const { pool } = simulation;
    for (const [event, pick] of story) {
      simulation.act();
      simulation.happen(event, pick);
    }

    Object.assign(pool.record, { paused: false, spec: { ...pool.record.spec, maxUnhealthy: 100 } });
    simulation.readable = true;
    for (const member of pool.members) member.protected = member.inMaintenance = undefined;
    const settled = () =>
      pool.members.filter(
        (member) => isReady(member) && !member.node && member.revision === revisionOf(pool.record),
      ).length;
    const { replicas } = pool.record.spec;
    for (let round = 0; round < 60 && (settled() !== replicas || pool.members.length !== replicas); round++) {
      for (const event of ['time', 'up', 'deleted'] as const) {
        simulation.happen(event, 7);
        simulation.act();
      }
    }
    expect([pool.members.length, settled()]).toEqual([replicas, replicas]);
  });
  assertProperty(property, 400);
});

test('a pool of etcd members that is scaled down during a rollout deletes its surplus before it adds a machine', () => {
  const template = { provider: 'p', cluster: 'c', roles: ['etcd'] };
  const simulation = new Simulation(poolSpec.parse({ replicas: 4, maxSurge: 2, template }));
  for (let count = 0; count < 4; count++) {
    simulation.act();
    simulation.happen('up', 0);
  }
  simulation.happen('change', 1);
  simulation.happen('scale', 3);
  expect(plan(simulation.pool, simulation.now, true)).toMatchObject({ add: 0, remove: [{ uid: '3' }] });
});

test.each(['drain', 'protect'] as const)(
  'a rollout makes no machine while a surplus cannot be deleted after a %s, and goes on afterwards',
  (event) => {
    const template = { provider: 'p', cluster: 'c' };
    const simulation = new Simulation(poolSpec.parse({ replicas: 2, maxSurge: 3, template }));
    const { pool } = simulation;
    simulation.act();
    for (const each of ['up', 'up', event] as const) simulation.happen(each, 1);
    simulation.happen(event, 2);
    simulation.happen('change', 1);
    simulation.happen('scale', 1);
    simulation.act();
    expect(pool.members.map(({ state }) => state)).toEqual(['running', 'running']);

    for (const member of pool.members) member.protected = member.inMaintenance = undefined;
    simulation.act();
    expect(pool.members.map(({ state }) => state).sort()).toEqual(['leaving', 'running', 'starting']);
  },
);

test('the back-off doubles up to ten minutes', () => {
  const simulation = new Simulation(
    poolSpec.parse({ replicas: 1, template: { provider: 'p', cluster: 'c' } }),
  );
  const pauses = Array.from({ length: 10 }, () => {
    simulation.act();
    simulation.happen('deleted', 0);
    simulation.act();
    simulation.happen('fail', 0);
    const pause = simulation.pool.backoff!.until - simulation.now;
    simulation.now += pause;
    return pause / 1_000;
  });
  expect(pauses).toEqual([5, 10, 20, 40, 80, 160, 320, 600, 600, 600]);
});

test('an etcd member is removed exactly when the change and what remains both have a quorum', () => {
  const property = fc.property(fc.array(fc.boolean(), { minLength: 1, maxLength: 7 }), (health) => {
    const members = health.map((healthy, index): EtcdMember => ({
      id: `${index}`,
      name: `m${index}`,
      learner: false,
      healthy,
      hosts: [],
    }));
    const hasQuorum = (voters: boolean[]) => voters.filter(Boolean).length * 2 > voters.length;
    expect(whyCannotRemove(members, members[0]!) === undefined).toBe(
      hasQuorum(health) && hasQuorum(health.slice(1)),
    );
  });
  assertProperty(property, 200);
});

test('an etcd machine whose member is not listed reboots only beside two other members', () => {
  const members = ['a', 'b'].map((id): EtcdMember => ({
    id,
    name: id,
    learner: false,
    healthy: true,
    hosts: [],
  }));
  const mayReboot = (others: number) => whyCannotReboot(members.slice(0, others), undefined) === undefined;
  expect([0, 1, 2].map(mayReboot)).toEqual([false, false, true]);
});

test('an etcd member that only looks unhealthy reboots only beside two other members', () => {
  const members = ['own', 'a', 'b'].map((id): EtcdMember => ({
    id,
    name: id,
    learner: false,
    healthy: id !== 'own',
    hosts: [],
  }));
  const mayReboot = (size: number) => whyCannotReboot(members.slice(0, size), members[0]) === undefined;
  expect([1, 2, 3].map(mayReboot)).toEqual([false, false, true]);
});

test('machines whose instances vanish together are replaced a few at a time', () => {
  const spec = poolSpec.parse({ replicas: 10, maxUnhealthy: 2, template: { provider: 'p' } });
  const record = { metadata: { name: 'web' }, spec } as PoolState['record'];
  const members = Array.from({ length: 10 }, (_, index): Member => ({
    name: `web-${index}`,
    uid: String(index),
    revision: revisionOf(record),
    createdAt: index,
    state: 'failed',
    fault: 'gone',
  }));
  const pool: PoolState = { record, members, slots: [] };
  const removedAt = (now: number) => {
    const { remove } = plan(pool, now, true);
    for (const member of remove) noteRemoval(pool, member, now);
    return remove.length;
  };
  expect([0, 1_000, 29_000, 31_000].map((ms) => removedAt(1_000_000 + ms))).toEqual([2, 0, 0, 2]);
});
