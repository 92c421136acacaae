import { z } from 'zod';
import { newRecord } from '../../model/machine/record';
import { machineSpec } from '../../model/machine/schema';
import { type Stored, withoutRules } from '../../store/stored/definition';
import * as definitions from '../../store/stored/definitions';
import * as notifications from '../../store/stored/notifications';
import { PIECES_FIELD } from '../../workflows/messages/large-memos';
import { recordedHistories } from '../support/histories';
import type { Json } from '../support/kubernetes';

const { sagas, KEPT_OPEN, ...others } = definitions;
const ALL = [
  ...Object.values(sagas),
  ...Object.values(others),
  ...Object.values(notifications),
] as Stored<unknown>[];

const valueOf = ({ data }: Json) => (data ? JSON.parse(Buffer.from(data, 'base64').toString()) : null);

/** The memo that a reader could have seen, after each event that changes it. */
function memosIn({ events }: Json) {
  const memo: Json = {};
  return events.flatMap((event: Json) => {
    const change =
      event.workflowExecutionStartedEventAttributes?.memo ??
      event.workflowPropertiesModifiedEventAttributes?.upsertedMemo;
    for (const [field, payload] of Object.entries(change?.fields ?? {})) {
      const value = valueOf(payload);
      if (value === null || value.length === 0) delete memo[field];
      else memo[field] = value;
    }
    return change ? [{ ...memo }] : [];
  });
}

/** Calls `look` once for each field of the value and each of several wrong values, with that in the field's place. */
function withEachDamage(value: Json, look: () => void) {
  if (typeof value !== 'object' || !value) return;
  for (const [key, original] of Object.entries(value)) {
    for (const wrong of [null, 1.5, 'text', true, [], [{}], {}]) {
      value[key] = wrong;
      look();
    }
    delete value[key];
    look();
    withEachDamage((value[key] = original), look);
  }
}

describe('what the releases have stored', () => {
  const recorded = recordedHistories();

  test.each(ALL.map((definition) => [definition.type, definition]))(
    'in %s can be read',
    (type, definition) => {
      const runs = recorded
        .filter(({ file }) => file.startsWith(`${type}-`))
        .map(({ file, history }) => ({ file, memos: memosIn(history) }))
        // The store puts the pieces of a large memo back before it checks that.
        .filter(({ memos }) => !memos.some((memo: Json) => memo[PIECES_FIELD]));
      expect(runs).not.toEqual([]);
      for (const { file, memos } of runs) {
        for (const memo of memos) definition.read({ workflowId: file, memo });
      }
    },
  );

  test.each([definitions.machine, definitions.pool, definitions.cluster] as Stored<unknown>[])(
    'in $type is refused by the compiled check after any damage that its schema forbids',
    (definition) => {
      const [state] = recorded
        .filter(({ file }) => file.startsWith(`${definition.type}-`))
        .flatMap(({ history }) => memosIn(history))
        .map((memo: Json) => JSON.stringify(definition.stateIn(memo)) ?? '')
        .filter((json: string) => json.length < 8_000 && !json.includes('"holes"'))
        .sort((one: string, other: string) => other.length - one.length)
        .map((json: string) => JSON.parse(json));
      const plain = withoutRules(definition.schema);
      let refused = 0;
      withEachDamage(state, () => {
        if (z.validate(plain, state)) return void definition.check(state, 'id');
        refused++;
        expect(() => definition.check(state, 'id')).toThrow('cannot read');
      });
      expect(refused).toBeGreaterThan(100);
    },
  );

  test('for address pools is the same in the earlier format', () => {
    const lease = { pool: 'lan', address: '192.0.2.7', machine: 'web', uid: '07', since: 1 };
    const state = { cursors: { lan: lease.address }, 'leases-7': { leases: [lease], released: ['47'] } };
    for (const memo of [{ state }, state]) {
      expect(definitions.addressPools.read({ workflowId: 'address-pools', memo } as Json)).toEqual({
        pools: [],
        cursors: state.cursors,
        leases: [lease],
        released: ['47'],
      });
    }
  });
});

describe("a machine's record", () => {
  const metadata = { name: 'web', uid: 'u', labels: {}, creationTimestamp: '2026-01-01T00:00:00Z' };
  const read = (change: (record: Json) => unknown) => {
    const record = newRecord(metadata, machineSpec.parse({ provider: 'one' }));
    change(record);
    return [definitions.machine.read({ workflowId: 'machine/web', memo: { machines: [record] } })[0], record];
  };

  test('opens unchanged with a value that a request may no longer have, or a field that is not known', () => {
    const [state, record] = read(({ spec }) => Object.assign(spec, { provider: 'Not A Name', later: true }));
    expect(state).toBe(record);
  });

  test.each<[string, (record: Json) => unknown]>([
    ['footprint.clean', ({ footprint }) => (footprint.clean = 'no')],
    ['footprint', (record) => delete record.footprint],
    ['status.addresses', ({ status }) => delete status.addresses],
    ['status.phase', ({ status }) => (status.phase = 'Sleeping')],
  ])('with a wrong %s is an error that names it, and is not missing', (field, change) => {
    expect(() => read(change)).toThrow(new RegExp(`workflow machine/web .*${field}`));
  });

  test('opens although a detail of its status is missing', () => {
    const [state, record] = read(({ status }) => status.steps.push({ name: 'createInstance' }));
    expect(state).toBe(record);
  });

  test('is not there if Temporal has dropped the empty list', () => {
    expect(definitions.machine.read({ workflowId: 'machine/web' })).toEqual([]);
  });
});

test('each workflow that is kept open can be started again', () => {
  expect(KEPT_OPEN.filter(({ start }) => !start)).toEqual([]);
});
