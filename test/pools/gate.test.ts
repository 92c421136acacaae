import fc from 'fast-check';
import { onMemberUpdate } from '../../model/pool/changes';
import { isLeaving, type Member, type PoolState } from '../../model/pool/members';
import { poolManifest, poolSpec } from '../../model/pool/schema';
import { nextOpening } from '../../model/windows';
import { PoolWithoutWorkflow } from '../support/pool-state';
import { assertProperty } from '../support/properties';

describe('the next opening', () => {
  const saturdays = { schedule: '0 2 * * 6', duration: '4h', timeZone: 'Europe/Berlin' };
  const opening = (from: string, ...lists: Parameters<typeof nextOpening>[0]) =>
    Object.values(nextOpening(lists, Date.parse(from)) ?? {}).map((time) =>
      new Date(time).toISOString().slice(5, 16),
    );

  test('is the present one up to its end, and then the next', () => {
    expect(opening('2027-01-02T04:59:59.999Z', [saturdays])).toEqual(['01-02T01:00', '01-02T05:00']);
    expect(opening('2027-01-02T05:00Z', [saturdays])).toEqual(['01-09T01:00', '01-09T05:00']);
  });

  test('lasts its whole duration in the nights in which the clocks change', () => {
    const sundays = [{ ...saturdays, schedule: '30 1 * * 0' }];
    expect(opening('2027-03-27', sundays)).toEqual(['03-28T00:30', '03-28T04:30']);
    expect(opening('2027-10-30', sundays)).toEqual(['10-30T23:30', '10-31T03:30']);
  });

  test('is any window of one list, and the overlap of two lists', () => {
    const firsts = { schedule: '0 3 1 * *', duration: '1d' };
    expect(opening('2027-01-31', [saturdays, firsts], [])).toEqual(['02-01T03:00', '02-02T03:00']);
    expect(opening('2027-01-03', [saturdays], [firsts])).toEqual(['05-01T03:00', '05-01T04:00']);
  });

  test('does not exist for windows that only touch', () => {
    expect(opening('2027-01-01', [saturdays], [{ ...saturdays, schedule: '0 6 * * 6' }])).toEqual([]);
  });
});

test.each<[object, string, string?]>([
  [{ maxAge: '1s' }, '20m', 'must be more than 20m'],
  [{ maxAge: '20m' }, '20m', 'must be more than 20m'],
  [{ maxAge: '1h', minReady: '40m' }, '20m', 'must be more than 1h'],
  [{ maxAge: '1h' }, '2h', 'must be more than 2h'],
  [{ maxAge: '21m' }, '20m'],
  [{ maxAge: '5m' }, '2m'],
  [{ maxAge: 'soon' }, '20m', 'must be'],
  [{ maxAge: '1h' }, 'soon', 'must be'],
])('%j is refused unless a machine that takes %s to come up is still young then', (...row) => {
  const [fields, create, refusal] = row;
  const spec = { ...fields, template: { provider: 'p', timeouts: { create } } };
  const { error } = poolManifest.safeParse({
    apiVersion: 'tenure/v1',
    kind: 'Pool',
    metadata: { name: 'p' },
    spec,
  });
  expect(error?.issues.map(({ message }) => message)).toEqual(refusal && [expect.stringContaining(refusal)]);
});

const specs = fc
  .record({
    replicas: fc.integer({ min: 1, max: 6 }),
    maxSurge: fc.nat(3),
    maxUnavailable: fc.integer({ min: 1, max: 3 }),
    maxAge: fc.constantFrom(undefined, '5s', '30s'),
    zones: fc.constantFrom(undefined, [{ name: 'a' }, { name: 'b' }]),
  })
  .map((fields) =>
    poolSpec.parse({
      ...fields,
      windows: [{ schedule: '@daily', duration: '1h' }],
      template: { provider: 'p' },
    }),
  );
const EVENTS = ['up', 'up', 'up', 'deleted', 'deleted', 'change', 'scale', 'window', 'window'] as const;
const events = fc.array(fc.tuple(fc.constantFrom(...EVENTS), fc.nat(6)), { maxLength: 80, size: 'max' });

test('between windows, a pool makes and deletes machines only to have its replicas', () => {
  assertProperty(
    fc.property(specs, events, (spec, all) => {
      const record = { metadata: { name: 'p' }, spec: structuredClone(spec), restarts: 0 };
      const pool: PoolState = { record: record as never, members: [], slots: [] };
      const driver = new PoolWithoutWorkflow(pool);
      const live = () => pool.members.filter((member) => !isLeaving(member));
      let [now, isOpen] = [0, true];
      /** During a scale-down: how many machines may remain. */
      let most: number | undefined;
      for (const [event, pick] of all) {
        now += 1_000;
        const tell = (from: Member['state'], state: Member['state']) => {
          const member = pool.members.filter((each) => each.state === from).at(-pick % 2);
          if (member) onMemberUpdate(pool, { ...member, state }, now);
        };
        const [before, surge] = [record.spec.replicas, Math.max(0, live().length - record.spec.replicas)];
        if (event === 'up') tell('starting', 'running');
        else if (event === 'deleted') tell('leaving', 'deleted');
        else if (event === 'change') record.restarts++;
        else if (event === 'scale') record.spec.replicas = pick;
        else isOpen = !isOpen;

        const window = isOpen ? { opensAt: 0, closesAt: 1e12 } : { opensAt: 1e12, closesAt: 2e12 };
        Object.defineProperty(pool, 'window', { get: () => window, set() {}, configurable: true });
        const { replicas } = record.spec;
        if (replicas < before) most = replicas + surge;
        driver.act(now, false, ({ add, remove, gate, zoneSizes }) => {
          // A rollout that has no old machine left finishes by evening its zones out.
          if (gate.bound.size === 0 && zoneSizes) return void (most = replicas);
          if (isOpen) return;
          const running = live().filter(({ state }) => state === 'running');
          const disrupted = remove.filter(({ state }) => state === 'running');
          if (most === undefined) expect(disrupted).toEqual([]);
          else if (disrupted.length > 0) {
            expect(running.length - disrupted.length).toBeGreaterThanOrEqual(replicas);
          }
          if (add > 0) expect(live().length - remove.length + add).toBeLessThanOrEqual(replicas);
        });
        // A new machine that its zone is short of counts only once it runs.
        const isComplete = live().every(({ state }) => state === 'running');
        if (!isOpen && isComplete && replicas < before) expect(live().length).toBeLessThanOrEqual(most!);
        if (isComplete && !pool.zoneSizes && live().length <= Math.max(replicas, most ?? 0)) most = undefined;
      }
    }),
    100,
  );
});
