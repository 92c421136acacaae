// `tenure controller`: serves Tenure's kinds as custom resources, as a client of the public API. Every write is
// conditional on what was read, so two controllers can run at once, and there is no leader to elect.
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { Clock } from '../../io/clock';
import { hasStatus, type KubeApi } from '../../kubernetes/api';
import { Informer } from '../../kubernetes/informer';
import { keyOf } from '../../kubernetes/objects';
import { type Kind, KIND_NAMES } from '../../model/kinds';
import { labelOf } from '../../model/manifests';
import { messageOf } from '../../model/problem';
import type { Client } from '../client';
import { Mirror } from './mirror';
import { collectionOf, Objects, pluralOf, type TenureObject, writtenPartOf } from './objects';
import { WorkQueue } from './queue';
import { Reconciler } from './reconciler';
import { MISSING_DEPENDENCY } from './sync';

export interface ControllerOptions {
  tenure: Client;
  /** Makes a connection to the cluster. Each watch gets its own, because it holds a socket. */
  connection: () => () => Promise<KubeApi>;
  /** Without any, it serves all namespaces. */
  namespaces?: string[];
  clock: Clock;
  log: Logger;
  /** Ends the controller. */
  signal: AbortSignal;
}

const AT_ONCE = 8;
/** Every object is compared with the mirror this often, in case the two streams of events have crossed. */
const RESYNC_MS = 30_000;
const LIST_AGAIN_MS = 500;

export class Controller {
  /** By the label of the resource that they stand for, such as `pool/apps`, and then by namespace. */
  private readonly cache = new Map<string, Map<string, TenureObject>>();
  private readonly queue: WorkQueue;
  private readonly mirror: Mirror;
  private readonly reconciler: Reconciler;

  constructor(private readonly options: ControllerOptions) {
    const { tenure, connection, namespaces = [], clock, log, signal } = options;
    const events = {
      onChange: (kind: Kind, name: string): void => this.onResourceChange(kind, name),
      onLive: (): void => this.cache.forEach((_, label) => this.queue.add(label, 'soon')),
    };
    this.queue = new WorkQueue((label) => this.reconcile(label), AT_ONCE, clock, signal);
    this.mirror = new Mirror(tenure, events, clock, log);
    this.reconciler = new Reconciler(
      { tenure, objects: new Objects(connection(), namespaces) },
      this.mirror,
      clock,
      log,
    );
  }

  async run(): Promise<void> {
    const { namespaces = [], clock, signal } = this.options;
    const resync = clock.every(RESYNC_MS, () =>
      this.cache.forEach((_, label) => this.queue.add(label, 'check')),
    );
    const scopes = namespaces.length > 0 ? [...new Set(namespaces)] : [undefined];
    await Promise.all([
      this.mirror.run(signal),
      ...KIND_NAMES.flatMap((kind) => scopes.map((namespace) => this.watch(kind, namespace))),
    ]);
    resync.close();
  }

  private async watch(kind: Kind, namespace: string | undefined): Promise<void> {
    const { connection, clock, log, signal } = this.options;
    const known = new Map<string, TenureObject>();
    const onEvent = (key: string, object: TenureObject | undefined): void => {
      const before = known.get(key);
      if (before?.metadata.resourceVersion === object?.metadata.resourceVersion) return;
      if (object) known.set(key, object);
      else known.delete(key);
      this.onObjectChange(before, object);
    };
    const informer = new Informer(connection(), collectionOf(kind, namespace), clock, { onEvent });
    const what = `the ${pluralOf(kind)}${namespace ? ` in ${namespace}` : ''}`;

    let [listed, said]: [ReadonlyMap<string, TenureObject>?, string?] = [];
    while (!signal.aborted) {
      let problem: string | undefined;
      try {
        const { items } = await informer.next(LIST_AGAIN_MS);
        if (items !== listed) {
          for (const key of new Set([...known.keys(), ...items.keys()])) onEvent(key, items.get(key));
        }
        listed = items;
      } catch (error) {
        problem = hasStatus(error, 404)
          ? 'The cluster lacks their definition. Run: tenure controller --print-crds | kubectl apply --server-side -f -'
          : messageOf(error);
      }
      const line = problem ? `Cannot watch ${what}. ${problem}` : `Watching ${what}`;
      if (line !== said) log[problem ? 'warn' : 'info']((said = line));
    }
  }

  private onObjectChange(before: TenureObject | undefined, after: TenureObject | undefined): void {
    const either = (after ?? before)!;
    const label = labelOf(either);
    const rivals = this.cache.get(label) ?? new Map<string, TenureObject>();
    if (after) rivals.set(after.metadata.namespace, after);
    else rivals.delete(either.metadata.namespace);
    if (rivals.size > 0) this.cache.set(label, rivals);
    else this.cache.delete(label);

    const isWritten = !before || !after || !isDeepStrictEqual(writtenPartOf(before), writtenPartOf(after));
    this.queue.add(label, isWritten ? 'now' : 'check');
    if (before && before.status?.uid !== after?.status?.uid) this.wakeDependents(either.kind);
  }

  private onResourceChange(kind: Kind, name: string): void {
    const label = labelOf({ kind, metadata: { name } });
    if (this.cache.has(label)) this.queue.add(label, 'soon');
    else this.wakeDependents(kind);
  }

  private wakeDependents(kind: Kind): void {
    if (kind === 'Machine' || kind === 'Pool') return;
    for (const [label, rivals] of this.cache) {
      const waits = ({ status }: TenureObject): boolean =>
        status?.conditions?.[0]?.reason === MISSING_DEPENDENCY;
      if ([...rivals.values()].some(waits)) this.queue.add(label, 'soon');
    }
  }

  /** The objects of one name take turns, the oldest first, so that it gets a resource which is free. */
  private async reconcile(label: string): Promise<boolean> {
    const age = ({ metadata }: TenureObject): string => `${metadata.creationTimestamp} ${metadata.namespace}`;
    const rivals = [...(this.cache.get(label)?.values() ?? [])].sort((one, other) =>
      age(one) < age(other) ? -1 : 1,
    );
    let isDone = true;
    for (const object of rivals) {
      const isOver = await this.reconciler.reconcile(object, rivals).catch((error: unknown) => {
        // The object has just changed or gone, which is no fault.
        if (!hasStatus(error, 404, 409)) {
          this.options.log.warn(`${label} (${keyOf(object)}): ${messageOf(error)}`);
        }
        return false;
      });
      isDone &&= isOver;
    }
    return isDone;
  }
}
