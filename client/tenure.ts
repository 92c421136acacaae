import type { Orphan, ProviderStatus } from '../model/provider';
import { type ClientOptions, Http, type Page } from './http';
import { Machines } from './machines';

/** The typed client of a Tenure service. */
export class Tenure {
  readonly machines: Machines;
  readonly providers: { list(): Promise<ProviderStatus[]> };
  /** Instances with this installation's tag and no machine. */
  readonly orphans: { list(): Promise<Orphan[]> };

  constructor(options: ClientOptions) {
    const http = new Http(options);
    const all = async <Item>(resource: string): Promise<Item[]> =>
      (await http.send<Page<Item>>('GET', [resource])).items;
    this.machines = new Machines(http);
    this.providers = { list: () => all('providers') };
    this.orphans = { list: () => all('orphans') };
  }
}
