import { check } from '../model/check';
import type { MachineSpec } from '../model/machine';
import { messageOf } from '../model/problem';
import { done, type Sighting, underWay, type Vigil } from '../model/sighting';
import type { Subject } from '../model/subject';
import { withFullStop } from '../model/text';
import type { Dependencies } from '.';
import { BootWatch, goneDuringCreate } from './boot-watch';
import { prepareJoin } from './bootstrap';
import { render } from './bootstrap/render';
import { InstanceTracker } from './instance-tracker';
import { isNodeOf, refusalsFail } from './kubernetes/cluster-access';
import { isGone, type Platform } from './platform';
import { PermanentError } from './providers/provider';
import { PROVIDER_TYPES } from './providers/types';
import { resolveUserData, withoutUserData } from './user-data';
import { keepWatch } from './vigil';

export interface CreateRequest {
  fields: Record<string, unknown>;
  labels: Record<string, string>;
  userData: MachineSpec['userData'];
  node: MachineSpec['node'];
  /** An earlier try may have made an instance. */
  again: boolean;
}

export interface InstanceActivities {
  /** Returns the provider's scope. */
  checkProvider(subject: Subject): Promise<string>;
  /** Returns the instance's ID. */
  createInstance(subject: Subject, request: CreateRequest): Promise<string>;
  startInstance(subject: Subject): Promise<void>;
  waitForAddress(subject: Subject, vigil: Vigil): Promise<Sighting<string[]>>;
  destroyInstance(subject: Subject): Promise<void>;
  /** Names the leftover if the instance is a host that had to be quarantined. */
  waitUntilGone(subject: Subject, vigil: Vigil): Promise<Sighting<string | null>>;
}

/** A successor may be waiting. */
const TEARDOWN_POLL_MS = 600;

export function instanceActivities(dependencies: Dependencies): InstanceActivities {
  const { platforms, secrets, clusters } = dependencies;
  return {
    checkProvider: async (subject) => platforms.get(subject.provider).scope(),

    async createInstance(subject, { fields, labels, userData, node, again }) {
      const platform = platforms.get(subject.provider);
      const { uid, name } = subject;
      await platform.assertScope(subject);
      const type = PROVIDER_TYPES[platform.settings.type]!;
      // A provider that hands out hosts finds its earlier claim itself, and may have to finish preparing it.
      if (again && !type.hosts) {
        const listed = (await platform.inventory.next(TEARDOWN_POLL_MS)).get(uid);
        const earlier = listed?.find(({ state }) => state !== 'remnant');
        if (earlier) return earlier.id;
      }
      const join = subject.cluster && (await refusalsFail(prepareJoin(subject, node, clusters)));
      const rendered = render(
        type.userDataForm ?? 'cloud-init',
        await resolveUserData(userData, secrets),
        join,
      );
      return platform.provider
        .create({ uid, name, labels, fields: checkedFields(platform, fields), userData: rendered })
        .catch((error: unknown) => Promise.reject(withoutUserData(error, rendered)));
    },

    async startInstance(subject) {
      const platform = platforms.get(subject.provider);
      const found = await platform.lookUp(subject);
      if (isGone(found)) throw goneDuringCreate(subject, found);
      if (typeof found === 'string') throw new Error(`Instance ${subject.instance!.id} is not visible yet.`);
      if (found.state === 'held') await platform.provider.start(found);
    },

    async waitForAddress(subject, vigil) {
      const boot = new BootWatch(dependencies, subject);
      const label = `instance ${subject.instance!.id}`;
      return keepWatch(vigil, async () => {
        const own = await boot.next();
        if (!own) return underWay(`Waiting for ${label} to become visible.`);
        // Some providers never learn an address. A Node that has registered proves more than one would.
        const nodes =
          subject.cluster &&
          (await clusters
            .of(subject)
            .nodes.next(0)
            .catch(() => undefined));
        if (isNodeOf(nodes?.get(subject.name), subject)) return done(own.addresses);
        if (own.state !== 'running') return underWay(`Waiting for ${label} to run; it is ${own.detail}.`);
        return own.addresses.length > 0
          ? done(own.addresses)
          : underWay(
              `Waiting for ${label} to get an address; it runs, so check that its network hands one out.`,
            );
      });
    },

    async destroyInstance(subject) {
      // An instance whose ID never reached the history is found by the wait that follows.
      if (!subject.instance) return;
      const { provider } = platforms.get(subject.provider);
      const instance = await provider.get(subject.uid, subject.instance.id);
      if (instance && instance.state !== 'gone') await provider.destroy(instance);
    },

    async waitUntilGone(subject, vigil) {
      const platform = platforms.get(subject.provider);
      const tracker = new InstanceTracker(platform, subject, TEARDOWN_POLL_MS);
      return keepWatch(vigil, async () => {
        // Asked before the list is read, so that whatever has landed is in it.
        const landing = subject.unansweredAt && (await platform.provider.landing?.(subject.unansweredAt));
        const { own, others } = await tracker.next();
        const left = typeof own === 'string' || own.state === 'gone' ? others : [own, ...others];
        await Promise.all(left.map((instance) => tracker.destroyAgain(instance)));
        const going = left.find(({ state }) => state !== 'quarantined');
        if (going) {
          return underWay(`Waiting for instance ${going.id} to be gone; it is ${withFullStop(going.detail)}`);
        }
        if (landing) {
          return underWay(`Waiting for the outcome of a create that was not answered: ${landing}.`);
        }
        if (own === 'unseen') {
          return underWay(`Waiting for instance ${subject.instance!.id} to become visible.`);
        }
        return done(
          left[0]
            ? `Host ${left[0].id} of provider ${subject.provider}, in quarantine: ${left[0].detail}`
            : null,
        );
      });
    },
  };
}

/** The API checked them too, but against its own configuration. */
function checkedFields({ settings }: Platform, fields: unknown): unknown {
  try {
    return check(PROVIDER_TYPES[settings.type]!.fields, fields, ['spec', 'instance']);
  } catch (error) {
    throw new PermanentError('InvalidSpec', messageOf(error));
  }
}
