import { check } from '../model/check';
import { milliseconds } from '../model/duration';
import type { MachineSpec } from '../model/machine';
import { messageOf } from '../model/problem';
import { addressed } from '../model/record';
import { isServer } from '../model/roles';
import { done, type Sighting, underWay, type Vigil } from '../model/sighting';
import type { Subject } from '../model/subject';
import { withFullStop } from '../model/text';
import type { Services } from '.';
import { BootWatch, goneDuringCreate } from './boot-watch';
import { prepareJoin } from './bootstrap';
import { render } from './bootstrap/render';
import type { DestroyRequest } from './gate';
import { InstanceTracker } from './instance-tracker';
import { isNodeOf, refusalsFail } from './kubernetes/cluster-access';
import type { Drain } from './kubernetes/drain';
import { isGone, type Platform } from './platform';
import { PermanentError } from './providers/provider';
import { PROVIDER_TYPES } from './providers/types';
import { callingWorkflow } from './runtime';
import { digestOf, resolveUserData, withoutUserData } from './user-data';
import { isDerived } from './uuid';
import { keepWatch } from './vigil';

export interface CreateRequest {
  fields: Record<string, unknown>;
  labels: Record<string, string>;
  userData: MachineSpec['userData'];
  node: MachineSpec['node'];
  /** An earlier try may have made an instance. */
  again: boolean;
  /** When the machine was asked for. */
  askedAt?: number;
}

export interface Created {
  id: string;
  userDataDigest?: string;
}

export interface InstanceActivities {
  /** Returns the provider's scope. */
  checkProvider(subject: Subject): Promise<string>;
  createInstance(subject: Subject, request: CreateRequest): Promise<Created | string>;
  startInstance(subject: Subject): Promise<void>;
  waitForAddress(subject: Subject, vigil: Vigil): Promise<Sighting<string[]>>;
  destroyInstance(subject: Subject): Promise<void>;
  /** Names the leftover if the instance is a host that had to be quarantined. */
  waitUntilGone(subject: Subject, vigil: Vigil): Promise<Sighting<string | null>>;
}

/** A successor may be waiting. */
const TEARDOWN_POLL_MS = 600;
/** Temporal cannot have been stopped, restored from a backup and started again in less. */
const FRESH_MS = 4_000;
/** An activity learns within its heartbeat timeout that its workflow was terminated, and starts no call after that. */
const NOTICED_WITHIN_MS = 10_000;

export function instanceActivities(services: Services): InstanceActivities {
  const { platforms, secrets, clusters, gate, store } = services;

  function destroyRequest(subject: Subject): DestroyRequest {
    const { name, uid, deletion } = subject;
    return {
      subject,
      by: deletion?.by ?? callingWorkflow(),
      reason: deletion
        ? (deletion.reason ?? 'Its machine is being deleted.')
        : 'Its create has failed, and is rolled back.',
      options: async () => ({ ...deletion, ...addressed(await store.machines.holders(name), uid)?.deletion }),
    };
  }

  return {
    checkProvider: async (subject) => platforms.get(subject.provider).scope(),

    async createInstance(subject, { fields, labels, userData, node, again, askedAt = 0 }) {
      const platform = platforms.get(subject.provider);
      const { uid, name } = subject;
      await platform.assertScope(subject);
      const type = PROVIDER_TYPES[platform.settings.type]!;
      const own = await resolveUserData(userData, secrets);
      const userDataDigest = typeof userData === 'object' ? digestOf(own!, uid) : undefined;

      // A restore from a backup makes a create forget its instance, and makes an idempotency key give its UID again.
      // A provider that hands out hosts finds its earlier claim itself, and may have to finish preparing it.
      const mayExist = again || Date.now() - askedAt > FRESH_MS || isDerived(uid);
      const earlier = mayExist && !type.hosts && (await platform.find(uid, again ? TEARDOWN_POLL_MS : 0));
      if (earlier) return { id: earlier.id, userDataDigest };

      const join = subject.cluster && (await refusalsFail(prepareJoin(subject, node, clusters)));
      const rendered = render(type.userDataForm ?? 'cloud-init', own, join);
      const role = subject.cluster && (isServer(subject.roles) ? 'server' : 'worker');
      const id = await platform.provider
        .create({ uid, name, labels, role, fields: checkedFields(platform, fields), userData: rendered })
        .catch((error: unknown) => Promise.reject(withoutUserData(error, rendered)));
      // An ID that is somebody else's must never reach the machine's record, where it would be named as a leftover.
      await platform.provider.get(uid, id).catch((error: unknown) => {
        throw new Error('The provider named an instance that could not be confirmed as the new one.', {
          cause: error,
        });
      });
      return { id, userDataDigest };
    },

    async startInstance(subject) {
      const platform = platforms.get(subject.provider);
      const found = await platform.lookUp(subject);
      if (isGone(found)) throw goneDuringCreate(subject, found);
      if (typeof found === 'string') throw new Error(`Instance ${subject.instance!.id} is not visible yet.`);
      if (found.state === 'held') await platform.provider.start(found);
    },

    async waitForAddress(subject, vigil) {
      const boot = new BootWatch(services, subject);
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
      // An instance whose ID never reached the history is found by the wait that follows, which also shows any obstacle.
      if (!subject.instance) return;
      const instance = await platforms.get(subject.provider).provider.get(subject.uid, subject.instance.id);
      if (instance && instance.state !== 'gone') await gate.destroy(instance, destroyRequest(subject));
    },

    async waitUntilGone(subject, vigil) {
      const platform = platforms.get(subject.provider);
      const tracker = new InstanceTracker(platform, subject, TEARDOWN_POLL_MS);
      const [request, drains] = [destroyRequest(subject), new Map<string, Drain>()];
      let callEndsAt =
        subject.interruptedAt &&
        subject.interruptedAt + NOTICED_WITHIN_MS + milliseconds(platform.settings.timeout ?? '30s');
      return keepWatch(vigil, async () => {
        // Asked before the list is read, so that whatever has landed is in it.
        const since = callEndsAt ?? subject.unansweredAt;
        const landing =
          callEndsAt && Date.now() < callEndsAt
            ? 'its workflow was ended during the call'
            : since && (await platform.provider.landing?.(since));
        const { own, others } = await tracker.next();
        const left = typeof own === 'string' || own.state === 'gone' ? others : [own, ...others];
        if (left.length > 0) callEndsAt = undefined;
        const obstacles = await Promise.all(
          left.map((each) => tracker.destroyAgain(each, () => gate.destroy(each, request, drains))),
        );
        const obstacle = obstacles.find(Boolean);
        if (obstacle) return obstacle;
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
