import { activityInfo } from '@temporalio/activity';
import pLimit from 'p-limit';
import { PAUSED } from '../../model/installation/pause';
import { newRecord } from '../../model/machine/record';
import type { MachineSpec, Upgrade } from '../../model/machine/schema';
import type { Settings } from '../../model/machine/settings';
import type { Metadata } from '../../model/manifests/metadata';
import { inheritedAnnotations } from '../../model/manifests/objects';
import type { NodeCheck } from '../../model/pool/evidence';
import {
  isMemberOf,
  type KnownWindow,
  type Member,
  memberOf,
  ownerLabels,
  POOL_LABEL,
} from '../../model/pool/members';
import { placementFor, placementsByZone, type Templates } from '../../model/pool/placements';
import { sentenceOf, TenureError } from '../../model/problem';
import type { Deletion, MachineRecord } from '../../model/stored/machine';
import { workflowId } from '../../workflows/messages/names';
import type { DeleteRequest } from '../../workflows/messages/payloads';
import type { Dependencies } from '../dependencies';
import { isHeldUp } from '../pause/holds';
import { callingWorkflow } from '../runtime/context';
import { REQUESTS_AT_ONCE, sendPaced } from '../runtime/pacing';
import { checkNodes } from './node-checks';
import { type RebootAnswer, rebootMembers, type RebootOrder } from './reboots';
import { isBeingTakenBack } from './upgrades';
import { readWindow, windowCheck, type WindowScope } from './windows';

type Named = Pick<Member, 'name' | 'uid'>;

/** A machine that could not be created. `name` is set if the cause was that the name is taken. */
export interface Refusal {
  uid: string;
  name?: string;
  message: string;
  paused?: boolean;
}

export interface DeleteAnswer {
  uid: string;
  outcome: 'deleted' | 'refused' | 'paused' | 'closed';
}

export interface PoolActivities {
  createMembers(
    pool: Metadata,
    template: MachineSpec,
    members: Member[],
    version?: string,
    overrides?: Omit<Templates, 'template'>,
  ): Promise<Refusal[]>;
  /** Answers for each machine that is already Deleted, and for each whose delete has not begun. One with `inWindow` is deleted only in a window. */
  deleteMembers(
    members: (Named & Pick<DeleteRequest, 'reason' | 'cause'> & { inWindow?: boolean })[],
    deletion: Partial<Deletion>,
    scope?: WindowScope,
  ): Promise<DeleteAnswer[]>;
  rebootMembers(orders: RebootOrder[], scope: WindowScope): Promise<RebootAnswer[]>;
  readWindow(scope: WindowScope): Promise<KnownWindow>;
  /** A local activity that only takes time, in which the machines' signals gather. A request waits as long. */
  gatherReports(ms: number): Promise<void>;
  /** Returns the UIDs of the machines that are Deleted. */
  findDeleted(members: Named[]): Promise<string[]>;
  /** Only a pool that has not been applied since format version 1 calls this. */
  relabelMembers(pool: Metadata, members: Named[]): Promise<void>;
  updateMembers(settings: Settings, members: Named[]): Promise<void>;
  /** Returns what holds it up, if anything does. A machine that refuses has changed, and its report of that is on its way. */
  upgradeMember(member: Named, upgrade: Upgrade, inWindow?: WindowScope): Promise<'paused' | 'closed' | null>;
  listMembers(pool: Metadata): Promise<Member[]>;
  checkNodes(members: Named[]): Promise<NodeCheck | { error: string }>;
  readWaitingFor(name: string, uid: string): Promise<string>;
}

/** Each pool that is gathering reports keeps one of the Temporal worker's slots for workflow tasks, of which most must stay free. */
const GATHERING_AT_ONCE = 8;

const labelsFrom = ({ name, labels }: Metadata, zone?: string): Metadata['labels'] => ({
  ...labels,
  ...ownerLabels({ name, zone }),
});

const hasGone = (record: MachineRecord | undefined): boolean => !record || record.status.phase === 'Deleted';

