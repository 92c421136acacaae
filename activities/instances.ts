import { check } from '../model/check';
import type { MachineSpec } from '../model/machine';
import { messageOf } from '../model/problem';
import { done, type Sighting, underWay, type Vigil } from '../model/sighting';
import type { Subject } from '../model/subject';
import { InstanceTracker } from './instance-tracker';
import { isGone, type Platform, type Platforms } from './platform';
import { PermanentError } from './providers/provider';
import { PROVIDER_TYPES } from './providers/types';
import type { Secrets } from './secrets';
import { resolveUserData } from './user-data';
import { keepWatch } from './vigil';

export interface CreateRequest {
  fields: Record<string, unknown>;
  labels: Record<string, string>;
  userData: MachineSpec['userData'];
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
  waitUntilGone(subject: Subject, vigil: Vigil): Promise<Sighting>;
}

const BOOT_POLL_MS = 1_000;
/** A successor may be waiting. */
const TEARDOWN_POLL_MS = 600;

export function instanceActivities(platforms: Platforms, secrets: Secrets): InstanceActivities {
  return {
    checkProvider: async (subject) => platforms.get(subject.provider).scope(),

    async createInstance(subject, { fields, labels, userData, again }) {
      const platform = platforms.get(subject.provider);
      const { uid, name } = subject;
      await platform.assertScope(subject);
      if (again) {
        const listed = (await platform.inventory.next(TEARDOWN_POLL_MS)).get(uid);
        const earlier = listed?.find(({ state }) => state !== 'remnant');
        if (earlier) return earlier.id;
      }
      return platform.provider.create({
        uid,
        name,
        labels,
        fields: checkedFields(platform, fields),
        userData: await resolveUserData(userData, secrets),
      });
    },

    async startInstance(subject) {
      const platform = platforms.get(subject.provider);
      const found = await platform.lookUp(subject);
      if (isGone(found)) throw goneDuringCreate(subject);
      if (typeof found === 'string') throw new Error(`Instance ${subject.instance!.id} is not visible yet.`);
      if (found.state === 'held') await platform.provider.start(found);
    },

    async waitForAddress(subject, vigil) {
      const tracker = new InstanceTracker(platforms.get(subject.provider), subject, BOOT_POLL_MS);
      const label = `instance ${subject.instance!.id}`;
      return keepWatch(vigil, async () => {
        const { own } = await tracker.next();
        if (isGone(own)) throw goneDuringCreate(subject);
        if (typeof own === 'string') return underWay(`Waiting for ${label} to become visible.`);
        if (own.state === 'failed') {
          throw new PermanentError(
            'InstanceFailed',
            `Instance ${own.id} failed to boot (${own.detail}). Look at the provider's log for it, then replace the machine.`,
          );
        }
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
      const tracker = new InstanceTracker(platforms.get(subject.provider), subject, TEARDOWN_POLL_MS);
      return keepWatch(vigil, async () => {
        const { own, others } = await tracker.next();
        const left = typeof own === 'string' || own.state === 'gone' ? others : [own, ...others];
        await Promise.all(left.map((instance) => tracker.destroyAgain(instance)));
        if (left[0])
          return underWay(`Waiting for instance ${left[0].id} to be gone; it is ${left[0].detail}.`);
        return own === 'unseen'
          ? underWay(`Waiting for instance ${subject.instance!.id} to become visible.`)
          : done(null);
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

function goneDuringCreate({ instance, provider }: Subject): PermanentError {
  return new PermanentError(
    'InstanceGone',
    `Instance ${instance!.id} on provider ${provider} went away during the create. It is never made again: replace the machine.`,
  );
}
