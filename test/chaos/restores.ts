// The person who restores Temporal from a backup, and clears up after that.
import { join } from 'node:path';
import type { Machine } from '../../client';
import type { Vm } from '../stand-ins/opennebula/vm';
import { copyDatabase } from '../support/installation';
import { poolManifest } from '../support/pools';
import { asNode } from '../support/with-kubernetes';
import { uidOf } from './checker';
import type { Processes } from './processes';
import { FOR_EVER, User } from './users';

const BETWEEN_RESTORES_MS = 480_000;

interface Aftermath {
  forgotten: Vm;
  relax: () => unknown;
  vms: () => Vm[];
  rollOut: () => Promise<void>;
}

export class Restorer extends User {
  async keepRestoring(processes: Processes) {
    const { stage } = this;
    for (
      let [round, dueAt] = [0, Date.now() + 10_000];
      ;
      [round, dueAt] = [round + 1, Date.now() + BETWEEN_RESTORES_MS]
    ) {
      await stage.until(() => !stage.stormy || Date.now() > dueAt);
      if (!stage.stormy && round > 0) return;
      const name = `restored${round}`;
      await stage.alone(() => this.inTime(name, () => this.restore(processes, name)));
      stage.count('restores');
    }
  }

  /** The backup has a machine in mid-create, and a pool that then makes a node of which the backup knows nothing. */
  private async restore(processes: Processes, name: string) {
    const { stage, tenure, workloads } = this;
    const { site, one } = stage.world;
    const vms = () =>
      [...one.vms.values()].filter((vm) => vm.name.startsWith(`${name}-`) && vm.state === 'RUNNING');
    const settle = () =>
      stage.until(async () => (await tenure.pools.get(name)).status.settled && vms().length === 1);
    const rollOut = async () => {
      const before = vms();
      await stage.ask(() => tenure.pools.rollout(name, 'restart'));
      await stage.until(() => vms().some((vm) => !before.includes(vm)));
    };

    await stage.ask(() =>
      tenure.pools.put(poolManifest(name, { replicas: 1, template: asNode({ timeouts: FOR_EVER }) })),
    );
    await settle();
    const lift = one.inject({ vm: `${name}x`, method: 'one.template.instantiate', fails: { http: 429 } });
    const halfMade = (await this.create(`${name}x`, asNode({ timeouts: FOR_EVER })))!;
    await processes.whileStopped(() => copyDatabase(site.dir, join(site.dir, 'backup')));
    lift();
    await rollOut();
    await settle();
    await stage.until(async () => (await site.read(halfMade)).status.phase === 'Running');
    const forgotten = vms()[0]!;
    const relax = await workloads.place({ name: forgotten.name, uid: uidOf(forgotten) });

    stage.tell('*', 'Temporal is restored');
    await processes.whileStopped(() => copyDatabase(join(site.dir, 'backup'), site.dir));
    // The person resumes without settling anything, which must break no guarantee either. Each start of a Temporal
    // worker pauses again, until a watcher has reported the forgotten VM.
    const resuming = stage.until(async () => {
      await tenure.installation.resume();
      return forgotten.state === 'DONE';
    });
    await Promise.all([resuming, this.clearUp(name, halfMade, { forgotten, relax, vms, rollOut })]);
  }

  private async clearUp(name: string, halfMade: Machine, { forgotten, relax, vms, rollOut }: Aftermath) {
    const { stage, dice, tenure, checker } = this;
    let rolledOut = false;
    const checkUids = async () => {
      const machines = await tenure.machines.list({ pool: name });
      if (machines.some(({ metadata }) => metadata.uid === uidOf(forgotten))) {
        checker.fail(1, name, `a second machine has the UID ${uidOf(forgotten)}`);
      }
      return rolledOut;
    };
    await Promise.all([rollOut().then(() => (rolledOut = true)), stage.until(checkUids)]);
    await this.follow(halfMade, ({ phase }) => phase === 'Running');
    await Promise.all([
      this.remove(halfMade),
      stage.until(async () => (await stage.ask(() => tenure.pools.delete(name))) === 404),
      stage.pause(5_000 + dice.below(10_000)).then(relax),
      stage.until(async () => {
        for (const orphan of await tenure.orphans.list()) {
          await tenure.orphans.delete(orphan.provider, orphan.instanceId);
        }
        return vms().length === 0;
      }),
    ]);
  }
}
