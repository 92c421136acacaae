import pLimit from 'p-limit';
import { SharedPoll } from '../../io/shared-poll';
import { poolDemand } from '../../model/access/quota';
import type { Quota } from '../../model/access/quota-schema';
import { includes } from '../../model/access/scope';
import { accessOf } from '../../model/cluster/managed/state';
import { PAUSED } from '../../model/installation/pause';
import { resourceVersionOf } from '../../model/manifests/resource-version';
import { isOutOfReach } from '../../model/pool/members';
import { TenureError } from '../../model/problem';
import type { CurrentMachine, MachineRecord } from '../../model/stored/machine';
import type { PoolRecord } from '../../model/stored/owners';
import type { Backend } from '../backend';
import type { Platforms } from '../backend/platforms';
import { untilPoolHasShrunk } from '../machines/shrink';
import type { NodeRef } from './protocol';
import { ClusterView } from './view';

/** The autoscaler refreshes every ten seconds. With several API processes, its refresh may have gone to another. */
const VIEW_GOOD_FOR_MS = 30_000;

/** One cluster's node groups. Questions are answered from a view in memory, which each refresh replaces. */
export class NodeGroups {
  private readonly poll: SharedPoll<ClusterView>;
  private latest?: { view: ClusterView; at: number };
  /** Each change works from the size that the one before it has left. */
  private readonly oneAtATime = pLimit(1);
  private readonly by: string;

  constructor(
    private readonly cluster: string,
    private readonly backend: Backend,
    private readonly platforms: Platforms,
    private readonly quotas: () => Quota[],
  ) {
    this.poll = new SharedPoll(() => this.read(), backend.clock);
    this.by = `autoscaler/${cluster}`;
  }

  refresh(): Promise<ClusterView> {
    return this.poll.next(0);
  }

  async view(): Promise<ClusterView> {
    return this.latest && this.backend.clock.now() - this.latest.at < VIEW_GOOD_FOR_MS
      ? this.latest.view
      : this.refresh();
  }

  /** It is held to every quota that counts the pool. Otherwise a team could go past its own by raising `autoscale.max`. */
  increase(name: string, delta: number): Promise<void> {
    return this.changing(name, (pool) => {
      const demand = { ...poolDemand(pool), machines: pool.spec.replicas + delta };
      const quotas = this.quotas().filter((each) => includes(each, demand.place));
      return this.backend.quotas.within(quotas, demand, () => this.scale(pool, delta));
    });
  }

  /** Takes back as many of these replicas as it may. It refuses none, because that would abort the autoscaler's loop. */
  decrease(name: string, delta: number): Promise<void> {
    return this.changing(name, async (pool, view) => {
      const possible = Math.max(delta, view.leastReplicas(pool) - pool.spec.replicas);
      if (possible >= 0) return;
      await this.scale(pool, possible).catch((error: unknown) => {
        // A machine has come up since the view was read, or the pool has changed. The autoscaler reads the size again.
        if (!(error instanceof TenureError && error.status === 409)) throw error;
      });
    });
  }

  /** Deletes exactly these Nodes' machines, each with one of the pool's replicas. */
  deleteNodes(name: string, nodes: NodeRef[]): Promise<void> {
    return this.changing(name, async (pool, view) => {
      const stranger = nodes.find((node) => view.poolOf(node)?.metadata.name !== name);
      if (stranger) throw new TenureError(404, `The pool ${name} has no node ${stranger.name}.`);
      const listed = new Set(nodes.flatMap((node) => view.machineOf(node) ?? []));
      const unfilled = nodes.filter((node) => !view.machineOf(node)).length;
      const current = await this.backend.use(({ machines }) =>
        Promise.all([...listed].map(({ metadata }) => machines.read(metadata.name, metadata.uid))),
      );
      // A request that is repeated finds its machines being deleted already, and takes no more replicas.
      const machines = current.filter(
        (machine): machine is CurrentMachine => machine !== undefined && !machine.deletion,
      );
      // The autoscaler gives up on such a Node by a timer of its own, which knows nothing of outages.
      const silent = machines.find(({ status }) => status.phase === 'Running' && isOutOfReach(status.node));
      if (silent) {
        throw new TenureError(
          409,
          `The Node of ${silent.metadata.name} is silent or missing, and cannot be drained. Its pool replaces the machine if that lasts.`,
        );
      }
      const { min } = pool.spec.autoscale!;
      if (pool.spec.replicas - machines.length - unfilled < min) {
        throw new TenureError(409, `The pool ${name} would fall below its minimum of ${min}.`);
      }
      if (unfilled > 0) await this.scale(pool, -unfilled);
      await Promise.all(machines.map((machine) => this.delete(machine)));
    });
  }

  private async delete({ metadata: { name, uid } }: MachineRecord): Promise<void> {
    const request = { uid, shrink: true, by: this.by, reason: 'The autoscaler has removed its Node.' };
    const record = await this.backend.use(({ machines }) => machines.delete(name, request));
    if (record) await untilPoolHasShrunk(this.backend, record);
  }

  private async scale(pool: PoolRecord, delta: number): Promise<void> {
    const replicas = pool.spec.replicas + delta;
    const change = {
      replicas,
      onlyUnfilled: delta < 0,
      by: this.by,
      resourceVersion: resourceVersionOf(pool),
    };
    await this.backend.use(({ pools }) => pools.change(pool.metadata.name, { action: 'scale', ...change }));
  }

  /** Runs a change with the pool as it is now, and afterwards puts the pool's new size into the view. */
  private changing(
    name: string,
    change: (pool: PoolRecord, view: ClusterView) => Promise<void>,
  ): Promise<void> {
    return this.oneAtATime(async () => {
      if (await this.backend.use(({ pause }) => pause.current())) throw new TenureError(409, PAUSED);
      const view = await this.view();
      const current = async (): Promise<PoolRecord> => {
        const pool = await this.backend.use(({ pools }) => pools.read(view.pool(name).metadata.name));
        if (!pool || !this.isGroup(pool)) {
          throw new TenureError(404, `The pool ${name} is no longer autoscaled.`);
        }
        this.latest!.view.pools.set(name, pool);
        return pool;
      };
      await change(await current(), view);
      await current();
    });
  }

  private isGroup({ spec, deletion }: PoolRecord): boolean {
    return spec.autoscale !== undefined && spec.template.cluster === this.cluster && !deletion;
  }

  private async read(): Promise<ClusterView> {
    const at = this.backend.clock.now();
    const [cluster, pools, machines] = await this.backend.use(async (store) => {
      const listed = (await store.pools.list()).filter((pool) => this.isGroup(pool));
      return Promise.all([
        store.clusters.read(this.cluster),
        // The list lags, and a size from before the last change would make the autoscaler ask for it again.
        Promise.all(listed.map(({ metadata }) => store.pools.read(metadata.name))),
        store.fleet.machines({ cluster: this.cluster }),
      ]);
    });
    if (!cluster) {
      throw new TenureError(
        403,
        `There is no cluster ${this.cluster}, which is the common name of the client's certificate.`,
      );
    }
    const nodes = await this.platforms.clusters.get(accessOf(cluster)).nodes.next(0);
    const view = new ClusterView(
      cluster.spec,
      pools.filter((pool): pool is PoolRecord => pool !== undefined && this.isGroup(pool)),
      machines,
      nodes,
    );
    this.latest = { view, at };
    return view;
  }
}
