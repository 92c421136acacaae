import type { Cluster, ClusterManifest } from '../model/cluster';
import type { Host } from '../model/host';
import type { Orphan, ProviderStatus } from '../model/provider';
import { type ClientOptions, Http, type Page } from './http';
import { Machines } from './machines';
import { Owners, Pools } from './owners';

/** The typed client of a Tenure service. */
export class Tenure {
  readonly machines: Machines;
  readonly pools: Pools;
  readonly clusters: Owners<Cluster, ClusterManifest>;
  readonly providers: { list(): Promise<ProviderStatus[]> };
  /** The hosts of the bare-metal providers. */
  readonly hosts: { list(): Promise<Host[]> };
  /** Instances with this installation's tag and no machine. */
  readonly orphans: {
    list(): Promise<Orphan[]>;
    delete(provider: string, instanceId: string): Promise<Orphan>;
  };

  constructor(options: ClientOptions) {
    const http = new Http(options);
    const all = async <Item>(resource: string): Promise<Item[]> =>
      (await http.send<Page<Item>>('GET', [resource])).items;
    this.machines = new Machines(http);
    this.pools = new Pools(http);
    this.clusters = new Owners(http, 'cluster');
    this.providers = { list: () => all('providers') };
    this.hosts = { list: () => all('hosts') };
    this.orphans = {
      list: () => all('orphans'),
      delete: (provider, instanceId) => http.send('DELETE', ['orphans', provider, instanceId]),
    };
  }
}
