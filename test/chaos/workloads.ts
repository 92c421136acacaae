import type { Json } from '../support/kubernetes';
import { eventually } from '../support/waiting';
import { BUDGETS, PODS } from '../support/with-kubernetes';
import type { Checker } from './checker';
import type { Stage } from './stage';

/** Pods on machines' Nodes. No host may be destroyed under one that has not been evicted. */
export class Workloads {
  /** The names of the Nodes that must be drained, by their machines' UIDs. */
  private readonly guarded = new Map<string, string>();

  constructor(
    private readonly stage: Stage,
    private readonly checker: Checker,
  ) {
    stage.world.one.listeners.push(
      (vm) => vm.state === 'SHUTDOWN' && void this.destroying(vm.single('TENURE_UID')!),
    );
  }

  /** Runs a pod on the machine's Node. Returns how to let its budget allow the eviction, if it has one. */
  async place({ name, uid }: { name: string; uid: string }, withBudget = true) {
    const { world } = this.stage;
    const pod = `app-${uid}`;
    await this.stage.until(
      async () => (await world.cluster.node(name)).status.conditions[0].status === 'True',
    );
    await world.pod(name, pod);
    if (withBudget) await world.budget(pod);
    this.guarded.set(uid, name);
    this.stage.tell(name, `${uid} has a pod${withBudget ? ' under a budget' : ''}`);
    this.stage.count(withBudget ? 'pods under a budget' : 'pods without a budget');
    return async () => {
      this.stage.tell(name, `the budget on ${uid} is lifted`);
      if (withBudget) await eventually(() => world.cluster.admin.call('DELETE', `${BUDGETS}/${pod}-budget`));
    };
  }

  /** The machine has been forced, or its host has died. */
  excuse(uid: string) {
    this.guarded.delete(uid);
  }

  async destroying(uid: string) {
    const name = this.guarded.get(uid);
    if (!this.guarded.delete(uid)) return;
    const { cluster } = this.stage.world;
    const [pod, node]: Json[] = await eventually(() =>
      Promise.all([cluster.find(`${PODS}/app-${uid}`), cluster.node(name!)]),
    );
    this.stage.count('drains checked');
    // On cores that are full, a kubelet can fall silent by itself.
    if (pod && node?.status.conditions[0].status !== 'Unknown') {
      this.checker.fail(7, name!, `${uid} was destroyed under a pod that was not evicted`);
    }
  }
}
