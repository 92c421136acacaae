import { AddressSurvey } from '../../activities/addresses/survey';
import type { Providers } from '../../providers/runtime/configured-provider';
import type { Store } from '../../store';
import { TestClock } from '../support/clock';

/** A survey for a machine on one provider, beside another whose answers the test decides. */
function besideAnotherProvider() {
  const clock = new TestClock();
  const other = { addresses: [] as string[], failures: 0, answersAfterMs: 0 };
  const provider = {
    name: 'other',
    type: { staticAddresses: true },
    definition: { hosts: [] },
    driver: {
      async discover() {
        await clock.sleep(other.answersAfterMs);
        if (other.failures-- > 0) throw new Error('The connection was reset.');
        return other.addresses.map((address) => ({ id: address, state: 'running', addresses: [address] }));
      },
    },
  };
  const survey = new AddressSurvey(
    { byName: new Map([[provider.name, provider]]) } as unknown as Providers,
    { clock, watchers: { report: async () => undefined } } as unknown as Store,
  );
  async function addressesWithin(ms: number) {
    let result: string[] | string | undefined;
    survey.next('own', 0).then(
      ({ holders }) => (result = holders.flatMap(({ addresses }) => addresses)),
      ({ message }: Error) => (result = message),
    );
    await clock.advance(ms);
    return result;
  }
  return { clock, other, addressesWithin };
}

test("a few failed calls do not let another provider's earlier answer count", async () => {
  const { other, addressesWithin } = besideAnotherProvider();
  expect(await addressesWithin(1)).toEqual([]);
  Object.assign(other, { addresses: ['10.0.0.1'], failures: 3 });
  expect(await addressesWithin(10_000)).toEqual(['10.0.0.1']);
});

test('in an outage its last answer counts, and only the first lease waits the full time for it', async () => {
  const { other, addressesWithin } = besideAnotherProvider();
  other.addresses = ['10.0.0.1'];
  await addressesWithin(1);
  other.failures = Infinity;
  expect(await addressesWithin(10_000)).toEqual(['10.0.0.1']);
  expect(await addressesWithin(6_000)).toEqual(['10.0.0.1']);
});

test('long after an outage, a slow answer is waited for again', async () => {
  const { clock, other, addressesWithin } = besideAnotherProvider();
  await addressesWithin(1);
  other.failures = Infinity;
  await addressesWithin(10_000);
  await clock.advance(3_600_000);
  Object.assign(other, { addresses: ['10.0.0.1'], failures: 0, answersAfterMs: 8_000 });
  expect(await addressesWithin(10_000)).toEqual(['10.0.0.1']);
});

test('a provider that has never answered holds the lease up, with its own error', async () => {
  const { other, addressesWithin } = besideAnotherProvider();
  other.failures = Infinity;
  expect(await addressesWithin(10_000)).toMatch(/provider other have\. The connection was reset/);
});
