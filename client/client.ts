import type { Caller } from '../model/access/caller';
import type { QuotaUsage } from '../model/access/quota-schema';
import type { AuditFilter, AuditTrail } from '../model/audit';
import type { InstallationStatus } from '../model/installation/schema';
import type { Kind, Resource } from '../model/kinds';
import type { FleetEvent, Kind as WatchedKind } from '../model/kinds/events';
import type { ManifestOf } from '../model/manifests';
import type { Host } from '../model/provider/host';
import type { Orphan, ProviderStatus } from '../model/provider/schema';
import { AddressPools } from './address-pools';
import { Adoptions } from './adoptions';
import { Clusters } from './clusters';
import type { Http, Page } from './http';
import { type ListOptions, type MachineDeleteOptions, type MachineQuery, Machines } from './machines';
import { Pools } from './pools';
import { type ApplyOptions, type ApplyResult, type DeleteOptions, ResourceClient } from './resources';
import { Sessions } from './sessions';
import { watch, type WatchOptions } from './watch';

export interface AnyKindClient {
  apply(manifest: ManifestOf<Kind>, options?: ApplyOptions): Promise<ApplyResult<Resource>>;
  get(name: string, options?: { uid?: string }): Promise<Resource>;
  list(query?: MachineQuery, options?: ListOptions): Promise<Resource[]>;
  delete(name: string, options?: MachineDeleteOptions & { maxDestroy?: number }): Promise<Resource>;
}

/** The operations of a Tenure service, independent of the transport that reaches it. */
export class Client {
  readonly machines: Machines;
  readonly pools: Pools;
  readonly clusters: Clusters;
  readonly addressPools: AddressPools;
  readonly adoptions: Adoptions;
  readonly sessions: Sessions;

  /** While it is paused, Tenure decides nothing by itself. */
  readonly installation = {
    get: (): Promise<InstallationStatus> => this.http.send('GET', ['installation']),
    /** `restored` says that Temporal's data was put back, so what was asked for before now waits too. */
    pause: ({ restored }: { restored?: boolean } = {}): Promise<InstallationStatus> =>
      this.http.send('POST', ['installation', 'pause'], { query: { restored } }),
    resume: (): Promise<InstallationStatus> => this.http.send('POST', ['installation', 'resume']),
  };
  readonly providers = { list: (): Promise<ProviderStatus[]> => this.all('providers') };
  /** The hosts of the bare-metal providers. */
  readonly hosts = {
    list: (): Promise<Host[]> => this.all('hosts'),
    /** Lets any machine have a Reserved or Kept host. `uid` is that of the host's last machine. */
    release: (provider: string, name: string, query?: { uid?: string }): Promise<Host> =>
      this.http.send('POST', ['hosts', provider, name, 'release'], { query }),
  };
  /** Instances with this installation's tag and no machine. */
  readonly orphans = {
    list: (): Promise<Orphan[]> => this.all('orphans'),
    delete: (provider: string, id: string, query?: Omit<DeleteOptions, 'keep' | 'dryRun'>): Promise<Orphan> =>
      this.http.send('DELETE', ['orphans', provider, id], { query }),
  };

  constructor(private readonly http: Http) {
    this.machines = new Machines(http, 'Machine');
    this.pools = new Pools(http, 'Pool');
    this.clusters = new Clusters(http, 'Cluster');
    this.addressPools = new AddressPools(http, 'AddressPool');
    this.sessions = new Sessions(http);
    this.adoptions = new Adoptions(http);
  }

  private async all<Item>(path: string): Promise<Item[]> {
    return (await this.http.send<Page<Item>>('GET', [path])).items;
  }

  /** The calls that every kind has, for one that is given by its name, such as `Pool`. */
  resources(kind: Kind): AnyKindClient {
    return kind === 'Machine' ? this.machines : new ResourceClient(this.http, kind);
  }

  /** Yields everything that exists, and then each change. It reconnects after an outage of the service. */
  watch(kind?: WatchedKind, options: WatchOptions = {}): AsyncGenerator<FleetEvent> {
    return watch(this.http, kind, options);
  }

  /** The latest requests and Tenure's own decisions, also for what has been deleted. */
  events(filter: AuditFilter = {}): Promise<AuditTrail> {
    return this.http.send('GET', ['audit'], { query: filter });
  }

  /** The token's name and role. */
  caller(): Promise<Caller> {
    return this.http.send('GET', ['caller']);
  }

  /** The token's quotas, and how many machines are in use. */
  quotas(): Promise<QuotaUsage[]> {
    return this.all('quotas');
  }

  /** A code that signs one browser in with this token, at `/#code=…`. */
  async signInCode(): Promise<string> {
    return (await this.http.send<{ code: string }>('POST', ['sign-in-codes'])).code;
  }
}
