import type { OpenNebula } from '../stand-ins/opennebula/server';
import type { Installation } from './installation';
import { eventually, until } from './waiting';

export function poolManifest(name: string, spec: object) {
  return { apiVersion: 'tenure/v1', kind: 'Pool', metadata: { name }, spec } as never;
}

/** One pool, and the VMs that have its name. */
export class TestPool {
  /** The most VMs that it has had at once, and the fewest that have run since {@link watchAvailability}. */
  mostVms = 0;
  fewestRunning = Infinity;

  constructor(
    private readonly world: { site: Installation; one: OpenNebula },
    readonly name: string,
  ) {
    world.one.listeners.push(() => (this.mostVms = Math.max(this.mostVms, this.vms.length)));
  }

  get everyVm() {
    return [...this.world.one.vms.values()].filter(({ name }) => name.startsWith(`${this.name}-`));
  }

  get vms() {
    return this.everyVm.filter(({ state }) => state !== 'DONE');
  }

  watchAvailability() {
    this.world.one.listeners.push(
      () =>
        (this.fewestRunning = Math.min(
          this.fewestRunning,
          this.vms.filter(({ state }) => state === 'RUNNING').length,
        )),
    );
  }

  put(spec: object) {
    return this.world.site.tenure.pools.put(poolManifest(this.name, spec));
  }

  async settle(spec?: object) {
    if (spec) await this.put(spec);
    await until(async () => (await this.world.site.tenure.pools.get(this.name)).status.settled, 100_000);
  }

  shows(status: object) {
    return eventually(async () => {
      const pool = await this.world.site.tenure.pools.get(this.name);
      expect(pool.status).toMatchObject(status);
      return pool;
    }, 100_000);
  }

  /** Waits until the pool has read its Nodes for the first time, and has acted on that. */
  async checksNodes() {
    const handle = this.world.site.temporal.workflow.getHandle(`pool/${this.name}`);
    await until(async () => {
      const events = (await handle.fetchHistory()).events!;
      const check = events.findIndex(
        (event) => event.activityTaskScheduledEventAttributes?.activityType?.name === 'checkNodes',
      );
      const answer = events.findIndex(
        (event, at) => at > check && event.activityTaskCompletedEventAttributes,
      );
      return (
        check >= 0 && answer >= 0 && events.slice(answer).some((e) => e.workflowTaskCompletedEventAttributes)
      );
    });
  }

  says(words: RegExp) {
    return this.shows({ message: expect.stringMatching(words) });
  }
}

export function addressPoolManifest(name: string, spec: object) {
  return { apiVersion: 'tenure/v1', kind: 'AddressPool', metadata: { name }, spec } as never;
}
