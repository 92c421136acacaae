import type { Clock } from '../io/clock';
import { SharedPoll } from '../io/shared-poll';
import type { KubeApi } from './api';
import { keyOf, type KubeObject } from './objects';

export interface InformerOptions<Item> {
  /** Drops the parts of an object that Tenure does not need, to save memory in a large cluster. */
  slim?: (item: Item) => Item;
  /** Asks for nothing but the objects' metadata. */
  metadataOnly?: boolean;
  /** Hears of each event of the watch, with the key of its object. A new list shows as a new `items`. */
  onEvent?: (key: string, item: Item | undefined) => void;
  fieldSelector?: string;
}

/** The objects by `namespace/name`, and the API from which they came. */
export interface Snapshot<Item> {
  api: KubeApi;
  items: ReadonlyMap<string, Item>;
}

const IDLE_MS = 30_000;

/**
 * A local cache of one kind of object. One list and watch keeps it current for as long as anybody reads it, so the load
 * on the API server does not grow with the number of machines. It can lag, so anything that is about to be destroyed is
 * read directly first.
 */
export class Informer<Item extends KubeObject> {
  private readonly poll: SharedPoll<Snapshot<Item>>;
  private copy?: { api: KubeApi; items: Promise<Map<string, Item>> };
  private lastRead = 0;
  /** By an object's key: how to wake the reader that waits for it to change. */
  private readonly changes = new Map<string, () => void>();

  constructor(
    private readonly connect: () => Promise<KubeApi>,
    private readonly path: string,
    private readonly clock: Clock,
    private readonly options: InformerOptions<Item> = {},
  ) {
    this.poll = new SharedPoll(() => this.current(), clock);
  }

  /** Answers within about `pauseMs`. Throws while the cluster cannot be read. */
  next(pauseMs = 250): Promise<Snapshot<Item>> {
    return this.poll.next(pauseMs);
  }

  /** Paces a wait. The first read is at once, and a later one comes early if the object with this key changes. */
  reader(key?: string): () => Promise<Snapshot<Item>> {
    const latest = (): Promise<Snapshot<Item>> => (this.copy ? this.current() : this.next(0));
    let reads = 0;
    return () => {
      if (reads++ === 0) return latest();
      if (!key) return this.next();
      const changed = new Promise<void>((wake) => this.changes.set(key, wake)).then(latest);
      return Promise.race([this.next(), changed]).finally(() => this.changes.delete(key));
    };
  }

  private async current(): Promise<Snapshot<Item>> {
    this.lastRead = this.clock.now();
    const api = await this.connect();
    if (this.copy?.api !== api) this.copy = { api, items: this.load(api) };
    return { api, items: await this.copy.items };
  }

  private async load(api: KubeApi): Promise<Map<string, Item>> {
    try {
      const { items, resourceVersion } = await api.list<Item>(
        this.path,
        this.asking('PartialObjectMetadataList'),
      );
      const byKey = new Map(items.map((item) => [keyOf(item), this.slim(item)]));
      // When the watch ends for any reason, the next reader lists again. If the error persists, that reader gets it.
      void this.follow(api, byKey, resourceVersion)
        .catch(() => {})
        .finally(() => this.drop(api));
      return byKey;
    } catch (error) {
      this.drop(api);
      throw error;
    }
  }

  private async follow(api: KubeApi, items: Map<string, Item>, from: string): Promise<void> {
    for (let version = from; this.copy?.api === api && api.clock.now() - this.lastRead < IDLE_MS;) {
      for await (const { type, object } of api.watch<Item>(
        this.path,
        version,
        this.asking('PartialObjectMetadata'),
      )) {
        if (type === 'ERROR') return;
        version = object.metadata.resourceVersion;
        if (type === 'DELETED') items.delete(keyOf(object));
        else if (type !== 'BOOKMARK') items.set(keyOf(object), this.slim(object));
        this.changes.get(keyOf(object))?.();
        if (type !== 'BOOKMARK' && this.copy?.api === api) {
          this.options.onEvent?.(keyOf(object), items.get(keyOf(object)));
        }
      }
      await api.clock.sleep(100);
    }
  }

  private drop(api: KubeApi): void {
    if (this.copy?.api === api) this.copy = undefined;
  }

  private slim(item: Item): Item {
    const lighter = { ...item, metadata: { ...item.metadata, managedFields: undefined } };
    return this.options.slim?.(lighter) ?? lighter;
  }

  private asking(kind: string): Partial<Record<'headers' | 'query', Record<string, string>>> {
    const { metadataOnly, fieldSelector } = this.options;
    return {
      ...(metadataOnly && { headers: { accept: `application/json;as=${kind};g=meta.k8s.io;v=v1` } }),
      ...(fieldSelector && { query: { fieldSelector } }),
    };
  }
}
