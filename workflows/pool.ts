import {
  condition,
  log,
  makeContinueAsNewFunc,
  patched,
  proxyActivities,
  setHandler,
  sleep,
  upsertMemo,
  uuid4,
  workflowInfo,
} from '@temporalio/workflow';
import type { Activities } from '../activities';
import {
  endBackoffIfFull,
  hear,
  isLeaving,
  type Member,
  noteRemoval,
  type PoolRecord,
  type PoolState,
  rememberProven,
  removalReason,
  type Target,
  targetOf,
} from '../model/pool-members';
import { type Plan, plan } from '../model/pool-plan';
import { statusOf } from '../model/pool-status';
import { withCancelAs } from './cancellation';
import { showDetails } from './details';
import { memberChanged } from './messages';
import { serveChanges } from './owner';
import { since } from './version';

const calling = (summary: string): Activities =>
  proxyActivities<Activities>({
    summary,
    startToCloseTimeout: '5m',
    heartbeatTimeout: '10s',
    retry: { maximumInterval: '10s' },
  });

/** Machines are made and deleted through requests, not as children, and a few at a time: no limit of Temporal's is near. */
const BATCH = 25;
const CHECK_GOOD_FOR_MS = 10_000;
const RETRY_MS = 10_000;
/** A machine that is terminated at its very end tells nobody. So those that are slow to leave are asked after, ever more rarely. */
const ASK_AFTER_MS = { first: 20_000, longest: 600_000 };

/** `pool/<name>`: keeps a number of machines of one template. It wakes only for news and for deadlines. */
export async function pool(input: Partial<PoolState> & { record: PoolRecord }): Promise<void> {
  const keeper = new Keeper({ members: [], slots: [], ...input });
  const { record } = input;
  const { onCancel, runIsSpent } = serveChanges('pool', record, () => keeper.wake());
  setHandler(memberChanged, (poolUid, member) => {
    if (poolUid === record.metadata.uid) keeper.hear(member);
  });

  await withCancelAs(onCancel, async () => {
    if (!input.members) await keeper.recover();
    while (!runIsSpent()) {
      if (record.deletion && keeper.state.members.length === 0) {
        return log.info(`pool ${record.metadata.name} is deleted`);
      }
      await keeper.step();
    }
    await makeContinueAsNewFunc<typeof pool>({ memo: { record } })(keeper.state);
  });
}

/** Carries out the pool's plan, one action at a time, and plans again after each. */
class Keeper {
  private woken = false;
  private checkedAt = -Infinity;
  private nextCheckAt = 0;
  private unreadable?: string;
  /** Names that could not be had, and why. */
  private readonly refused = new Map<string, { message: string; retryAt: number }>();
  private published = '';
  /** The template of the latest revision of which a machine was seen running. */
  private proven?: Target;
  private asking?: { at: number; pauseMs: number };
  /** While it recovers: the machines that have said that they are deleted. */
  private departed?: Set<string>;

  constructor(readonly state: PoolState) {}

  wake(): void {
    this.woken = true;
    this.decide();
  }

  hear(member: Member): void {
    if (member.node) [this.checkedAt, this.nextCheckAt] = [-Infinity, this.unreadable ? this.nextCheckAt : 0];
    if (member.state === 'deleted') this.departed?.add(member.uid);
    this.state.version = since(2) ? 2 : 1;
    hear(this.state, member, Date.now());
    this.woken = true;
  }

  /** A run that takes over from a terminated one has only the pool's record. */
  async recover(): Promise<void> {
    const departed = (this.departed = new Set<string>());
    await sleep('5s', { summary: 'Let the list of machines catch up' });
    const listed = await calling("Find the pool's machines again").listMembers(this.state.record.metadata);
    const heard = new Set(this.state.members.map(({ uid }) => uid));
    this.departed = undefined;
    // What a machine has said itself is newer than the list.
    for (const member of listed) {
      if (heard.has(member.uid) || (departed.has(member.uid) && patched('pool-remembers-departures'))) {
        continue;
      }
      this.hear(member);
    }
  }

  async step(): Promise<void> {
    this.woken = false;
    const { record, members } = this.state;
    const now = Date.now();
    const next = this.decide();
    this.publish();

    if (record.servedRequests !== record.deleteRequests && !record.deletion?.withCluster) {
      const requests = record.deleteRequests;
      await this.remove(members.filter(isLeaving));
      record.servedRequests = requests;
      return;
    }
    if (next.remove.length > 0) return this.remove(next.remove.slice(0, BATCH));
    if (next.needsCheck && now >= this.nextCheckAt) return this.checkNodes();
    if (this.state.version !== 1 && this.state.labels !== JSON.stringify(record.metadata.labels)) {
      return this.relabel();
    }
    const names = this.namesFor(next).slice(0, BATCH);
    if (names.length > 0) return this.add(names);

    const askAt = this.whenToAsk();
    if (now >= askAt) return this.askAfterLeavers();

    const retries = [...this.refused.values()].map(({ retryAt }) => retryAt).filter((time) => time > now);
    const wakeAt = Math.min(next.wakeAt, askAt, next.needsCheck ? this.nextCheckAt : Infinity, ...retries);
    const hasNews = (): boolean => this.woken || workflowInfo().continueAsNewSuggested;
    if (wakeAt === Infinity) await condition(hasNews);
    else await condition(hasNews, wakeAt - now, { summary: record.status.message.slice(0, 100) });
  }

