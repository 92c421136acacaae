import { digestOf, resolveUserData, withoutUserData } from '../../io/user-data';
import { isNodeOf } from '../../kubernetes/identity';
import { prepareJoin } from '../../kubernetes/join/prepare';
import { render, runsOnce } from '../../kubernetes/join/render';
import type { Node } from '../../kubernetes/objects';
import { compareVersions, withVersion } from '../../model/cluster/managed/version';
import { PermanentError } from '../../model/errors';
import { isFromKey } from '../../model/machine/record';
import { type MachineRef, tenantOf } from '../../model/machine/ref';
import { isServer } from '../../model/machine/roles';
import type { MachineSpec } from '../../model/machine/schema';
import { done, inProgress, type PollOptions, type PollResult } from '../../model/machine/wait';
import { messageOf } from '../../model/problem';
import type { Instance } from '../../providers/interface';
import { type ConfiguredProvider, isGone } from '../../providers/runtime/configured-provider';
import { parseInstance, touchesOf } from '../../providers/runtime/definition';
import { addressesOf, isInert } from '../../providers/runtime/states';
import { sourceIsMachine } from '../../providers/sources';
import { unlessPaused } from '../pause/gate';
import { pollUntil } from '../runtime/poll';
import { sleep } from '../runtime/sleep';
import type { Services } from '../services';
import { BootWatch, goneDuringCreate } from './boot-watch';

export interface CreateRequest {
  fields: Record<string, unknown>;
  labels: Record<string, string>;
  userData: MachineSpec['userData'];
  node: MachineSpec['node'];
  /** Set if an earlier attempt may have created an instance. */
  again: boolean;
  /** When the machine was requested. A task that the first release has scheduled lacks it. */
  askedAt?: number;
}

export interface Created {
  id: string;
  userDataDigest?: string;
}

export interface InstanceCreateActivities {
  /** Returns the provider's account ID. */
  checkProvider(ref: MachineRef): Promise<string>;
  createInstance(ref: MachineRef, request: CreateRequest): Promise<Created>;
  startInstance(ref: MachineRef): Promise<void>;
  waitForAddress(ref: MachineRef, poll: PollOptions): Promise<PollResult<string[]>>;
}

/** After a failed try, or in a pool, many machines may look for their instances at once. They share one list in this time. */
const RETRY_POLL_MS = 600;
/**
 * A request that is younger than this cannot come from a restored backup, because a restore of Temporal takes longer.
 */
const FRESH_MS = 4_000;
/**
 * The first lookup comes just after the start, when even a quick platform may not be done, and the next list can be a
 * second away. So a machine that has nobody to share that list with looks again by itself, after each of these pauses.
 */
const LONE_LOOKUPS_MS = [40, 80];

