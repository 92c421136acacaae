import type { IssuedKubeconfig } from '../model/cluster/managed/schema';
import type { RestoreOptions, RestoreStatus } from '../model/cluster/restore/schema';
import type { Cluster } from '../model/cluster/schema';
import type { ListedSnapshot, Snapshot } from '../model/cluster/snapshots/schema';
import { TenureError } from '../model/problem';
import { type ApplyOptions, type PollOptions, ResourceClient } from './resources';

/** The methods that are not inherited work only for a cluster that Tenure has founded or taken over. */
export class Clusters extends ResourceClient<'Cluster'> {
  /** Issues an administrator's kubeconfig. `ttl` is a duration such as `8h`, and is an hour by default. */
  kubeconfig(name: string, { ttl }: { ttl?: string } = {}): Promise<IssuedKubeconfig> {
    return this.ask('kubeconfig', { name }, { query: { ttl } });
  }

  /** Takes an etcd snapshot, and waits until it is saved. */
  async snapshot(name: string, options: PollOptions<Cluster> & { uid?: string } = {}): Promise<Snapshot> {
    const { status: asked } = await this.ask('snapshot', { name }, { query: { uid: options.uid } });
    const earlier = new Set(asked.snapshotPending ? asked.snapshots?.map(({ time }) => time) : []);
    const isOver = (read: Cluster | undefined): boolean =>
      !read?.status.snapshotPending || read.status.phase === 'Deleting';
    const { status } = (await this.poll(name, options, 'has no new snapshot', isOver)) ?? {};
    const isServed = status && !status.snapshotPending;
    const taken = status?.snapshots?.findLast(({ time }) => !earlier.has(time));
    if (isServed && !status.snapshotError && taken) return taken;
    const cause = isServed
      ? 'its records were restored from a backup meanwhile. Ask again.'
      : 'it was deleted.';
    throw new Error(
      `Tenure cannot take a snapshot of the cluster ${name}: ${status?.snapshotError ?? cause}`,
    );
  }

  /** Lists its etcd snapshots, oldest first. They are kept when the cluster is deleted. */
  async snapshots(name: string): Promise<ListedSnapshot[]> {
    return (await this.http.send<{ items: ListedSnapshot[] }>('GET', ['clusters', name, 'snapshots'])).items;
  }

  /** Yields the plain etcd snapshot, and throws if it does not arrive whole. */
  async *downloadSnapshot(name: string, id: string): AsyncGenerator<Uint8Array> {
    let received = 0;
    try {
      for await (const chunk of this.http.download(['clusters', name, 'snapshots', id])) {
        received += chunk.length;
        yield chunk;
      }
    } catch (error) {
      if (received === 0) throw error;
      throw new TenureError(
        502,
        `The snapshot ${id} has broken off after ${received} bytes. If it does so again, its file is damaged: take another.`,
      );
    }
  }

  /**
   * Begins to restore it from a snapshot, also if the Cluster has gone. A dry run changes nothing, and says in
   * `status.restorePreview` what would be lost.
   */
  restore(
    name: string,
    {
      snapshot,
      assumeOff,
      assumeEndpoint,
      uid,
      dryRun,
      maxDestroy,
    }: RestoreOptions & { uid?: string } & Pick<ApplyOptions, 'dryRun' | 'maxDestroy'> = {},
  ): Promise<Cluster> {
    return this.ask(
      'restore',
      { name },
      { body: { snapshot, assumeOff, assumeEndpoint }, query: { uid, dryRun, maxDestroy } },
    );
  }

  /** It is refused once the old control plane is being destroyed. */
  cancelRestore(name: string, { uid }: { uid?: string } = {}): Promise<Cluster> {
    return this.ask('cancelRestore', { name }, { query: { uid } });
  }

  /**
   * Follows the restore that {@link restore} has returned to its end, or `past` one of its steps. Throws if it fails, is
   * cancelled, or needs a person.
   */
  async waitUntilRestored(
    { metadata: { name }, status }: Cluster,
    { past, ...options }: PollOptions<Cluster> & { past?: 'verifySnapshot' } = {},
  ): Promise<Cluster> {
    const restoreIn = (read: Cluster | undefined): RestoreStatus | undefined =>
      read?.status.restore?.startedAt === status.restore?.startedAt ? read?.status.restore : undefined;
    const isThere = ({ phase, step }: RestoreStatus): boolean =>
      phase === 'Succeeded' || (phase === 'Running' && past !== undefined && step !== past);
    const cluster = await this.poll(name, options, 'is not restored', (read) => {
      const restore = restoreIn(read);
      return !restore || isThere(restore) || restore.phase !== 'Running' || restore.stalled === true;
    });
    const restore = restoreIn(cluster);
    if (restore && isThere(restore)) return cluster!;
    const outcome = {
      Running: 'is waiting',
      Failed: 'has failed',
      Cancelled: 'was cancelled',
      Succeeded: '',
    };
    throw new Error(
      restore
        ? `The restore of the cluster ${name} ${outcome[restore.phase]}. ${restore.message}`
        : `The cluster ${name} has been deleted, or another restore has taken the place of this one.`,
    );
  }

  /**
   * Waits until it is founded or taken over and runs its version, or until it only waits for the window in
   * `status.window`. Throws if that needs a person, or if it is deleted.
   */
  async waitUntilCurrent(name: string, options: PollOptions<Cluster> = {}): Promise<Cluster> {
    await this.get(name);
    const isCurrent = ({ spec, status }: Cluster): boolean =>
      status.phase === 'Running' &&
      (((status.version ?? status.versions?.at(-1)?.version) === spec.version && !status.waitingFor) ||
        Boolean(status.window?.isIdle));
    const cluster = await this.poll(name, options, 'is not at its version', (read) =>
      Boolean(!read || isCurrent(read) || read.status.stalled || read.status.phase === 'Deleting'),
    );
    if (cluster && isCurrent(cluster)) return cluster;
    throw new Error(
      `The cluster ${name} cannot reach its version: ${cluster?.status.waitingFor || 'it was deleted.'}`,
    );
  }
}
