// The people: they ask for machines, meddle with them, and delete them again.
import type { Machine } from '../../client';
import { manifest } from '../support/installation';
import { poolManifest } from '../support/pools';
import { putCluster } from '../support/with-kubernetes';
import { onOne, stuckOnOne } from '../support/with-opennebula';
import type { Checker } from './checker';
import type { Dice } from './dice';
import { Overdue, type Stage } from './stage';
import type { Workloads } from './workloads';

const POLL_MS = 1_000;
export const FOR_EVER = { create: '24h', delete: '24h' };

export class User {
  protected readonly tenure;

  constructor(
    protected readonly stage: Stage,
    protected readonly checker: Checker,
    protected readonly workloads: Workloads,
    protected readonly dice: Dice,
  ) {
    this.tenure = stage.world.site.tenure;
  }

  /** Takes machines of contended names through their lives. */
  contend(names: string[]) {
    const { stage, dice } = this;
    return stage.repeat(async () => {
      const stuck = dice.percent(15);
      const spec = (stuck ? stuckOnOne : onOne)({
        timeouts: FOR_EVER,
        cluster: dice.percent(12) ? 'prod' : undefined,
      });
      const machine = await this.create(dice.pick(names), spec);
      if (!machine) return stage.pause(dice.below(2_000));
      if (stuck || dice.percent(35)) await stage.pause(dice.below(2_500));
      else {
        await this.follow(
          machine,
          ({ phase }) => !['Pending', 'Provisioning'].includes(phase) || !stage.stormy,
        );
      }
      await this.meddle(machine);
      await this.remove(machine);
    });
  }

  /** Removes nodes whose host and provider do not answer, and then switches the host on again. */
  abandonDeadHosts() {
    const { stage, checker } = this;
    const { one, kubelets } = stage.world;
    return stage.repeat(async (index) => {
      const name = `dead-${index}`;
      const machine = (await this.create(name, onOne({ timeouts: FOR_EVER, cluster: 'prod' })))!;
      await this.follow(machine, ({ phase }) => !['Pending', 'Provisioning'].includes(phase));
      const kubelet = kubelets.get(name);
      kubelet?.stop();
      const revive = one.inject({ vm: name, fails: 'connection' });
      const { leftovers } = await this.remove(machine, { force: true, abandon: true });
      if (kubelet && !leftovers.some((each) => /fenced|Node/.test(each))) {
        const tries = () => kubelet.registrations + kubelet.refusals.length;
        const before = tries();
        for (kubelet.start(); tries() === before && one.existing(name).length > 0; kubelet.start()) {
          await stage.pause(200);
        }
        stage.count('removed hosts switched on');
        if (await checker.hasNode(name, machine.metadata.uid)) {
          checker.fail(6, name, `the removed host ${name} has registered again`);
        }
      }
      revive();
      await stage.pause(5_000);
    });
  }

  /** Makes, changes, disturbs and deletes a pool, every other time by way of its cluster. */
  runPools() {
    const { stage, dice, tenure } = this;
    const { site, one } = stage.world;
    return stage.repeat(async (round) => {
      const cluster = round % 2 === 0 ? 'brief' : undefined;
      if (cluster) await stage.ask(() => putCluster(site, cluster));
      const spec = {
        replicas: 1 + dice.below(3),
        naming: dice.pick(['ordinal', 'random']),
        template: onOne({ cluster, timeouts: FOR_EVER }),
      };
      await stage.ask(() => tenure.pools.put(poolManifest('pool', spec)));
      for (let moves = dice.below(5); moves >= 0 && stage.stormy; moves--) {
        await stage.pause(dice.below(6_000));
        await dice.pick([
          () => stage.ask(() => tenure.pools.scale('pool', dice.below(5))),
          () => stage.ask(() => tenure.pools.rollout('pool', 'restart')),
          () =>
            this.inTemporal(this.button(), cluster && dice.percent(50) ? `cluster/${cluster}` : 'pool/pool'),
          () => this.removeVm(one.existing('pool-1')[0]),
        ])();
      }
      const [owners, name] = cluster ? [tenure.clusters, cluster] : [tenure.pools, 'pool'];
      await this.inTime(name, async () => {
        for (let told = ''; (await stage.ask<unknown>(() => owners.delete(name))) !== 404;) {
          const pool = await stage.ask(() => tenure.pools.get('pool'));
          const news = typeof pool === 'number' ? 'gone' : pool.status.message;
          if (news !== told) stage.tell(name, `${name} is being deleted; its pool: ${(told = news)}`);
          await stage.pause(3_000);
        }
      });
      stage.count(cluster ? 'clusters' : 'pools');
    });
  }

  async create(name: string, spec: object) {
    const idempotencyKey = String(this.dice.below(2 ** 32));
    const answer = await this.stage.ask(() =>
      this.tenure.machines.create(manifest(name, spec), { idempotencyKey }),
    );
    if (typeof answer === 'number') {
      return answer === 409 ? undefined : Promise.reject(new Error(`A create got ${answer}.`));
    }
    await this.checker.saw(answer);
    return answer;
  }