export function instanceCreateActivities(services: Services): InstanceCreateActivities {
  const { providers, secrets, clusters } = services;
  const { clock } = services.store;
  /** How many machines are waiting for an address, by their provider's name. */
  const booting = new Map<string, number>();

  const nodesNow = (ref: MachineRef): Promise<ReadonlyMap<string, Node> | undefined> => {
    const read = clusters.of(ref).nodes.reader();
    return read().catch(() => undefined);
  };

  /** A create can have its instance already: a reply was lost, a restore has forgotten it, or its key was used before. */
  async function earlierInstance(
    provider: ConfiguredProvider,
    ref: MachineRef,
    again: boolean | undefined,
    askedAt = 0,
  ): Promise<Instance | undefined> {
    const isFresh = provider.clock.now() - askedAt <= FRESH_MS;
    const hasKey = isFromKey(ref.uid);
    if (!again && isFresh && !hasKey) return undefined;
    const pauseMs = again || ref.owner ? RETRY_POLL_MS : 0;
    const [found, restoredAt] = await Promise.all([
      provider.find(ref.uid, pauseMs),
      hasKey || !isFresh ? services.store.pause.lastRestores.next(pauseMs) : undefined,
    ]);
    // A lost reply leaves an instance on hold, or one that the platform's token finds. Only a forgotten one can be running.
    const mayBeForgotten = restoredAt && (hasKey || Date.parse(restoredAt) >= askedAt);
    return mayBeForgotten && (!found || isInert(found)) ? provider.findSurely(ref) : found;
  }

  return {
    checkProvider: async (ref) => providers.get(ref.provider).accountOf(ref),

    async createInstance(ref, { fields, labels, userData: given, node, again, askedAt }) {
      const provider = providers.get(ref.provider);
      const { uid, name, staticAddress } = ref;
      await provider.assertSameAccount(ref);
      const { type } = provider;
      if (staticAddress && !type.staticAddresses) {
        throw new PermanentError(
          'InvalidSpec',
          `${provider.definition.label} cannot give an instance a static address.`,
        );
      }
      const { instance, userData } = withVersion({ instance: fields, userData: given }, ref.version);
      const own = await resolveUserData(userData, secrets);
      const userDataDigest = typeof userData === 'object' ? digestOf(own!, uid) : undefined;

      // A provider that hands out hosts finds its earlier claim by itself, and may have to finish preparing the host.
      const earlier = !type.hosts && (await earlierInstance(provider, ref, again, askedAt));
      if (earlier) return { id: earlier.id, userDataDigest };

      const parsed = checkedFields(provider, instance);
      await assertNoMachineIsSource(provider, instance);
      const isTakenBack = async (version: string): Promise<boolean> => {
        const wanted = (await services.store.clusters.read(ref.clusterName!))?.spec.version;
        return wanted !== undefined && compareVersions(version, wanted) > 0;
      };
      const join =
        ref.cluster &&
        (await services.clusters.failOnRefusal(() => prepareJoin(ref, node, services, type, isTakenBack)));
      const first = join && type.beforeJoin?.(provider.definition.options);
      if (first) join.script = `${first}\n${join.script}`;
      const rendered = render(type.userDataForm ?? 'cloud-init', own, join);
      const role = ref.cluster && (isServer(ref.roles) ? 'server' : 'worker');
      const id = await unlessPaused(() =>
        provider.driver
          .create({
            uid,
            name,
            labels,
            role,
            fields: parsed,
            tenant: tenantOf(ref),
            userData: rendered,
            userDataRunsOnce: runsOnce(own),
            staticAddress,
            requiredAddress: ref.restores?.address,
            hasAlternatives: ref.owner?.hasAlternatives,
          })
          .catch((error: unknown) => Promise.reject(withoutUserData(error, rendered))),
      );
      // Confirm that the ID belongs to this machine. Someone else's ID must never reach the record, where a teardown
      // would list it as a leftover.
      await provider.driver.get(uid, id).catch((error: unknown) => {
        throw new Error('The provider named an instance that could not be confirmed as the new one.', {
          cause: error,
        });
      });
      return { id, userDataDigest };
    },

    async startInstance(ref) {
      const provider = providers.get(ref.provider);
      const found = await provider.lookUp(ref);
      if (isGone(found)) throw goneDuringCreate(ref, found);
      if (typeof found === 'string') throw new Error(`Instance ${ref.instance!.id} is not visible yet.`);
      if (found.state !== 'neverStarted') return;
      await unlessPaused(() => provider.driver.start(found));
    },

    async waitForAddress(ref, poll) {
      const boot = new BootWatch(services, ref);
      const label = `instance ${ref.instance!.id}`;
      // Only the first checks of a wait make calls of their own. The later ones share the provider's list.
      let checks = poll.known ? Infinity : 0;
      const look = (): Promise<Instance | undefined> => {
        const earlier = checks++;
        if (earlier === 0) return boot.lookUp();
        const pauseMs = booting.get(ref.provider) === 1 && LONE_LOOKUPS_MS[earlier - 1];
        return pauseMs ? sleep(pauseMs, clock).then(() => boot.lookUp()) : boot.next();
      };
      booting.set(ref.provider, (booting.get(ref.provider) ?? 0) + 1);
      return pollUntil(
        poll,
        async () => {
          const own = await look();
          if (!own) return inProgress(`Waiting for ${label} to become visible.`);
          // Some providers never learn an address. A registered Node proves that the network works, so it ends the wait
          // too.
          const nodes = await (ref.cluster && nodesNow(ref));
          const addresses = addressesOf(own, ref);
          if (isNodeOf(nodes?.get(ref.name), ref)) return done(addresses);
          if (own.state !== 'running') return inProgress(`Waiting for ${label} to run; it is ${own.detail}.`);
          return addresses.length > 0
            ? done(addresses)
            : inProgress(
                `Waiting for ${label} to get an address; it runs, so check that its network hands one out.`,
              );
        },
        clock,
      ).finally(() => booting.set(ref.provider, booting.get(ref.provider)! - 1));
    },
  };
}

/** The API has checked the fields too, but it may run with another configuration than this process. */
function checkedFields({ definition }: ConfiguredProvider, fields: unknown): unknown {
  try {
    return parseInstance(definition, fields, 'spec.instance');
  } catch (error) {
    throw new PermanentError('InvalidSpec', messageOf(error));
  }
}

async function assertNoMachineIsSource(provider: ConfiguredProvider, fields: unknown): Promise<void> {
  const { sources = [] } = touchesOf(provider.definition, fields, 'spec.instance') ?? {};
  if (sources.length === 0) return;
  // Only `discover` also finds the machines of other installations, under their names on the platform.
  const { driver } = provider;
  const machines = driver.discover
    ? (await driver.discover()).filter(({ owner }) => owner)
    : await driver.list();
  const source = sources.find((each) => machines.some(({ id, name }) => each === id || each === name));
  if (source !== undefined) throw sourceIsMachine(`The instance ${source}`);
}
