import { machineEvents } from '../../model/audit/resource-events';
import { TenureError } from '../../model/problem';
import type { AuditEntry } from '../../model/stored/audit';
import type { Store } from '../../store';
import { AuditCollector } from '../../store/audit/collector';
import { listedRuns, OF_A_LATER_RELEASE } from '../support/listed-runs';

const MINUTE = 60_000;

/** An installation whose collector has stored its first batch. */
async function collecting() {
  const temporal = listedRuns();
  const { clock, runs, put, putMachine, newMachine, settled } = temporal;
  let store: Store;
  let collector: AuditCollector;
  const restart = () => (collector = new AuditCollector((store = temporal.newStore())));
  const collect = () => settled(collector.collect());

  function putDelete(record: ReturnType<typeof newMachine>, memo: object = { audit: machineEvents(record) }) {
    put(`delete/${record.metadata.uid}`, 'deleteMachine', memo, { closedAt: clock.now() });
  }
  /** For half an hour, a machine comes and goes between any two collections. */
  async function churn() {
    for (let round = 0; round < 10; round++) {
      await clock.advance(3 * MINUTE);
      putDelete(newMachine(`brief-${round}`));
      await collect();
    }
  }
  const namesInTrail = () =>
    [...runs.values()]
      .filter(({ type, memo }) => type === 'auditEvent' && memo !== OF_A_LATER_RELEASE)
      .flatMap(({ memo }) => (memo as { entries: AuditEntry[] }).entries.map(({ event }) => event.name));

  restart();
  putMachine(newMachine('first'));
  await collect();
  await clock.advance(MINUTE);
  return { ...temporal, restart, collect, putDelete, churn, namesInTrail, store: () => store };
}

describe('beside a machine that cannot be read', () => {
  async function besideDamaged() {
    const site = await collecting();
    const damaged = site.newMachine('damaged');
    site.putMachine(damaged, OF_A_LATER_RELEASE);
    await site.churn();
    return { ...site, damaged };
  }

  test('a collection reads only the workflows that have just closed', async () => {
    const { returned, collect, namesInTrail } = await besideDamaged();
    returned.length = 0;
    await collect();
    expect(returned.filter((id) => id.startsWith('delete/'))).toHaveLength(1);
    expect(namesInTrail().filter((name) => name.startsWith('brief'))).toHaveLength(10);
  });

  test.each(['this process', 'the next process'])('%s stores its events once it can be read', async (who) => {
    const { damaged, putMachine, restart, collect, namesInTrail } = await besideDamaged();
    expect(namesInTrail()).not.toContain('damaged');
    if (who === 'the next process') restart();
    putMachine(damaged);
    await collect();
    expect(namesInTrail()).toContain('damaged');
  });

  test('its events are stored from its delete, also if that is listed some time after the machine has gone', async () => {
    const { clock, damaged, putMachine, putDelete, collect, namesInTrail } = await besideDamaged();
    putMachine(damaged, {});
    await collect();
    await clock.advance(MINUTE);
    await collect();
    putDelete(damaged);
    await collect();
    expect(namesInTrail()).toContain('damaged');
  });

  test('the next process need not go back any more once the machine has long been readable', async () => {
    const { damaged, putMachine, churn, restart, returned, collect } = await besideDamaged();
    putMachine(damaged);
    await churn();
    restart();
    returned.length = 0;
    await collect();
    expect(returned.filter((id) => id.startsWith('delete/'))).toHaveLength(4);
  });
});

test('a resource that cannot be read holds up no other events, and its own are stored once it can', async () => {
  const { put, metadataOf, churn, collect, namesInTrail } = await collecting();
  const record = { metadata: metadataOf('damaged'), spec: {}, status: {} };
  put('image/damaged', 'resource', OF_A_LATER_RELEASE);
  await churn();
  expect(namesInTrail()).toContain('brief-9');
  put('image/damaged', 'resource', { record });
  await collect();
  expect(namesInTrail()).toContain('damaged');
});

test('a delete that cannot be read holds up only an export, and a later release goes back for it', async () => {
  const site = await collecting();
  const { runs, newMachine, putDelete, churn, restart, collect, settled, namesInTrail } = site;
  const damaged = newMachine('damaged');
  putDelete(damaged, OF_A_LATER_RELEASE);
  await churn();
  expect(namesInTrail()).toContain('brief-9');
  await expect(settled(new AuditCollector(site.store()).uncollected())).rejects.toThrow('cannot read');

  runs.get(`delete/${damaged.metadata.uid}`)!.memo = { audit: machineEvents(damaged) };
  restart();
  await collect();
  expect(namesInTrail()).toContain('damaged');
});

test('neither address pools nor batches that cannot be read hold up the other events', async () => {
  const { runs, store, restart, churn, namesInTrail } = await collecting();
  for (const run of runs.values()) if (run.type === 'auditEvent') run.memo = OF_A_LATER_RELEASE;
  restart();
  jest.spyOn(store().addresses.poll, 'next').mockRejectedValue(new TenureError(503, 'It cannot be read.'));
  await churn();
  expect(namesInTrail()).toContain('brief-9');
});
