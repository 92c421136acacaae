import { status as Status } from '@grpc/grpc-js';
import { isGrpcServiceError, NamespaceNotFoundError } from '@temporalio/client';
import type { Clock } from '../../io/clock';
import type { Secrets } from '../../io/secrets';
import { clusterFacts, ownsCluster, type Resources } from '../../model/access/clusters';
import { isConfined, type NamedScope, type Scope } from '../../model/access/scope';
import { TenureError } from '../../model/problem';
import type { MachineRecord } from '../../model/stored/machine';
import type { ProviderDefinitions } from '../../providers/runtime/definition';
import type { Store } from '../../store';
import { grpcCodeOf } from '../../store/grpc';
import type { TemporalTarget } from '../../store/target';
import { Quotas } from '../access/quotas';
import { type OwnMachines, ownMachines } from '../access/scoped-view';
import { found, machineLabel } from '../http/problems';
import { Outage } from './outage';
import { SilentWorker, TRUSTED_MS, WorkerCheck } from './worker-check';

const DEADLINE_MS = 7_000;

/** The API's access to Temporal. Every call returns or fails within seconds. */
export class Backend {
  readonly clock: Clock;
  readonly quotas: Quotas;
  private readonly worker: WorkerCheck;
  private readonly outage: Outage;

  constructor(
    private readonly store: Store,
    readonly providers: ProviderDefinitions,
    readonly secrets: Secrets,
    readonly target: TemporalTarget,
    /** The Temporal worker of this process, if it has one. */
    private readonly ownWorker?: { running: boolean },
  ) {
    this.clock = store.clock;
    this.quotas = new Quotas((work) => this.use(work), store.clock);
    this.worker = new WorkerCheck(store, () => [...providers.keys()]);
    this.outage = new Outage(store, target);
  }

  /**
   * Does the work if a Temporal worker is running. Without one, reads would be stale, and nothing would act on a write.
   */
  use<Result>(work: (store: Store) => Promise<Result>): Promise<Result> {
    return this.useAtOnce(async (store) => {
      if (!this.ownWorker?.running) await this.worker.assertRunning();
      return work(store);
    });
  }

  /** The name's newest machine, or the one with this UID. Throws a 404 if there is none. */
  async machine(name: string, uid: string | undefined): Promise<MachineRecord> {
    return found(await this.use(({ machines }) => machines.read(name, uid)), machineLabel(name, uid));
  }

  /** The machines that a confined token can see. It is empty for any other token, whose view does not depend on it. */
  async machinesOf(scope: Scope): Promise<OwnMachines> {
    return ownMachines(scope, isConfined(scope) ? await this.use(({ fleet }) => fleet.machines()) : []);
  }

  /** What a confined token's view of the clusters depends on. It is empty for any other token. */
  async resourcesFor(scope: Scope): Promise<Resources> {
    if (!isConfined(scope)) return { pools: [], machines: [] };
    const [pools, machines] = await this.use((store) =>
      Promise.all([store.pools.list(), store.fleet.machines()]),
    );
    return { pools, machines };
  }

  /** Adds its own clusters to a scope that has only providers. */
  async withOwnClusters(scope: NamedScope): Promise<Scope> {
    if (scope.clusters || !scope.providers) return scope;
    const [all, clusters] = await Promise.all([
      this.resourcesFor(scope),
      this.use((store) => store.clusters.list()),
    ]);
    const own = clusters.filter((each) => ownsCluster(scope, clusterFacts(each.metadata.name, each, all)));
    return { ...scope, ownClusters: own.map(({ metadata }) => metadata.name) };
  }

  /** Also checks the disk, because on a full disk reads still work while every change fails. */
  async assertReady(): Promise<void> {
    const full = await this.outage.fullDisk();
    if (full) throw new TenureError(503, full);
    await this.useAtOnce(() => this.worker.assertRunning());
  }

  /** Like {@link use}, without the check. It is for work that needs an answer from a Temporal worker anyway, or none. */
  async useAtOnce<Result>(
    work: (store: Store) => Promise<Result>,
    deadlineMs = DEADLINE_MS,
  ): Promise<Result> {
    const signal = this.clock.timeout(deadlineMs);
    const late = new Promise<never>((_, reject) =>
      signal.addEventListener('abort', () => reject(signal.reason as Error)),
    );
    try {
      return await Promise.race([this.store.until(signal, () => work(this.store)), late]);
    } catch (error) {
      if (!signal.aborted && !(error instanceof SilentWorker) && !comesFromTemporal(error)) throw error;
      if (!signal.aborted && grpcCodeOf(error) === Status.RESOURCE_EXHAUSTED) {
        throw new TenureError(
          429,
          'Temporal is at one of its limits, and has refused the request. Try again.',
        );
      }
      // If a Temporal worker has answered during this request, it is slow and not missing.
      throw await this.outage.error(
        error instanceof SilentWorker ||
          (!this.ownWorker?.running && this.clock.now() - this.worker.answeredAt > DEADLINE_MS + TRUSTED_MS),
      );
    }
  }

  /**
   * Returns the page of the Temporal UI that lists this name's workflows. A name has no character that needs escaping
   * in a query.
   */
  historyUrl(name: string): string | undefined {
    const { uiUrl, namespace } = this.target;
    const query = encodeURIComponent(`TenureName="${name}"`);
    return (
      uiUrl &&
      `${uiUrl.replace(/\/+$/, '')}/namespaces/${encodeURIComponent(namespace)}/workflows?query=${query}`
    );
  }
}

function comesFromTemporal(error: unknown): boolean {
  // A server also gives this error when its database is slow to return the namespace.
  if (error instanceof NamespaceNotFoundError) return true;
  return error instanceof Error && (isGrpcServiceError(error) || comesFromTemporal(error.cause));
}
