import { SharedPoll } from '../../io/shared-poll';
import { withTimeout } from '../../io/timeout';
import type { AddressHolder } from '../../model/addresses/in-use';
import { sentenceOf } from '../../model/problem';
import type { ConfiguredProvider, Providers } from '../../providers/runtime/configured-provider';

const OTHER_PROVIDER_MS = 10_000;

/**
 * Finds the addresses that instances have, on every provider and whatever the leases say. An orphan has no lease after a
 * restore, and an instance that was kept, or was never Tenure's, has no tags either.
 */
export class AddressSurvey {
  private readonly surveys: ProviderSurvey[];

  constructor(providers: Providers) {
    this.surveys = [...providers.byName.values()].map((provider) => new ProviderSurvey(provider));
  }

  /** `own` is the provider of the machine that asks. Throws if an instance could have an address unseen. */
  async next(own: string, pauseMs: number): Promise<AddressHolder[]> {
    const holders = this.surveys.map((survey) =>
      survey.provider.name === own ? survey.poll.next(pauseMs) : survey.nextOrLast(pauseMs),
    );
    return (await Promise.all(holders)).flat();
  }
}

class ProviderSurvey {
  readonly poll = new SharedPoll(() => this.read());
  private last?: AddressHolder[];
  private isFailing = false;

  constructor(readonly provider: ConfiguredProvider) {
    // Tenure cannot have given a static address to an instance of any other platform.
    if (!provider.type.staticAddresses) this.last = [];
  }

  /** One provider's outage must not stop the creates on another, so its last answer counts while it gives none. */
  async nextOrLast(pauseMs: number): Promise<AddressHolder[]> {
    const reading = withTimeout(this.poll.next(pauseMs), pauseMs + OTHER_PROVIDER_MS).catch(
      (error: unknown) => {
        this.isFailing = true;
        if (this.last) return this.last;
        throw new Error(
          `Tenure cannot tell which addresses the instances of provider ${this.provider.name} have. ${sentenceOf(error)}`,
        );
      },
    );
    return this.isFailing && this.last ? this.last : reading;
  }

  private async read(): Promise<AddressHolder[]> {
    const { type, driver, inventory, definition } = this.provider;
    const instances =
      type.staticAddresses && driver.discover
        ? (await driver.discover()).map(({ owner, addresses }) => ({ uid: owner?.uid, addresses }))
        : [...(await inventory.next(0)).values()].flat();
    this.isFailing = false;
    return (this.last = [...instances, { addresses: definition.hosts.map(({ address }) => address) }]);
  }
}
