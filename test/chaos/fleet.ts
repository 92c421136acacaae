// The people who adopt nodes, change them in place, protect and maintain them, and let them go.
import type { Machine } from '../../client';
import { manifest } from '../support/installation';
import { FOR_EVER, User } from './users';

export class FleetUser extends User {
  /** Adopts each node twice. Its VM must survive everything but the delete that ends the round. */
  moveInAndOut() {
    const { stage, dice, checker } = this;
    const { world } = stage;
    return stage.repeat(async (round) => {
      const name = `adopted-${round}`;
      const vm = await world.foreignNode(name);
      const spec = {
        provider: 'one',
        cluster: 'prod',
        adopt: { instanceId: String(vm.id) },
        timeouts: FOR_EVER,
      };
      const assertRuns = (after: string) => {
        if (vm.state !== 'RUNNING') checker.fail(7, name, `VM ${vm.id} is ${vm.state} after ${after}`);
      };

      const first = (await this.create(name, spec))!;
      if (dice.percent(40)) {
        await stage.pause(dice.below(1_500));
        if (dice.percent(50)) await this.meddleInTemporal(first);
      } else if (await this.settles(first)) await this.liveWith(first);
      await this.letGo(first);
      assertRuns('its adoption was ended with keep');
      stage.count('machines let go');

      const second = (await this.create(name, spec))!;
      if (!(await this.settles(second))) return this.letGo(second);
      assertRuns('its second adoption');
      stage.count('machines adopted again');
      await this.remove(second, {});
      if (vm.state !== 'DONE') {
        checker.fail(4, name, `the adopted VM ${vm.id} is ${vm.state} after its delete`);
      }
    });
  }

  /** Returns whether it has become Running. */
  private async settles(machine: Machine) {
    const following = () => this.follow(machine, ({ phase }) => !['Pending', 'Provisioning'].includes(phase));
    return (await this.inTime(machine.metadata.name, following)).phase === 'Running';
  }

  private async liveWith(machine: Machine) {
    const { stage, dice, checker, tenure } = this;
    const { name, uid } = machine.metadata;
    const edit = (change: object) =>
      stage.ask(() => tenure.machines.edit(manifest(name, { ...machine.spec, ...change }), { uid }));
    await edit({ protected: true, node: { labels: { edited: 'yes' } } });
    await this.inTemporal('cancel', `machine/${name}`);
    if ((await stage.ask(() => tenure.machines.delete(name, { uid, force: true }))) !== 409) {
      checker.fail(7, name, `the protected machine ${uid} has accepted a delete`);
    }
    await this.inTime(name, () =>
      stage.until(async () => (await stage.world.cluster.node(name)).metadata.labels.edited),
    );
    stage.count('machines edited and protected');

    const relax = await this.workloads.place(machine.metadata);
    const action = dice.pick(['drain', 'reboot'] as const);
    await stage.ask(() => tenure.machines[action](name, { uid }));
    if (dice.percent(30)) await this.inTemporal('terminate', `maintenance/${uid}`);
    await relax();
    await this.inTime(name, () =>
      this.follow(machine, ({ maintenance }) => !maintenance || maintenance.state === 'Drained'),
    );
    await stage.ask(() => tenure.machines.uncordon(name, { uid }));
    await this.inTime(name, () => this.follow(machine, ({ maintenance }) => !maintenance));
    stage.count('machines drained or rebooted');
    await edit({});
  }

  private async letGo(machine: Machine) {
    const { stage, checker } = this;
    const { name, uid } = machine.metadata;
    checker.letsGo(machine);
    // The marks are read from the platform and the cluster, and not from Tenure.
    await this.remove(machine, { keep: true });
    const isTagged = () => [...stage.world.one.vms.values()].some((vm) => vm.single('TENURE_UID') === uid);
    await this.inTime(name, () => stage.until(() => !isTagged()));
  }
}