  private decide(): Plan {
    const { state } = this;
    state.version = since(2) ? 2 : 1;
    this.proven = rememberProven(state, this.proven);
    endBackoffIfFull(state);
    const next = plan(state, Date.now(), Date.now() - this.checkedAt < CHECK_GOOD_FOR_MS);
    state.slots = next.slots;
    if (!next.needsCheck) this.unreadable = undefined;
    for (const name of this.refused.keys()) {
      if (next.add === 0 || (name && !next.vacant.includes(name))) this.refused.delete(name);
    }
    state.record.status = statusOf(state, next, this.unreadable ?? [...this.refused.values()][0]?.message);
    return next;
  }

  private publish(): void {
    const { status } = this.state.record;
    if (this.published === JSON.stringify(status)) return;
    this.published = JSON.stringify(status);
    upsertMemo({ status });
    showDetails([`${status.ready} of ${status.desired} ready`, status.message]);
  }

  private namesFor({ add, vacant }: Plan): string[] {
    const { spec, metadata } = this.state.record;
    const waiting = (name: string): boolean => (this.refused.get(name)?.retryAt ?? 0) > Date.now();
    if (waiting('')) return [];
    if (spec.naming === 'ordinal') return vacant.filter((name) => !waiting(name)).slice(0, add);
    return Array.from({ length: Math.min(add, BATCH) }, () => `${metadata.name}-${randomSuffix(this.salt)}`);
  }

  /** A workflow's random numbers are the same again after a restore from a backup. The time is not. */
  private get salt(): number {
    return this.state.version === 1 ? 0 : Date.now();
  }

  private async relabel(): Promise<void> {
    const { record, members } = this.state;
    const labels = JSON.stringify(record.metadata.labels);
    const staying = members.filter((member) => !isLeaving(member)).map(({ name, uid }) => ({ name, uid }));
    if (staying.length > 0) {
      await calling("Give the machines the pool's labels").relabelMembers(record.metadata, staying);
    }
    this.state.labels = labels;
  }

  private async add(names: string[]): Promise<void> {
    const { record, members } = this.state;
    const { metadata, spec } = record;
    const { revision, template } = targetOf(this.state);
    // They count from before the request, whose reply may be lost.
    const born = names.map((name): Member => ({
      name,
      uid: saltedUid(this.salt),
      revision,
      createdAt: Date.now(),
      state: 'starting',
    }));
    members.push(...born);
    const refusals = await calling(`Create ${names.join(', ')}`.slice(0, 100)).createMembers(
      metadata,
      template,
      born,
    );
    for (const { uid, name, message } of refusals) {
      hear(this.state, { ...born.find((member) => member.uid === uid)!, state: 'deleted' }, Date.now());
      if (!name || spec.naming === 'ordinal') {
        this.refused.set(name ?? '', { message, retryAt: Date.now() + RETRY_MS });
      }
    }
  }

  private async remove(doomed: Member[]): Promise<void> {
    for (let start = 0; start < doomed.length; start += BATCH) {
      const batch = doomed.slice(start, start + BATCH);
      const named = batch.map((member) => ({
        name: member.name,
        uid: member.uid,
        reason: removalReason(this.state, member),
      }));
      for (const member of batch) noteRemoval(this.state, member, Date.now());
      const summary = `Delete ${batch.map(({ name }) => name).join(', ')}`.slice(0, 100);
      this.forget(batch, await calling(summary).deleteMembers(named, this.state.record.deletion ?? {}));
    }
  }

  private get leavers(): Member[] {
    return this.state.members.filter(({ state }) => state === 'leaving');
  }

  private whenToAsk(): number {
    const { first } = ASK_AFTER_MS;
    if (this.leavers.length === 0 || !patched('pool-asks-after-leavers')) this.asking = undefined;
    else this.asking ??= { at: Date.now() + first, pauseMs: first };
    return this.asking?.at ?? Infinity;
  }

  private async askAfterLeavers(): Promise<void> {
    const { leavers } = this;
    const pauseMs = Math.min(ASK_AFTER_MS.longest, this.asking!.pauseMs * 2);
    this.forget(leavers, await calling('Ask which machines have gone without a word').findDeleted(leavers));
    this.asking = { at: Date.now() + pauseMs, pauseMs };
  }

  private forget(members: Member[], uids: string[]): void {
    for (const member of members.filter(({ uid }) => uids.includes(uid))) {
      hear(this.state, { ...member, state: 'deleted' }, Date.now());
    }
  }

  /** Nothing is replaced on old news: the cluster may have become unreadable since, or have more bad news. */
  private async checkNodes(): Promise<void> {
    const asked = this.state.members
      .filter(({ state }) => state === 'running')
      .map(({ name, uid }) => ({ name, uid }));
    const result = await calling("Read the Nodes' health from the cluster").checkNodes(asked);
    this.nextCheckAt = Date.now() + RETRY_MS;
    if ('error' in result) {
      this.unreadable = `Some machines look unhealthy, but nothing is replaced while the cluster cannot be read. ${result.error}`;
      return;
    }
    const uids = new Set(asked.map(({ uid }) => uid));
    for (const member of this.state.members) {
      if (member.state === 'running' && uids.has(member.uid)) member.node = result.troubles[member.uid];
    }
    this.checkedAt = Date.now();
  }
}

/** Letters only, so that it is never read as an ordinal, and no vowels, so that it spells nothing. */
function randomSuffix(salt: number): string {
  const letters = 'bcdfghjklmnpqrstvwxz';
  return Array.from({ length: 5 }, (_, place) => {
    const digit = Math.floor(salt / letters.length ** place);
    return letters[(Math.floor(Math.random() * letters.length) + digit) % letters.length];
  }).join('');
}

/** Adds the salt to both ends of a random UUID, since people and some providers go by a UID's first digits alone. */
function saltedUid(salt: number): string {
  const plus = (digits: string): string =>
    ((parseInt(digits, 16) + salt) % 16 ** digits.length).toString(16).padStart(digits.length, '0');
  return uuid4().replace(/^\w+|\w+$/g, plus);
}
