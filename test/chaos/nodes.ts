// The people whose machines are nodes with pods, or etcd members.
import type { Machine } from '../../client';
import { stackedEtcd } from '../support/stacked-etcd';
import { asNode, putCluster } from '../support/with-kubernetes';
import { FOR_EVER, User } from './users';

export class NodeUser extends User {
  /** Deletes nodes whose budgets say no for a while. */
  drainGuardedNodes(prefix: string) {
    const { stage, dice, workloads } = this;
    return stage.repeat(async (round) => {
      const machine = await this.running(`${prefix}-${round}`, asNode({ timeouts: FOR_EVER }));
      const relax = await workloads.place(machine.metadata);
      if (dice.percent(30)) await this.meddleInTemporal(machine);
      await this.removeGuarded(machine, relax);
    });
  }

  /** Deletes nodes that turned Ready, and got a pod, only after their creates had ended. */
  drainLateNodes() {
    const { stage, dice, workloads } = this;
    const { conducts, kubelets } = stage.world;
    return stage.repeat(async (round) => {
      const [name, timesOut] = [`late-${round}`, dice.percent(40)];
      conducts.set(name, { notReady: 'The network is not ready.' });
      const timeouts = { ...FOR_EVER, ...(timesOut && { create: '10s' }) };
      const machine = (await this.create(name, asNode({ timeouts, onFailure: 'keep' })))!;
      const { uid } = machine.metadata;
      await this.follow(
        machine,
        ({ phase, waitingFor }) => phase === 'Failed' || waitingFor.includes('network is not'),
      );
      await stage.until(async () => {
        if (!timesOut) await this.inTemporal('terminate', `create/${uid}`);
        return (await this.follow(machine, () => true)).phase === 'Failed';
      });
      if (!(await this.checker.hasNode(name, uid))) return this.remove(machine, {});
      kubelets.get(name)!.conduct.notReady = undefined;
      stage.count('Nodes that turned Ready late');
      return this.removeGuarded(machine, await workloads.place(machine.metadata));
    });
  }

  /** Deletes nodes whose kubelets die in the middle of the drain. */
  drainDyingNodes() {
    const { stage, dice, workloads } = this;
    return stage.repeat(async (round) => {
      const machine = await this.running(`dying-${round}`, asNode({ timeouts: FOR_EVER }));
      const kubelet = stage.world.kubelets.get(machine.metadata.name)!;
      await workloads.place(machine.metadata, false);
      kubelet.conduct.keepsPods = true;
      const dying = stage.pause(dice.below(4_000)).then(() => {
        workloads.excuse(machine.metadata.uid);
        kubelet.stop();
        // It comes back if its VM's shutdown fails.
        kubelet.conduct.keepsPods = false;
        stage.count('Nodes that died in a drain');
      });
      await Promise.all([dying, this.remove(machine, {})]);
    });
  }

  /** Adds two members to a real etcd, and deletes both at once. Every other time, one of them has died. */
  async replaceEtcdMembers() {
    const { stage, dice, checker } = this;
    const { site, one, conducts } = stage.world;
    const { etcd, spec } = await stackedEtcd(stage.world);
    stage.atEnd.push(() => etcd.stop());
    const checks: Promise<unknown>[] = [];
    const checkQuorum = async (name: string) => {
      // Only a quorum answers this.
      const names = await etcd.names().catch(() => undefined);
      if (!names) checker.fail(7, name, `etcd has lost its quorum with ${name}`);
      if (names?.includes(name)) checker.fail(7, name, `${name} was destroyed while it was an etcd member`);
      stage.count('etcd members removed');
    };
    one.listeners.push(
      (vm) => vm.state === 'SHUTDOWN' && vm.name.startsWith('etcd-') && checks.push(checkQuorum(vm.name)),
    );

    await stage.ask(() => putCluster(site, 'stacked', spec));
    await stage.repeat(async (round) => {
      const [healthy, other] = await Promise.all(
        ['a', 'b'].map((letter) => {
          const name = `etcd-${round}${letter}`;
          conducts.set(name, { onJoin: ({ address }) => etcd.join(name, address) });
          return this.running(
            name,
            asNode({ cluster: 'stacked', roles: ['control-plane'], timeouts: FOR_EVER }),
          );
        }),
      );
      if (round % 2 === 0) {
        stage.tell(`etcd-${round}`, `${other!.metadata.name} dies`);
        etcd.signal(other!.metadata.name, 'SIGKILL');
      }
      await Promise.all([
        this.remove(healthy!),
        stage.pause(dice.below(8_000)).then(() => this.remove(other!)),
      ]);
      await Promise.all(checks.splice(0));
    });
    await stage.ask(() => site.tenure.clusters.delete('stacked'));
  }

  protected async removeGuarded(machine: Machine, relax: () => Promise<unknown>) {
    const { stage, dice } = this;
    const options = dice.pick([{}, {}, { abandon: true }, { abandon: true }, { force: true }]);
    const [status] = await Promise.all([
      this.remove(machine, options),
      stage.pause(dice.below(12_000)).then(relax),
    ]);
    return status;
  }
}
