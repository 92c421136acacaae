import { setMaxListeners } from 'node:events';
import type { Client } from '@temporalio/client';
import { type Clock, systemClock } from '../io/clock';
import { clusterRefusal } from '../model/kinds/owner';
import type { PlainRecord, PoolRecord } from '../model/stored/owners';
import { AddressStore } from './addresses';
import { AdoptionClaims } from './adoptions';
import { AuditStore } from './audit';
import { ClaimStore } from './claims';
import { ClusterStore } from './clusters';
import { describe, isOpen, type Run } from './executions';
import { Fleet } from './fleet';
import { KeyStore, type Sealing } from './keys';
import { MachineLists } from './machine-lists';
import { MachineStore } from './machines';
import { NotificationStore } from './notifications';
import { type Overview, readOverview } from './overview';
import { OwnerStore } from './owners';
import { PauseStore } from './pause';
import { QuotaLedger } from './quota-ledger';
import { SignOuts } from './sign-outs';
import { pool } from './stored/definitions';
import { plainDefinition } from './stored/plain';
import { WatcherStore } from './watchers';

/** All of Tenure's records, which live in one Temporal namespace. */
export class Store {
  readonly machines: MachineStore;
  readonly lists: MachineLists;
  readonly fleet: Fleet;
  readonly pools: OwnerStore<PoolRecord>;
  readonly clusters: ClusterStore;
  readonly keys: KeyStore;
  readonly claims: ClaimStore;
  readonly adoptions: AdoptionClaims;
  readonly quotas: QuotaLedger;
  readonly signOuts: SignOuts;
  readonly addresses: AddressStore;
  readonly watchers: WatcherStore;
  readonly audit: AuditStore;
  readonly pause: PauseStore;
  readonly notifications: NotificationStore;
  private readonly plainStores = new Map<string, OwnerStore<PlainRecord>>();

  constructor(
    readonly client: Client,
    sealing: Sealing = () => Promise.reject(new Error("This process cannot open clusters' keys.")),
    readonly clock: Clock = systemClock,
  ) {
    this.audit = new AuditStore(client, clock);
    this.machines = new MachineStore(client, this.audit.writer, clock);
    this.fleet = new Fleet(client, clock);
    this.lists = new MachineLists(client, this.machines, this.fleet, clock);
    this.pools = new OwnerStore(client, pool, this.audit.writer, clock);
    this.clusters = new ClusterStore(client, this.audit.writer, clock);
    this.keys = new KeyStore(client, sealing, clock);
    this.claims = new ClaimStore(client, this.machines, clock);
    this.adoptions = new AdoptionClaims(client, this.machines, clock);
    this.quotas = new QuotaLedger(client, clock);
    this.signOuts = new SignOuts(client, clock);
    this.addresses = new AddressStore(client, this.audit.writer, clock);
    this.pause = new PauseStore(client, clock);
    this.notifications = new NotificationStore(client, clock);
    this.watchers = new WatcherStore(client, clock);
  }

  /** The resources of a kind that is only stored. `kind` is its word, as in a workflow's ID. */
  plain(kind: string): OwnerStore<PlainRecord> {
    const store =
      this.plainStores.get(kind) ??
      new OwnerStore(this.client, plainDefinition(kind), this.audit.writer, this.clock, kind);
    this.plainStores.set(kind, store);
    return store;
  }

  /** Runs `work`, and cancels its calls to Temporal when the signal aborts. */
  until<Result>(signal: AbortSignal, work: () => Promise<Result>): Promise<Result> {
    // The client leaves a listener on the signal for each call, so the signal must be a short-lived one.
    setMaxListeners(0, signal);
    return this.client.withAbortSignal(signal, work);
  }

  overview(options: { isForUser: boolean }): Promise<Overview> {
    return readOverview(this.client, this.fleet, options);
  }

  async isOpen(workflowId: string): Promise<boolean> {
    return (await this.openRun(workflowId)) !== undefined;
  }

  async openRun(workflowId: string): Promise<Run | undefined> {
    const run = await describe(this.client, workflowId, this.clock);
    return run && isOpen(run) ? run : undefined;
  }

  async clusterRefusal(name: string): Promise<string | undefined> {
    return clusterRefusal(name, await this.clusters.read(name));
  }
}
