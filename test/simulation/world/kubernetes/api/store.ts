import { isDeepStrictEqual } from 'node:util';
import { keyOf, type KubeObject, type Pod } from '../../../../../kubernetes/objects';
import { kernel, SECOND } from '../../../kernel';
import { Emitter } from '../../../kernel/emitter';
import { alreadyExists, conflict, notFound } from './errors';
import { merged } from './patches';
import { BUILT_IN, type Json, type ObjectOf, type Resource, timestamp } from './resources';

export interface Change<Item = KubeObject> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED';
  resource: string;
  /** A deleted object is given as it last was. */
  object: Item;
  before?: Item;
}

export interface DeleteOptions {
  gracePeriodSeconds?: number;
  preconditions?: { uid?: string; resourceVersion?: string };
}

/** The objects of one resource, and their latest changes, from which a watch can begin. */
class Table {
  readonly byKey = new Map<string, Json>();
  readonly changes: Change[] = [];
  /** The version of the newest change that has been forgotten. */
  compactedAt = 0;

  constructor(readonly resource: Resource) {}

  forget(count: number) {
    const newest = this.changes.splice(0, count).at(-1);
    if (newest) this.compactedAt = Number(newest.object.metadata.resourceVersion);
  }
}

const CHANGES_KEPT = 100;
const DEFAULT_GRACE_SECONDS = 30;

/**
 * A cluster's objects, by resource and by the key `namespace/name`. It asks no admission, and works whether or not the
 * server can be reached. An object is never changed in place, so callers share it and nothing is copied.
 */
export class ObjectStore {
  version = 0;
  private readonly tables = new Map<string, Table>();
  private readonly podsByNode = new Map<string, Map<string, Pod>>();
  private readonly emitter = new Emitter<Record<string, [Change<Json>]>>();
  private readonly untold: Change[] = [];

  constructor() {
    for (const resource of BUILT_IN) this.define(resource);
  }

  define(resource: Resource) {
    this.tables.set(resource.name, new Table(resource));
  }

  resource(name: string) {
    return this.tables.get(name)?.resource;
  }

  get resources() {
    return [...this.tables.values()].map(({ resource }) => resource);
  }

  /**
   * Calls the listener for each change of a resource, or of any for `*`. A change that a listener makes is told after
   * the one at hand, so all listeners hear of all changes in order. Returns the function that removes the listener.
   */
  on<Name extends string>(resource: Name, listener: (change: Change<ObjectOf<Name>>) => void) {
    return this.emitter.on(resource, listener);
  }

  get<Name extends string>(resource: Name, key: string): ObjectOf<Name> | undefined {
    return this.tables.get(resource)?.byKey.get(key);
  }

  /** Like {@link get}, but it throws if there is none. */
  require<Name extends string>(resource: Name, key: string): ObjectOf<Name> {
    const object = this.get(resource, key);
    if (!object) throw notFound(resource, key.slice(key.indexOf('/') + 1));
    return object;
  }

  /** In the order of their creation. */
  list<Name extends string>(resource: Name, namespace?: string): ObjectOf<Name>[] {
    const all = [...this.tables.get(resource)!.byKey.values()];
    return namespace ? all.filter(({ metadata }) => metadata.namespace === namespace) : all;
  }

  podsOn(nodeName: string) {
    return [...(this.podsByNode.get(nodeName)?.values() ?? [])];
  }

  /** Returns nothing if the changes since that version have been forgotten. */
  changesSince(resource: string, version: number) {
    const { changes, compactedAt } = this.tables.get(resource)!;
    if (version < compactedAt) return undefined;
    return changes.filter(({ object }) => Number(object.metadata.resourceVersion) > version);
  }

  /** Forgets all changes so far, as an API server does when it starts again. */
  compact() {
    for (const table of this.tables.values()) table.forget(Infinity);
  }

  /** Takes a resource back to these objects, as a restore of etcd does. */
  replaceAll(resource: string, objects: KubeObject[]) {
    const copy = (object: Json) => ({ ...object, metadata: { ...object.metadata } });
    const uids = new Set(objects.map(({ metadata }) => metadata.uid));
    for (const now of this.list(resource)) {
      if (!uids.has(now.metadata.uid)) this.commit('DELETED', resource, copy(now), now);
    }
    for (const object of objects) {
      const now = this.get(resource, keyOf(object));
      if (now !== object) this.commit(now ? 'MODIFIED' : 'ADDED', resource, copy(object), now);
    }
  }

  create<Name extends string>(resource: Name, given: Json): ObjectOf<Name> {
    const { byKey, resource: traits } = this.tables.get(resource)!;
    const metadata = {
      ...given.metadata,
      name: given.metadata.name ?? given.metadata.generateName + kernel.random.uuid().slice(0, 5),
      uid: kernel.random.uuid(),
      creationTimestamp: timestamp(kernel.now),
      ...(traits.hasGeneration && { generation: 1 }),
    };
    const object = { apiVersion: traits.apiVersion, kind: traits.kind, ...withEncodedData(given), metadata };
    if (byKey.has(keyOf(object))) throw alreadyExists(resource, metadata.name);
    return this.commit('ADDED', resource, object);
  }

