import { formatDuration } from '../model/duration';
import type { Kind, Resources } from '../model/kinds';
import { nounOf, pathOf } from '../model/kinds/names';
import { type OperationOf, operationOf } from '../model/kinds/operations';
import type { ManifestOf } from '../model/manifests';
import { manifestDifferences } from '../model/manifests/difference';
import { type Call, type Http, type Page, unless } from './http';
import { pause, pollMs } from './pause';

export interface ApplyOptions {
  /** Checks everything, and changes nothing. */
  dryRun?: boolean;
  /** In a dry run, do not check that the cluster exists, because it is about to be created. */
  assumeCluster?: boolean;
  /** The same for its address pools. */
  assumeAddressPools?: boolean;
  /** For a cluster: do not compare its windows with those of these pools, because theirs are about to change too. */
  assumePools?: string[];
  /** Refuses with 409 to change a resource that exists. */
  createOnly?: boolean;
  /** Refuses with 409 if more machines than this would be destroyed. */
  maxDestroy?: number;
}

export interface DeleteOptions {
  /** Delete only the machine with this UID, and no other machine of the same name. */
  uid?: string;
  /** Skips drain and hooks. */
  force?: boolean;
  /** Gives up on what cannot be reached, and names it as leftovers. What can be reached is still destroyed. */
  abandon?: boolean;
  /** Lets go: the instances and Nodes run on without Tenure's marks. */
  keep?: boolean;
  /** Checks everything, deletes nothing, and says in `status.preview` how many machines would go. */
  dryRun?: boolean;
}

export interface Precondition {
  /** The request is refused unless the resource has this UID. */
  uid?: string;
  /** The request is refused with 409 if the resource has changed since this version. */
  resourceVersion?: string;
}

export interface ApplyResult<Resource> {
  outcome: 'created' | 'configured' | 'unchanged';
  resource: Resource;
}

export interface PollOptions<Resource> {
  timeoutMs?: number;
  signal?: AbortSignal;
  /** Called with each reading. */
  onProgress?: (resource: Resource) => void;
}

/** The calls for one kind. */
export class KindClient<Of extends Kind> {
  protected readonly path: string;

  constructor(
    protected readonly http: Http,
    protected readonly kind: Of,
  ) {
    this.path = pathOf(kind);
  }

  protected async everyPage<Item>(query: object, onPage?: (page: Page<Item>) => void): Promise<Item[]> {
    const all: Item[] = [];
    for (let position: string | undefined; position !== '';) {
      const page: Page<Item> = await this.http.send('GET', [this.path], {
        query: { ...query, continue: position },
      });
      onPage?.(page);
      all.push(...page.items);
      position = page.continue;
    }
    return all;
  }

  /** Asks for one of the kind's operations. `params` has the resource's name, and the other parts of the route's path. */
  protected ask<Result = Resources[Of]>(
    operation: OperationOf<Of>,
    params: Record<string, string>,
    call?: Call,
  ): Promise<Result> {
    const { method, path } = operationOf(this.kind, operation);
    const parts = `:name/${path}`.split('/').map((part) => (part[0] === ':' ? params[part.slice(1)]! : part));
    return this.http.send(method, [this.path, ...parts], call);
  }
}

/** The calls that every kind has in this form, except for Machine. */
export class ResourceClient<
  Of extends Kind,
  Resource extends Resources[Of] = Resources[Of],
> extends KindClient<Of> {
  /** Creates or updates it. */
  put(
    manifest: ManifestOf<Of>,
    { dryRun, assumeCluster, assumeAddressPools, assumePools, createOnly, maxDestroy }: ApplyOptions = {},
  ): Promise<Resource> {
    return this.http.send('PUT', [this.path, manifest.metadata.name], {
      body: manifest,
      query: {
        dryRun,
        assumeCluster,
        assumeAddressPools,
        assumePools: assumePools?.join(),
        createOnly,
        maxDestroy,
      },
    });
  }

  /** Like {@link put}, and also says whether the resource was created, changed or unchanged. */
  async apply(manifest: ManifestOf<Of>, options: ApplyOptions = {}): Promise<ApplyResult<Resource>> {
    const before = await unless(404, this.get(manifest.metadata.name));
    const resource = await this.put(manifest, options);
    if (!before) return { outcome: 'created', resource };
    return {
      outcome: manifestDifferences(before, resource).length > 0 ? 'configured' : 'unchanged',
      resource,
    };
  }

  get(name: string): Promise<Resource> {
    return this.http.send('GET', [this.path, name]);
  }

  list({ labelSelector }: { labelSelector?: string } = {}): Promise<Resource[]> {
    return this.everyPage({ labelSelector });
  }

  /** Deletes it, and any machines that it has. `force`, `abandon` and `keep` go to each of them. */
  delete(
    name: string,
    options: DeleteOptions & Precondition & Pick<ApplyOptions, 'maxDestroy'> = {},
  ): Promise<Resource> {
    return this.http.send('DELETE', [this.path, name], { query: options });
  }

  async waitUntilDeleted(
    { metadata: { name, uid } }: Resource,
    options: PollOptions<Resource> = {},
  ): Promise<void> {
    await this.poll(name, options, 'has not gone', (resource) => resource?.metadata.uid !== uid);
  }

  /** Reads the resource until `over` returns true. It continues through outages of the service. */
  protected async poll(
    name: string,
    { timeoutMs = Infinity, signal, onProgress }: PollOptions<Resource>,
    otherwise: string,
    over: (resource: Resource | undefined) => boolean,
  ): Promise<Resource | undefined> {
    for (const began = Date.now(); ; await pause(pollMs(began), signal)) {
      const [reading] = (await unless(503, Promise.all([unless(404, this.get(name))]))) ?? [null];
      if (reading) onProgress?.(reading);
      if (reading !== null && over(reading)) return reading;
      if (Date.now() - began >= timeoutMs) {
        throw new Error(`The ${nounOf(this.kind)} ${name} ${otherwise} after ${formatDuration(timeoutMs)}.`);
      }
    }
  }
}
