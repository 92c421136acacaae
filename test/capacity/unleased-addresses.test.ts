import { UnleasedAddresses } from '../../activities/watcher/unleased-addresses';
import { applyAddressRequest, noAddresses } from '../../model/addresses/leases';
import type { ProviderReport } from '../../model/stored/providers';
import { AddressStore } from '../../store/addresses';
import { StoredWorkflows } from '../../store/stored/workflows';
import { TestClock } from '../support/clock';

const [ONE, OTHER] = ['10.0.0.12', '10.0.0.13'];

/** A platform, and the addresses in its watcher's report. */
function watched() {
  const [clock, state] = [new TestClock(), noAddresses()];
  const [metadata, spec] = [{ name: 'p', uid: 'p' } as never, { ranges: [`${ONE}-${OTHER}`], prefix: 24 }];
  applyAddressRequest(state, { action: 'put', pool: 'p', metadata, spec, by: 'test' }, new Date());
  const platform = { account: 'first', addresses: [] as string[] };
  const provider = {
    type: { staticAddresses: true },
    definition: { hosts: [] },
    accountId: async () => platform.account,
    driver: { discover: async () => platform.addresses.map((address) => ({ addresses: [address] })) },
  };
  const reads = jest.spyOn(StoredWorkflows.prototype, 'read').mockClear().mockResolvedValue(state);
  const store = { clock, addresses: new AddressStore({} as never, {} as never, clock) };
  let stored: ProviderReport['unleasedAddresses'];
  const report = (process: UnleasedAddresses) => (stored = process.updated(stored));
  return {
    clock,
    reads,
    newProcess: () => new UnleasedAddresses(provider as never, store as never),
    /** A round in which the provider gives no answer. */
    report,
    async survey(process: UnleasedAddresses, changes: Partial<typeof platform>) {
      Object.assign(platform, changes);
      report(process);
      process.look(undefined);
      for (let seconds = 0; seconds < 60; seconds++) await clock.advance(1_000);
      return report(process);
    },
  };
}

test("a process to which the watcher comes back does not undo another's later survey", async () => {
  const { newProcess, survey, report } = watched();
  const [earlier, later] = [newProcess(), newProcess()];
  await survey(earlier, { addresses: [] });
  await survey(later, { addresses: [ONE] });
  expect(report(earlier)).toEqual({ first: [ONE] });
});

test('an address that is still listed under new credentials is free when it goes, and no other', async () => {
  const { newProcess, survey } = watched();
  const process = newProcess();
  await survey(process, { addresses: [ONE, OTHER] });
  await survey(process, { account: 'second', addresses: [ONE] });
  expect(await survey(process, { addresses: [] })).toEqual({ first: [OTHER] });
});

test('a new address pool is noticed although nothing else reads them, and most rounds read nothing', async () => {
  const { clock, reads, newProcess, survey } = watched();
  const process = newProcess();
  reads.mockResolvedValueOnce(undefined);
  for (let round = 0; round < 20; round++) {
    process.look(undefined);
    await clock.advance(1_000);
  }
  expect(reads).toHaveBeenCalledTimes(1);
  await clock.advance(10_000);
  expect(await survey(process, { addresses: [ONE] })).toEqual({ first: [ONE] });
});
