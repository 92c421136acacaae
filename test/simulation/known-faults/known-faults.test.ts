import { EXHAUSTIVE } from '../../support/needs';
import { hunt, KNOWN_FAULTS } from '.';
import { withFault } from './fault';

/** Each change to the world gives the seeds other runs, so this is many times what any fault has needed. */
const LIFECYCLES = 60_000;

/** These are caught within a few episodes. */
const QUICK = ['lets-a-successor-begin-at-once', 'revokes-no-join-token'];

test.each(Object.entries(KNOWN_FAULTS))('the fault %s still fits the source', async (_, fault) => {
  for (const file of Object.keys(fault.edits)) {
    await expect(withFault(fault, file)).resolves.toEqual(expect.any(String));
  }
});

test.each(EXHAUSTIVE ? Object.keys(KNOWN_FAULTS) : QUICK)(
  'the simulation catches the fault %s by a rule that it should break',
  async (name) => {
    const caught = await hunt(name, { seed: '1', lifecycles: LIFECYCLES, smallPools: true });
    expect(KNOWN_FAULTS[name]!.breaks).toContain(caught?.rule);
  },
  30 * 60_000,
);