  /** For a name that nobody else uses. */
  async running(name: string, spec: object) {
    const machine = (await this.create(name, spec))!;
    const { phase, failure } = await this.inTime(name, () =>
      this.follow(machine, (status) => !['Pending', 'Provisioning'].includes(status.phase)),
    );
    if (phase === 'Running') return machine;
    this.checker.fail(5, name, `${machine.metadata.uid} is ${phase}, with no cause: ${failure?.message}`);
    throw new Overdue();
  }

  /** Reads the machine until its status is as wanted. */
  async follow({ metadata: { name, uid } }: Machine, wanted: (status: Machine['status']) => boolean) {
    for (; ; await this.stage.pause(POLL_MS)) {
      const answer = await this.stage.ask(() => this.tenure.machines.get(name, { uid }));
      if (typeof answer === 'number') {
        this.checker.fail(8, name, `${uid} was accepted, and is not found`);
        throw new Overdue();
      }
      await this.checker.saw(answer);
      if (wanted(answer.status)) return answer.status;
    }
  }

  async remove(
    machine: Machine,
    options: { force?: boolean; abandon?: boolean; keep?: boolean } = { force: this.dice.percent(20) },
  ) {
    const { stage, dice, checker } = this;
    const { name, uid } = machine.metadata;
    checker.askingToDelete(machine, options.abandon);
    if (options.force) this.workloads.excuse(uid);
    if (!options.keep && dice.percent(8)) await this.inTemporal('cancel', `create/${uid}`);
    return this.inTime(name, async () => {
      for (;;) {
        stage.tell(name, `${uid} is asked to delete`);
        await stage.ask(() => this.tenure.machines.delete(name, { uid, ...options }));
        if (stage.stormy && dice.percent(4)) {
          await this.inTemporal(this.button(), dice.pick([`delete/${uid}`, `machine/${name}`]));
        }
        const status = await this.follow(machine, ({ phase }) => phase !== 'Deleting');
        if (status.phase === 'Deleted') return status;
        if (status.phase !== 'Failed') {
          checker.fail(8, name, `the delete of ${uid} was accepted, and it is ${status.phase}`);
        }
      }
    });
  }

  async removeVm(vm: ReturnType<Checker['vmsOf']>[number] | undefined) {
    if (vm?.state !== 'RUNNING') return;
    this.stage.count('VMs deleted out of band');
    this.checker.removed.add(vm);
    vm.enter('DONE');
  }

  private async meddle(machine: Machine) {
    const { stage, dice, checker } = this;
    const { name, uid } = machine.metadata;
    if (!stage.stormy || !dice.percent(20)) return;
    await dice.pick([
      () => this.removeVm(checker.vmsOf(uid).find(({ state }) => state === 'RUNNING')),
      () => this.meddleInTemporal(machine),
      async () => {
        if (!(await checker.hasNode(name, uid))) return;
        stage.count('Nodes deleted out of band');
        await stage.world.cluster.admin.call('DELETE', `/api/v1/nodes/${name}`).catch(() => {});
      },
    ])();
    await stage.pause(dice.below(3_000));
    await this.follow(machine, () => true);
  }

  protected meddleInTemporal({ metadata: { name, uid } }: Machine) {
    return this.inTemporal(this.button(), this.dice.pick([`create/${uid}`, `machine/${name}`, 'watch/one']));
  }

  protected button() {
    return this.dice.percent(40) && this.stage.troubles.includes('reset') ? 'reset' : 'terminate';
  }

  /** As the buttons in the Temporal UI do. */
  protected async inTemporal(action: 'cancel' | 'terminate' | 'reset', id: string) {
    const { site } = this.stage.world;
    const { temporal } = site;
    const place = this.dice.below(1_000);
    const press = () =>
      action === 'reset'
        ? site.reset(id, (tasks) => tasks[place % tasks.length]!)
        : temporal.workflow.getHandle(id)[action]();
    this.stage.tell(id.startsWith('machine/') ? id.slice(8) : '*', `${action} ${id}`);
    await temporal
      .withDeadline(Date.now() + 3_000, async () => void (await press()))
      .then(
        () => this.stage.count(`workflows hit by ${action}`),
        () => {},
      );
  }

  protected inTime<Result>(name: string, deleting: () => Promise<Result>) {
    const overdue = () => this.checker.fail(3, name, `the work on ${name} has not finished`);
    // Also while the faults go on, so that a long run ends at its first hang.
    const timer = setTimeout(overdue, this.stage.patienceMs);
    return deleting()
      .catch((error) => {
        if (error instanceof Overdue && Date.now() > this.stage.deadline) overdue();
        throw error;
      })
      .finally(() => clearTimeout(timer));
  }
}
