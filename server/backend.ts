import { isGrpcServiceError, NamespaceNotFoundError } from '@temporalio/client';
import { TenureError } from '../model/problem';
import type { Store } from '../store';
import { GRPC, grpcCodeOf } from '../store/grpc';
import type { TemporalTarget } from '../store/target';
import type { Admission } from './admission';
import { Outage } from './outage';

const DEADLINE_MS = 7_000;
const PING_DEADLINE_MS = 5_000;
/** How long one answer from a worker vouches for it. */
const WORKER_TRUSTED_MS = 1_000;

/** The API's way to Temporal, which answers or refuses within seconds. */
export class Backend {
  private worker = { answeredAt: 0, asking: undefined as Promise<void> | undefined };

  private readonly outage: Outage;

  constructor(
    private readonly store: Store,
    readonly admission: Admission,
    readonly target: TemporalTarget,
  ) {
    this.outage = new Outage(store, target);
  }

  /** Does the work if a worker is running. Without one, reads would be stale, and nothing would act on a write. */
  use<Result>(work: (store: Store) => Promise<Result>): Promise<Result> {
    return this.useAtOnce(async (store) => {
      await this.workerAnswers();
      return work(store);
    });
  }

  /** Reads still work on a full disk, and no change does. */
  async assertReady(): Promise<void> {
    const full = await this.outage.fullDisk();
    if (full) throw new TenureError(503, full);
    await this.use(async () => {});
  }

  /** For work that needs a worker's answer anyway. */
  async useAtOnce<Result>(work: (store: Store) => Promise<Result>): Promise<Result> {
    const signal = AbortSignal.timeout(DEADLINE_MS);
    const late = new Promise<never>((_, reject) =>
      signal.addEventListener('abort', () => reject(signal.reason as Error)),
    );
    try {
      return await Promise.race([this.store.until(signal, () => work(this.store)), late]);
    } catch (error) {
      if (!signal.aborted && !(error instanceof SilentWorker) && !comesFromTemporal(error)) throw error;
      if (!signal.aborted && grpcCodeOf(error) === GRPC.resourceExhausted) {
        throw new TenureError(
          429,
          'Temporal is at one of its limits, and has refused the request. Try again.',
        );
      }
      // A worker that has answered during this request is there, if slow.
      throw await this.outage.error(
        error instanceof SilentWorker ||
          Date.now() - this.worker.answeredAt > DEADLINE_MS + WORKER_TRUSTED_MS,
      );
    }
  }

  /** Where the Temporal UI lists the workflows with this name, which has no character that a query minds. */
  historyUrl(name: string): string | undefined {
    const { uiUrl, namespace } = this.target;
    const query = encodeURIComponent(`TenureName="${name}"`);
    return (
      uiUrl &&
      `${uiUrl.replace(/\/+$/, '')}/namespaces/${encodeURIComponent(namespace)}/workflows?query=${query}`
    );
  }

  private async workerAnswers(): Promise<void> {
    const { worker } = this;
    if (Date.now() - worker.answeredAt < WORKER_TRUSTED_MS) return;
    // Its own deadline, because requests that came later share it.
    worker.asking ??= this.store
      .until(AbortSignal.timeout(PING_DEADLINE_MS), () =>
        this.store.watchers.pingWorker([...this.admission.providers.keys()]),
      )
      .then(
        () => void (worker.answeredAt = Date.now()),
        () => Promise.reject(new SilentWorker()),
      )
      .finally(() => (worker.asking = undefined));
    await worker.asking;
  }
}

class SilentWorker extends Error {}

function comesFromTemporal(error: unknown): boolean {
  // A server says that too when its database is slow to give it the namespace.
  if (error instanceof NamespaceNotFoundError) return true;
  return error instanceof Error && (isGrpcServiceError(error) || comesFromTemporal(error.cause));
}
