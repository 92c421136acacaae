import { isDeepStrictEqual } from 'node:util';
import { keyOf } from '../../../../../kubernetes/objects';
import type { ApiServer } from '.';
import { alreadyExists, ApiError, conflict, invalid, noSuchPath } from './errors';
import { evict } from './eviction';
import { applied, merged } from './patches';
import { type ApiRequest, formFor } from './request';
import type { Json, Resource } from './resources';
import { filterFor } from './selectors';
import { checkPreconditions, type ObjectStore } from './store';
import { watch } from './watch';

const NOT_READY = { key: 'node.kubernetes.io/not-ready', effect: 'NoSchedule' };

/** The verbs that every resource has. */
export class Rest {
  private readonly objects: ObjectStore;
  /** What each field manager has last applied, by the UID of the object. */
  private readonly lastApplied = new Map<string, Record<string, Json>>();
  /** The rest of each list that is being read in pages, as it was at the first page. */
  private readonly unread = new Map<string, { items: Json[]; resourceVersion: string }>();
  private pages = 0;

  constructor(private readonly api: ApiServer) {
    this.objects = api.objects;
  }

  /** Returns the body of the answer. */
  handle(request: ApiRequest): Json {
    const { verb, key, subresource, body, dryRun } = request;
    const resource = this.objects.resource(request.resource ?? '');
    if (!resource || resource.apiVersion !== request.apiVersion) throw noSuchPath();
    if (subresource === 'eviction' && resource.name === 'pods' && verb === 'create') {
      evict(this.objects, key, body.deleteOptions, dryRun);
      return { kind: 'Status', apiVersion: 'v1', status: 'Success', code: 201 };
    }
    const isApproval = subresource === 'approval' && resource.name === 'certificatesigningrequests';
    if (subresource && !isApproval && !(subresource === 'status' && resource.hasStatus)) throw noSuchPath();

    if (verb === 'list') return this.list(resource, request);
    if (verb === 'watch') return watch(this.api, request);
    if (verb === 'create') return this.create(resource, request, body);
    if (request.headers['content-type']?.includes('apply-patch')) return this.apply(resource, request);
    const before = this.objects.require(resource.name, key);
    if (verb === 'get') return formFor(request)(before);
    if (verb === 'delete') {
      checkPreconditions(resource.name, before, body ?? {});
      const gracePeriodSeconds = body?.gracePeriodSeconds ?? numberOf(request.query.gracePeriodSeconds);
      return dryRun ? before : this.objects.delete(resource.name, key, { gracePeriodSeconds });
    }
    if (verb === 'patch') {
      const isStrategic = request.headers['content-type']?.includes('strategic');
      return this.replace(resource, request, before, merged(before, body, isStrategic));
    }
    checkPreconditions(resource.name, before, { preconditions: { uid: body.metadata.uid } });
    return this.replace(resource, request, before, body);
  }

  private list({ name, kind, apiVersion }: Resource, request: ApiRequest) {
    const { query } = request;
    const read = () => {
      const nodeName = /^spec\.nodeName=([^,=]+)/.exec(query.fieldSelector ?? '')?.[1];
      const items: Json[] = nodeName ? this.objects.podsOn(nodeName) : this.objects.list(name);
      return {
        items: items
          .filter(filterFor(request.namespace, query))
          .sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1)),
        resourceVersion: String(this.objects.version),
      };
    };
    const rest = query.continue ? this.unread.get(query.continue) : read();
    if (!rest) throw new ApiError(410, 'Expired', 'The provided continue parameter is too old');
    if (query.continue) this.unread.delete(query.continue);

    const { items, resourceVersion } = rest;
    const limit = numberOf(query.limit) || Infinity;
    const next = items.length > limit ? `page-${++this.pages}` : undefined;
    if (next) this.unread.set(next, { items: items.slice(limit), resourceVersion });
    const page = items.slice(0, limit).map(formFor(request));
    return { kind: `${kind}List`, apiVersion, metadata: { resourceVersion, continue: next }, items: page };
  }

  private create(resource: Resource, request: ApiRequest, given: Json) {
    const { namespace, dryRun } = request;
    if (namespace) this.objects.require('namespaces', namespace);
    const object = { ...given, metadata: { ...given.metadata, ...(namespace && { namespace }) } };
    if (resource.name === 'nodes') {
      const taints = (object.spec?.taints ?? []).filter(({ key }: Json) => key !== NOT_READY.key);
      object.spec = { ...object.spec, taints: [...taints, NOT_READY] };
    } else if (resource.hasStatus) {
      object.status = resource.name === 'pods' ? { phase: 'Pending' } : {};
    }
    this.admit(resource, request, object);
    if (this.objects.get(resource.name, keyOf(object))) {
      throw alreadyExists(resource.name, object.metadata.name);
    }
    return dryRun ? object : this.objects.create(resource.name, object);
  }

  private apply(resource: Resource, request: ApiRequest) {
    const { body, key, query, dryRun } = request;
    const before = this.objects.get(resource.name, key);
    const last = before && this.lastApplied.get(before.metadata.uid);
    const object = before
      ? this.replace(resource, request, before, applied(before, last?.[query.fieldManager!], body))
      : this.create(resource, request, body);
    if (!dryRun) this.lastApplied.set(object.metadata.uid, { ...last, [query.fieldManager!]: body });
    return object;
  }

  private replace(resource: Resource, request: ApiRequest, before: Json, given: Json) {
    const { name, namespace, uid, resourceVersion } = before.metadata;
    if ((given.metadata.resourceVersion ?? resourceVersion) !== resourceVersion) {
      const why =
        'the object has been modified; please apply your changes to the latest version and try again';
      throw conflict(resource.name, name, why);
    }
    if ((given.metadata.uid ?? uid) !== uid) {
      throw invalid(
        resource.kind,
        name,
        'metadata.uid',
        `Invalid value: "${given.metadata.uid}": field is immutable`,
      );
    }
    const object = { ...given, metadata: { ...given.metadata, name, ...(namespace && { namespace }) } };
    if (request.subresource) object.spec = before.spec;
    else if (before.status) object.status = before.status;
    this.admit(resource, request, object, before);
    // A write that changes nothing gets no new version, and no watch hears of it.
    if (request.dryRun || isDeepStrictEqual(object, before)) return object;
    return this.objects.update(resource.name, object);
  }

  private admit({ name }: Resource, { user, dryRun }: ApiRequest, object: Json, before?: Json) {
    if (name !== 'nodes') return;
    const taints: Json[] = object.spec?.taints ?? [];
    if (new Set(taints.map(({ key, effect }) => `${key}:${effect}`)).size < taints.length) {
      const why = 'Duplicate value: taints must be unique by key and effect pair';
      throw invalid('Node', object.metadata.name, 'metadata.taints', why);
    }
    const refusal = (dryRun || user.startsWith('system:node:')) && this.api.fence.refusalOf(object, before);
    if (refusal) throw refusal;
  }
}

const numberOf = (text?: string) => (text === undefined ? undefined : Number(text));
