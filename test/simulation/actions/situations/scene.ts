// The means to bring a situation about: machines of its own, and faults that begin at the right moment.
import type { MaintenanceAction } from '../../../../model/kinds/operations';
import type { MachineRecord } from '../../../../model/stored/machine';
import { kernel, MINUTE, SECOND } from '../../kernel';
import type { Link } from '../../kernel/link';
import type { Host } from '../../world/host';
import type { File } from '../../world/people';
import type { Cloud } from '../../world/platforms/cloud';
import type { Turn } from '../action';
import { send } from '../people/edits';
import { fileOf } from '../people/manifests';
import { adminOf, persist, tolerating, withOptions } from '../people/tokens';

export type Situation = (scene: Scene) => Promise<unknown>;

/** Ends a situation that this world, or another turn, has kept from coming about. */
class CalledOff extends Error {}

export function needed<Value>(value: Value | undefined | false): Value {
  if (!value) throw new CalledOff();
  return value;
}

export class Scene {
  readonly world;
  readonly random;
  readonly say;
  readonly tenure;
  /** Its machines are made here. */
  cloud: Cloud;
  private readonly endings: (() => unknown)[] = [];

  constructor(readonly turn: Turn) {
    ({ world: this.world, random: this.random, say: this.say } = turn);
    this.tenure = adminOf(this.world).tenure;
    this.cloud = this.world.platforms.get('cloud') as Cloud;
  }

  /** However far the situation gets, its faults end, and what it has made is deleted. */
  async play(situation: Situation) {
    try {
      await situation(this);
    } catch (error) {
      if (!(error instanceof CalledOff)) throw error;
      this.say('the situation is called off');
    } finally {
      for (const end of this.endings.toReversed()) {
        await tolerating(this.world, (async () => end())()).catch((error: unknown) => {
          if (!(error instanceof CalledOff)) throw error;
        });
      }
    }
  }

  atEnd(end: () => unknown) {
    this.endings.push(end);
  }

  /** Returns the function that ends the fault, which does so only once. */
  fault(end: () => unknown) {
    let hasEnded = false;
    const once = () => {
      if (hasEnded) return;
      hasEnded = true;
      end();
      kernel.changed();
    };
    this.world.lasting(5 * MINUTE, once);
    this.atEnd(once);
    return once;
  }

  takeAway(what: string, link: Link) {
    this.say(`${what} refuses connections`);
    link.set('refusing');
    return this.fault(() => {
      this.world.tell(`${what} answers again`);
      link.set('up');
      for (const cluster of this.world.clusters.values()) cluster.resume();
    });
  }

  /** Tenure looks at whatever it waits for at least once in the default time. None of it is skipped. */
  pass(ms = 2.5 * SECOND) {
    kernel.stayAwake(ms);
    return kernel.sleep(ms);
  }

  /** Looks for a while, and then calls the situation off. */
  async until<Value>(look: () => Value | undefined | false, ms = 30 * SECOND) {
    for (const end = kernel.now + ms; !look() && kernel.now < end;) await this.pass(250);
    return needed(look());
  }

  /** Makes the request, and returns at the very moment at which `listen` calls back. */
  async upTo(listen: (reached: () => void) => () => void, request: () => Promise<unknown>) {
    let [isReached, forget] = [false, () => {}];
    const reached = new Promise<void>((resolve) => (forget = listen(() => resolve(void (isReached = true)))));
    await Promise.race([reached, request().then(() => this.until(() => isReached))]).finally(forget);
  }

  /** Makes the request, and returns before this activity has made its first call for the machine or the orphan. */
  upToActivity(activity: string, name: string, request: () => Promise<unknown>) {
    const { temporal } = this.world.tenure;
    return this.upTo(
      (reached) =>
        temporal.on('activity', (_, { type, args }) => {
          if (type === activity && args[0]?.json.includes(`"name":"${name}"`)) reached();
        }),
      request,
    );
  }

  newName(prefix = 'case') {
    return `${prefix}-${this.world.people.stamp()}`;
  }

  recordOf(name: string): MachineRecord | undefined {
    return [...this.world.records.machines.values()].find(({ metadata }) => metadata.name === name);
  }

  hostOf(name: string): Host {
    return needed([...this.world.hosts].find(({ tags }) => tags?.name === name));
  }

  /** The file is not kept, so nobody applies it again. */
  apply(kind: File['kind'], name: string, spec: object) {
    this.say(`admin applies ${kind.toLowerCase()} ${name}`, name);
    const file = fileOf(this.turn, kind, name, spec);
    return persist(this.turn, () => send(adminOf(this.world), file));
  }

  machineSpec(more: object = {}) {
    const { cloud, random } = this;
    return { provider: cloud.name, instance: cloud.instance(random), timeouts: { create: '3m' }, ...more };
  }

  create(name: string, more: object = {}) {
    const spec = this.machineSpec(more);
    this.say(`admin creates machine ${name} ${JSON.stringify(more)}`, name);
    this.atEnd(() => this.recordOf(name) && !this.recordOf(name)!.deletion && this.delete(name));
    const file = fileOf(this.turn, 'Machine', name, spec);
    return persist(this.turn, () => this.tenure.machines.create(file as never));
  }

  delete(name: string, options: object = {}) {
    this.say(`admin deletes machine ${name}${withOptions(options)}`, name);
    return persist(this.turn, () => this.tenure.machines.delete(name, options));
  }

  maintain(name: string, action: MaintenanceAction) {
    this.say(`admin asks to ${action} machine ${name}`, name);
    return persist(this.turn, () => this.tenure.machines.maintain(name, action));
  }

  untilRunning(name: string) {
    return this.until(() => this.recordOf(name)?.status.phase === 'Running', MINUTE);
  }

  untilDeleted(name: string) {
    return this.until(() => !this.recordOf(name), MINUTE);
  }

  async running(more?: object) {
    const name = this.newName();
    await this.create(name, more);
    await this.untilRunning(name);
    return { name, host: this.hostOf(name) };
  }

  /** Returns a cluster that Tenure has, or has just been given, and that a worker can join. */
  async cluster(fits: (distribution: string) => boolean = () => true) {
    const { world, random } = this;
    const all = [...world.clusters.values()].filter(
      ({ manifest, distribution, api }) => manifest.spec.kubeconfig && api.isServing && fits(distribution),
    );
    const cluster = needed(random.pick(all));
    if (!world.records.clusters.has(cluster.name)) {
      await this.apply('Cluster', cluster.name, cluster.manifest.spec);
    }
    return cluster;
  }

  async runningNode(more?: object) {
    const cluster = await this.cluster();
    const { name, host } = await this.running({ cluster: cluster.name, ...more });
    return { name, host, cluster, kubelet: needed(this.world.kubelets.get(host)) };
  }
}
