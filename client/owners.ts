import { manifestDifferences } from '../model/difference';
import { formatDuration } from '../model/duration';
import type { Metadata } from '../model/metadata';
import type { OwnerKind } from '../model/owner';
import type { Pool, PoolManifest, PoolRevision } from '../model/pool/schema';
import { type Http, type Page, unless } from './http';
import type { ApplyOptions, ApplyResult, DeleteOptions, Precondition } from './machines';
import { pause, pollMs } from './pause';

export interface OwnerWaitOptions<Resource> {
  timeoutMs?: number;
  signal?: AbortSignal;
  /** Called with each reading. */
  onProgress?: (resource: Resource) => void;
}

/** The operations that pools, clusters and address pools have in common. */
export class Owners<
  Resource extends { metadata: Metadata; spec: unknown },
  Manifest extends { metadata: { name: string } },
> {
  constructor(
    protected readonly http: Http,
    private readonly kind: OwnerKind | 'address-pool',
  ) {}

  /** Creates or updates it. */
  put(
    manifest: Manifest,
    { dryRun, assumeCluster, assumeAddressPools, createOnly, maxDestroy }: ApplyOptions = {},
  ): Promise<Resource> {
    return this.http.send('PUT', [`${this.kind}s`, manifest.metadata.name], {
      body: manifest,
      query: { dryRun, assumeCluster, assumeAddressPools, createOnly, maxDestroy },
    });
  }

  /** Like {@link put}, and also says whether the resource was created, changed or unchanged. */
  async apply(manifest: Manifest, options: ApplyOptions = {}): Promise<ApplyResult<Resource>> {
    const before = await unless(404, this.get(manifest.metadata.name));
    const resource = await this.put(manifest, options);
    return {
      outcome: !before
        ? 'created'
        : manifestDifferences(before, resource).length > 0
          ? 'configured'
          : 'unchanged',
      resource,
    };
  }

  get(name: string): Promise<Resource> {
    return this.http.send('GET', [`${this.kind}s`, name]);
  }

  async list({ labelSelector }: { labelSelector?: string } = {}): Promise<Resource[]> {
    const all: Resource[] = [];
    for (let position: string | undefined; position !== '';) {
      const page: Page<Resource> = await this.http.send('GET', [`${this.kind}s`], {
        query: { labelSelector, continue: position },
      });
      all.push(...page.items);
      position = page.continue;
    }
    return all;
  }

  /** Deletes it and all its machines. `force`, `abandon` and `keep` go to each of them. */
  delete(
    name: string,
    options: DeleteOptions & Precondition & Pick<ApplyOptions, 'maxDestroy'> = {},
  ): Promise<Resource> {
    return this.http.send('DELETE', [`${this.kind}s`, name], { query: options });
  }

  async waitUntilDeleted(
    { metadata: { name, uid } }: Resource,
    options: OwnerWaitOptions<Resource> = {},
  ): Promise<void> {
    await this.poll(name, options, 'has not gone', (resource) => resource?.metadata.uid !== uid);
  }

  /** Reads the resource until `over` returns true. It continues through outages of the service. */
  protected async poll(
    name: string,
    { timeoutMs = Infinity, signal, onProgress }: OwnerWaitOptions<Resource>,
    otherwise: string,
    over: (resource: Resource | undefined) => boolean,
  ): Promise<Resource | undefined> {
    for (const began = Date.now(); ; await pause(pollMs(began), signal)) {
      const [reading] = (await unless(503, Promise.all([unless(404, this.get(name))]))) ?? [null];
      if (reading) onProgress?.(reading);
      if (reading !== null && over(reading)) return reading;
      if (Date.now() - began >= timeoutMs) {
        throw new Error(`The ${this.kind} ${name} ${otherwise} after ${formatDuration(timeoutMs)}.`);
      }
    }
  }
}

export class Pools extends Owners<Pool, PoolManifest> {
  constructor(http: Http) {
    super(http, 'pool');
  }

  scale(name: string, replicas: number, { uid, resourceVersion }: Precondition = {}): Promise<Pool> {
    return this.http.send('PUT', ['pools', name, 'scale'], {
      query: { uid },
      body: { replicas, resourceVersion },
    });
  }

  rollout(
    name: string,
    action: 'pause' | 'resume' | 'restart',
    { uid, resourceVersion }: Precondition = {},
  ): Promise<Pool> {
    return this.http.send('POST', ['pools', name, action], { query: { uid, resourceVersion } });
  }

  /** Its latest revisions, with the current one last. */
  async history(name: string): Promise<PoolRevision[]> {
    return (await this.http.send<Page<PoolRevision>>('GET', ['pools', name, 'history'])).items;
  }

  /** Rolls back to the previous revision, or to the one with this number. */
  undo(
    name: string,
    { toRevision, uid, resourceVersion }: { toRevision?: number } & Precondition = {},
  ): Promise<Pool> {
    return this.http.send('POST', ['pools', name, 'undo'], {
      query: { uid },
      body: { toRevision, resourceVersion },
    });
  }

  /** Waits until all its machines are ready and updated. Throws if new machines fail, or the pool is paused or deleted. */
  async waitUntilSettled(name: string, options: OwnerWaitOptions<Pool> = {}): Promise<Pool> {
    await this.get(name);
    const halted = ({ status }: Pool): boolean =>
      status.lastFailure !== undefined ||
      status.phase === 'Deleting' ||
      (status.paused && status.updated < status.desired);
    const pool = await this.poll(
      name,
      options,
      'has not settled',
      (read) => !read || read.status.settled || halted(read),
    );
    if (!pool?.status.settled) {
      throw new Error(`The pool ${name} will not settle: ${pool?.status.message ?? 'it was deleted.'}`);
    }
    return pool;
  }
}