  /** Replaces the object of that name, whatever its version. */
  update<Name extends string>(resource: Name, given: Json): ObjectOf<Name> {
    const before: Json = this.require(resource, keyOf(given));
    const { uid, creationTimestamp, deletionTimestamp, deletionGracePeriodSeconds, generation } =
      before.metadata;
    const metadata = { ...given.metadata, uid, creationTimestamp };
    if (generation) metadata.generation = generation + Number(!isDeepStrictEqual(given.spec, before.spec));
    if (deletionTimestamp) Object.assign(metadata, { deletionTimestamp, deletionGracePeriodSeconds });
    const isOver = deletionTimestamp && !deletionGracePeriodSeconds && !metadata.finalizers?.length;
    const object = { apiVersion: before.apiVersion, kind: before.kind, ...withEncodedData(given), metadata };
    return this.commit(isOver ? 'DELETED' : 'MODIFIED', resource, object, before);
  }

  /** Applies a JSON merge patch. Returns nothing if there is no such object. */
  patch<Name extends string>(resource: Name, key: string, patch: Json) {
    const before = this.get(resource, key);
    return before && this.update(resource, merged(before, patch));
  }

  /**
   * A pod that runs gets its grace period, and is gone only after a second delete with a period of 0, which is its
   * kubelet's part. Finalizers hold any object. Returns nothing if there is no such object.
   */
  delete<Name extends string>(
    resource: Name,
    key: string,
    options: DeleteOptions = {},
  ): ObjectOf<Name> | undefined {
    const before: Json = this.get(resource, key);
    if (!before) return undefined;
    checkPreconditions(resource, before, options);
    const {
      deletionTimestamp,
      deletionGracePeriodSeconds: earlier = 0,
      finalizers,
      generation,
    } = before.metadata;
    const asked = resource === 'pods' ? gracePeriodOf(before, options) : 0;
    const seconds = deletionTimestamp ? Math.min(earlier, asked) : asked;
    const isOver = seconds === 0 && !finalizers?.length;
    if (!isOver && deletionTimestamp && seconds === earlier) return before;

    const askedAt = deletionTimestamp ? Date.parse(deletionTimestamp) - earlier * SECOND : kernel.now;
    const metadata = {
      ...before.metadata,
      deletionTimestamp: timestamp(askedAt + seconds * SECOND),
      deletionGracePeriodSeconds: seconds,
      ...(generation && !deletionTimestamp && { generation: generation + 1 }),
    };
    return this.commit(isOver ? 'DELETED' : 'MODIFIED', resource, { ...before, metadata }, before);
  }

  private commit(type: Change['type'], resource: string, object: Json, before?: Json) {
    const [table, key] = [this.tables.get(resource)!, keyOf(object)];
    object.metadata.resourceVersion = String(++this.version);
    if (type === 'DELETED') table.byKey.delete(key);
    else table.byKey.set(key, object);
    if (resource === 'pods') this.index(key, object.spec.nodeName, table.byKey.get(key));

    const change = { type, resource, object, before };
    if (table.changes.push(change) >= 2 * CHANGES_KEPT) table.forget(CHANGES_KEPT);
    kernel.changed();
    this.tell(change);
    return object;
  }

  private index(key: string, nodeName: string | undefined, pod: Pod | undefined) {
    if (!nodeName) return;
    const pods = this.podsByNode.get(nodeName) ?? new Map<string, Pod>();
    if (pod) this.podsByNode.set(nodeName, pods.set(key, pod));
    else if (pods.delete(key) && pods.size === 0) this.podsByNode.delete(nodeName);
  }

  private tell(change: Change) {
    if (this.untold.push(change) > 1) return;
    try {
      for (const next of this.untold) {
        this.emitter.emit(next.resource, next);
        this.emitter.emit('*', next);
      }
    } finally {
      this.untold.length = 0;
    }
  }
}

export function checkPreconditions(
  resource: string,
  { metadata }: KubeObject,
  { preconditions }: DeleteOptions,
) {
  for (const field of ['uid', 'resourceVersion'] as const) {
    const wanted = preconditions?.[field];
    if (!wanted || wanted === metadata[field]) continue;
    const why = `the ${field} in the precondition (${wanted}) does not match the ${field} in record (${metadata[field]})`;
    throw conflict(resource, metadata.name, why);
  }
}

function gracePeriodOf({ metadata, spec, status }: Pod, { gracePeriodSeconds }: DeleteOptions) {
  if (metadata.deletionTimestamp) return gracePeriodSeconds ?? Infinity;
  if (!spec.nodeName || status?.phase === 'Succeeded' || status?.phase === 'Failed') return 0;
  return gracePeriodSeconds ?? spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS;
}

function withEncodedData(object: Json) {
  if (!object.stringData) return object;
  const { stringData, ...rest } = object;
  const encoded = Object.entries<string>(stringData).map(([key, text]) => [
    key,
    Buffer.from(text).toString('base64'),
  ]);
  return { ...rest, data: { ...rest.data, ...Object.fromEntries(encoded) } };
}
