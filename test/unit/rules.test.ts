import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { orphanAction } from '../../activities/watcher/orphans';
import { systemClock } from '../../io/clock';
import { SharedPoll } from '../../io/shared-poll';
import { formatDuration, milliseconds } from '../../model/duration';
import { shortHash } from '../../model/hash';
import { keysFor, keysOf, matches } from '../../model/machine/filter';
import { newRecord } from '../../model/machine/record';
import { parseSelector } from '../../model/manifests/selector';
import { mebibytes } from '../../model/size';
import { registerSearchAttributes } from '../../store/namespace';
import { ROOT } from '../support/installation';
import { assertProperty } from '../support/properties';

test.each([
  ['500ms', 500, '500ms'],
  ['30s', 30_000, '30s'],
  ['1h30m', 5_400_000, '1h30m'],
  ['1.5m', 90_000, '1m30s'],
  ['1h5s', 3_605_000, '1h'],
  ['49h', 176_400_000, '2d1h'],
])('%s is %i ms, and is shown as %s', (text, total, shown) => {
  expect([milliseconds(text), formatDuration(total)]).toEqual([total, shown]);
});

test.each([
  ['4Gi', 4096],
  ['4gi', 4096],
  ['1.5Gi', 1536],
  ['1G', 954],
  ['1Ki', 1],
])('%s needs %i MiB', (size, expected) => {
  expect(mebibytes(size)).toBe(expected);
});

test('a selector for any label finds its machine, through keys that hold nothing of the label', () => {
  const property = fc.property(fc.string({ unit: 'grapheme' }), (value) => {
    const record = newRecord({ labels: { note: value } } as never, { provider: 'one' } as never);
    const filter = { labels: parseSelector(`note=${value.replaceAll(',', '\\,')}`) };
    expect(matches(filter, record)).toBe(true);
    expect(keysOf(record)).toEqual(expect.arrayContaining(keysFor(filter)));
    expect(keysFor(filter).join()).toMatch(/^[0-9a-f]{8}$/);
  });
  assertProperty(property, 300);
});

test('the stored hash is FNV-1a', () => {
  expect([shortHash(''), shortHash('foobar')]).toEqual(['811c9dc5', 'bf9cf968']);
});

test.each([
  ['no machine', 'neverStarted', undefined, 'report'],
  ['a Deleted machine', 'running', { phase: 'Deleted', id: '1' }, 'destroy'],
  ['a machine that was rolled back', 'neverStarted', { phase: 'Failed', clean: true }, 'destroy'],
  ['a Failed machine that keeps it', 'running', { phase: 'Failed', id: '1' }, 'keep'],
  ['an interrupted machine that never learnt its ID', 'neverStarted', { phase: 'Failed' }, 'keep'],
  ['a create that has not chosen yet', 'neverStarted', { phase: 'Provisioning' }, 'keep'],
  ['a machine that chose another', 'neverStarted', { phase: 'Running', id: '2' }, 'destroy'],
  ['a machine whose delete has failed', 'quarantined', { phase: 'Failed', id: '1' }, 'keep'],
  ['a Deleted machine', 'quarantined', { phase: 'Deleted', id: '1' }, 'destroy'],
  ['a machine that chose another', 'quarantined', { phase: 'Running', id: '2' }, 'destroy'],
  ['a machine that chose another', 'running', { phase: 'Running', id: '2' }, 'report'],
])(
  'the watcher, for %s and an instance that is %s',
  (_, state, machine: { phase: string; id?: string; clean?: boolean } | undefined, fate) => {
    const record = machine && {
      spec: {},
      status: machine,
      footprint: { clean: machine.clean, instance: machine.id && { id: machine.id } },
    };
    expect(orphanAction({ id: '1', state } as never, record as never)).toBe(fate);
  },
);

test('any number of waiters share one read, which began after they asked', async () => {
  let reads = 0;
  let latecomer: Promise<number> | undefined;
  const poll: SharedPoll<number> = new SharedPoll(async () => {
    latecomer ??= poll.next(0);
    return ++reads;
  });
  expect(new Set(await Promise.all(Array.from({ length: 300 }, () => poll.next(0))))).toEqual(new Set([1]));
  expect(await latecomer).toBe(2);
});

test('the workflow bundle carries no schema library, which every worker would load', () => {
  expect(readFileSync(join(ROOT, 'dist/workflow-bundle.js'), 'utf8').includes('node_modules/zod')).toBe(
    false,
  );
});

test('where Tenure may not add its search attributes, it says which an administrator has to', async () => {
  const refuse = () => Promise.reject(new Error('Request unauthorized'));
  const client = {
    options: { namespace: 'prod' },
    workflow: {
      count: async (query: string) =>
        query.startsWith('TenureName') || Promise.reject(new Error('invalid search attribute')),
    },
    connection: {
      operatorService: { addSearchAttributes: refuse, listSearchAttributes: refuse },
    },
  };
  await expect(registerSearchAttributes(client as never, systemClock)).rejects.toThrow(
    'create --namespace prod --name TenurePhase --type Keyword --name TenureProvider --type Keyword --name TenureKeys --type KeywordList',
  );
});
