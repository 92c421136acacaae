import type { RolloutAction } from '../model/kinds/operations';
import type { Pool, PoolRevision } from '../model/pool/schema';
import type { Page } from './http';
import { type PollOptions, type Precondition, ResourceClient } from './resources';

export class Pools extends ResourceClient<'Pool'> {
  scale(name: string, replicas: number, { uid, resourceVersion }: Precondition = {}): Promise<Pool> {
    return this.ask('scale', { name }, { query: { uid }, body: { replicas, resourceVersion } });
  }

  /** With `now`, a resume lets the present rollout ignore the maintenance windows. */
  rollout(
    name: string,
    action: RolloutAction,
    { uid, resourceVersion, now }: Precondition & { now?: boolean } = {},
  ): Promise<Pool> {
    return this.ask(action, { name }, { query: { uid, resourceVersion, now } });
  }

  /** Its latest revisions, with the current one last. */
  async history(name: string): Promise<PoolRevision[]> {
    return (await this.ask<Page<PoolRevision>>('history', { name })).items;
  }

  /** Rolls back to the previous revision, or to the one with this number. */
  undo(
    name: string,
    { toRevision, uid, resourceVersion }: { toRevision?: number } & Precondition = {},
  ): Promise<Pool> {
    return this.ask('undo', { name }, { query: { uid }, body: { toRevision, resourceVersion } });
  }

  /**
   * Waits until all its machines are ready and updated, or until it only waits for the window in `status.window`. Throws
   * if new machines fail, a rolling reboot stops, or the pool is paused or deleted.
   */
  async waitUntilSettled(name: string, options: PollOptions<Pool> = {}): Promise<Pool> {
    await this.get(name);
    const isDone = ({ status }: Pool): boolean => status.settled || Boolean(status.window?.isIdle);
    const halted = ({ status }: Pool): boolean =>
      status.lastFailure !== undefined ||
      status.failedUpgrade !== undefined ||
      status.phase === 'Deleting' ||
      status.reboot?.stoppedAt !== undefined ||
      (status.window !== undefined && !status.window.opensAt) ||
      (status.paused && (status.updated < status.desired || status.reboot !== undefined));
    const pool = await this.poll(
      name,
      options,
      'has not settled',
      (read) => !read || isDone(read) || halted(read),
    );
    if (!pool || !isDone(pool)) {
      throw new Error(`The pool ${name} will not settle: ${pool?.status.message ?? 'it was deleted.'}`);
    }
    return pool;
  }
}