export function poolActivities(dependencies: Dependencies): PoolActivities {
  const { store } = dependencies;
  let gathering = 0;
  const forEach = async <Item, Result>(
    items: Item[],
    work: (item: Item) => Promise<Result[]>,
  ): Promise<Result[]> => {
    const limit = pLimit(REQUESTS_AT_ONCE);
    return (await Promise.all(items.map((item) => limit(() => work(item))))).flatMap((results) => results);
  };

  return {
    async createMembers(pool, template, members, version, overrides) {
      const placements = placementsByZone({ ...overrides, template }).flat();
      const refusal = template.cluster && (await store.clusterRefusal(template.cluster));
      return sendPaced<Member, Refusal>(store, members, async (member) => {
        const { name, uid, revision, zone, placement, createdAt } = member;
        const closed = (await store.pause.current()) ? PAUSED : refusal;
        // An earlier attempt may have created the machine, which may even have been deleted since.
        if ((closed || activityInfo().attempt > 1) && (await store.machines.read(name, uid))) return {};
        if (closed) return { answer: { uid, message: closed, paused: closed === PAUSED || undefined } };
        const record = newRecord(
          {
            name,
            uid,
            labels: labelsFrom(pool, zone),
            annotations: inheritedAnnotations(pool.annotations),
            creationTimestamp: new Date(createdAt).toISOString(),
            createdBy: callingWorkflow(),
          },
          placementFor(placements, { zone, placement }).spec,
        );
        record.status.version = version;
        try {
          const hasAlternatives = placements.length > 1 || undefined;
          const owner = { name: pool.name, uid: pool.uid, revision, zone, placement, hasAlternatives };
          await store.machines.create({ ...record, owner });
          return { saga: workflowId.create(uid) };
        } catch (error) {
          if (!(error instanceof TenureError)) throw error;
          if (error.status !== 409) return { answer: { uid, message: error.message } };
          const message = `A machine that this pool did not make has its next name, ${name}. The pool leaves it alone, and waits for the name.`;
          return { answer: { uid, name, message } };
        }
      });
    },

    deleteMembers(members, deletion, scope) {
      const isWindowOpen = windowCheck(store, scope);
      return sendPaced<(typeof members)[number], DeleteAnswer>(
        store,
        members,
        async ({ name, inWindow, ...request }) => {
          const { uid } = request;
          const by = callingWorkflow();
          const isPaused = await isHeldUp(store, { kind: 'pool', name: by.slice('pool/'.length) });
          if (isPaused || (inWindow && !(await isWindowOpen()))) {
            // An earlier attempt may have begun the delete, and a machine does not tell its pool what that has asked for.
            const known = activityInfo().attempt > 1 && (await store.machines.read(name, uid));
            return known && known.status.phase === 'Deleting'
              ? {}
              : { answer: { uid, outcome: isPaused ? 'paused' : 'closed' } };
          }
          try {
            const record = await store.machines.deleteOneOfMany(name, { ...deletion, ...request, by });
            return hasGone(record)
              ? { answer: { uid, outcome: 'deleted' } }
              : { saga: workflowId.delete(uid) };
          } catch (error) {
            if (error instanceof TenureError && error.status === 409) {
              return { answer: { uid, outcome: 'refused' } };
            }
            throw error;
          }
        },
      );
    },

    rebootMembers: (orders, scope) => rebootMembers(dependencies, orders, scope),

    readWindow: (scope) => readWindow(store, scope),

    async gatherReports(ms) {
      if (gathering >= GATHERING_AT_ONCE) return;
      gathering++;
      await store.clock.sleep(ms);
      gathering--;
    },

    findDeleted: (members) =>
      forEach(members, async ({ name, uid }) => (hasGone(await store.machines.read(name, uid)) ? [uid] : [])),

    async relabelMembers(pool, members) {
      await forEach(members, async ({ name, uid }) => {
        await store.machines.relabel(name, uid, labelsFrom(pool));
        return [];
      });
    },

    async updateMembers(settings, members) {
      const decidedAt = activityInfo().scheduledTimestampMs;
      await forEach(members, ({ name, uid }) =>
        store.machines.inherit(name, uid, settings, decidedAt).then(() => []),
      );
    },

    async upgradeMember({ name, uid }, upgrade, inWindow) {
      if (await store.pause.current()) return 'paused';
      if (inWindow && !(await windowCheck(store, inWindow)())) return 'closed';
      if (await isBeingTakenBack(store, { name, uid }, upgrade)) return null;
      await store.machines
        .maintain(name, { action: 'upgrade', uid, upgrade, by: callingWorkflow() })
        .catch((error: unknown) => {
          if (!(error instanceof TenureError && error.status === 409)) throw error;
        });
      return null;
    },

    async listMembers(pool) {
      const listed = await store.lists.all({
        labels: [{ key: POOL_LABEL, value: pool.name, negated: false }],
      });
      return forEach(listed, async ({ metadata: { name, uid } }) => {
        const record = await store.machines.read(name, uid);
        // An earlier run of the pool may have counted a Deleted machine's adjustment, and forgotten that since.
        return record && !hasGone(record) && isMemberOf(record, pool.uid)
          ? [{ ...memberOf(record), failure: undefined }]
          : [];
      });
    },

    checkNodes: (members) =>
      checkNodes(dependencies, members).catch((error: unknown) => ({ error: sentenceOf(error) })),

    readWaitingFor: async (name, uid) => (await store.machines.read(name, uid))?.status.waitingFor ?? '',
  };
}
