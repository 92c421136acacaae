import { condition, deprecatePatch, sleep, workflowInfo } from '@temporalio/workflow';
import { PAUSED } from '../../model/installation/pause';
import { addsFirst, noteCreations, Planner } from '../../model/pool/actions';
import { noteRemoval, onMemberUpdate, removalOf } from '../../model/pool/changes';
import {
  follows,
  isLeaving,
  type Member,
  poolSettingsDigest,
  type PoolState,
} from '../../model/pool/members';
import type { Placement } from '../../model/pool/placements';
import type { Plan } from '../../model/pool/plan';
import { targetOf } from '../../model/pool/revisions';
import { statusOf } from '../../model/pool/status';
import { showDetails } from '../runtime/details';
import { upsertMemo } from '../runtime/memo';
import { currentVersion } from '../runtime/version';
import { activity, asDeleteAnswer } from './activity';
import { randomSuffix, saltedUid } from './names';
import { NodeChecks } from './node-checks';
import { PoolPause } from './pause';
import { PoolReboots } from './reboots';
import { ReportBatches } from './report-batches';
import { relabel, updateMembers } from './settings';
import { HostUpgrades } from './upgrades';
import { WaitChecks } from './waits';
import { PoolWindows } from './windows';

/**
 * A pool creates and deletes machines by requests, this many at a time. They are not its children, so Temporal's limits
 * on children do not apply.
 */
const BATCH = 25;

const RETRY_MS = 10_000;

/**
 * A machine whose workflow is terminated at its very end sends no last signal. So the pool checks on machines that are
 * slow to go, with a back-off.
 */
const LEAVING_CHECK = { first: 20_000, longest: 600_000 };

/** Carries out the pool's plan, one action at a time, and plans again after each. */
export class PoolReconciler {
  readonly reports: ReportBatches;
  private changed = false;
  private readonly planner: Planner;
  private readonly nodes: NodeChecks;
  private readonly waits: WaitChecks;
  private readonly windows: PoolWindows;
  private readonly reboots: PoolReboots;
  private readonly upgrades: HostUpgrades;
  /** The names that could not be used, each with the reason. */
  private readonly refused = new Map<string, { message: string; retryAt: number }>();
  private published = { status: '', adjusted: '' };
  private leavingCheck?: { at: number; pauseMs: number };
  /** While the pool recovers, this holds the machines that have signalled that they are Deleted. */
  private departed?: Set<string>;

  /** While a delete request is under way: the latest report of each of its machines, which counts if that one refuses. */
  private readonly unconfirmed = new Map<string, Member>();

  private readonly pause: PoolPause;

  constructor(readonly state: PoolState) {
    this.pause = new PoolPause(state.record.metadata.name, () => this.wake());
    this.reports = new ReportBatches(state, () => void (this.changed = true));
    this.planner = new Planner(state);
    this.nodes = new NodeChecks(state);
    this.waits = new WaitChecks(state);
    this.windows = new PoolWindows(state);
    this.reboots = new PoolReboots(state, this.windows, this.pause);
    this.upgrades = new HostUpgrades(state, this.windows, this.pause);
  }

  wake(): void {
    this.changed = true;
    this.reports.hurry();
    // A shorter timeout must not make a machine overdue on the strength of an earlier check.
    if (currentVersion() >= 5) this.nodes.expire();
    this.windows.expire();
    this.decide();
  }

  onMemberUpdate(member: Member): void {
    if (member.node) this.nodes.expire();
    this.upgrades.onReport(member);
    if (member.state === 'deleted') this.departed?.add(member.uid);
    if (this.unconfirmed.has(member.uid)) this.unconfirmed.set(member.uid, member);
    this.state.version = currentVersion();
    const { record } = this.state;
    const { replicas } = record.spec;
    this.reports.expectMore(member);
    onMemberUpdate(this.state, member, Date.now());
    // A machine that is on its way out may not be there to tell a later run, so this cannot wait for the next plan.
    if (record.spec.replicas !== replicas && member.state !== 'running' && follows(this.state, 5)) {
      upsertMemo({ record });
      this.reports.hurry();
    }
    this.reports.onReport();
  }

  /** Finds the pool's machines again. A run that takes over from a terminated one has only the pool's record. */
  async recover(): Promise<void> {
    const departed = (this.departed = new Set<string>());
    await sleep('5s', { summary: 'Let the list of machines catch up' });
    const listed = await activity("Find the pool's machines again").listMembers(this.state.record.metadata);
    const reported = new Set(this.state.members.map(({ uid }) => uid));
    this.departed = undefined;
    // A machine's own signal is newer than the list.
    for (const member of listed) {
      if (reported.has(member.uid)) continue;
      if (departed.has(member.uid)) deprecatePatch('pool-remembers-departures');
      else this.onMemberUpdate(member);
    }
    // Any plan that was made meanwhile has counted too few machines.
    this.state.size = undefined;
  }

  async reconcile(): Promise<void> {
    this.changed = false;
    this.reports.hurry();
    const { record, members } = this.state;
    const now = Date.now();
    const next = this.decide();
    this.publish();

    // The settings come first, because they may protect the machines or change how they are drained.
    const settings = poolSettingsDigest(record);
    if (record.hashed && this.state.settings !== settings) return updateMembers(this.state, settings);
    if (this.state.labels === JSON.stringify(record.metadata.labels)) this.state.settings = settings;

    if (this.pause.isHeldUp) return condition(() => this.changed || workflowInfo().continueAsNewSuggested);
    if (record.servedRequests !== record.deleteRequests && !record.deletion?.withCluster) {
      const requests = record.deleteRequests;
      await this.remove(members.filter(isLeaving));
      record.servedRequests = requests;
      return;
    }
    if (next.gate.needsWindow) return this.windows.read();
    const urgent = addsFirst(next) ? this.namesFor(next).slice(0, BATCH) : [];
    if (urgent.length > 0) return this.add(urgent, next.placements);
    if (next.remove.length > 0) return this.remove(next.remove.slice(0, BATCH), next.gate);
    const reboots = this.reboots.ordersFor(next);
    if (reboots.length > 0) return this.reboots.send(reboots);
    if (next.needsCheck && now >= this.nodes.dueAt) return this.nodes.run();
    if (
      this.state.version !== 1 &&
      !record.hashed &&
      this.state.labels !== JSON.stringify(record.metadata.labels)
    ) {
      return relabel(this.state);
    }
    const names = this.namesFor(next).slice(0, BATCH);
    if (names.length > 0) return this.add(names, next.placements);

    const upgradeAt = this.upgrades.dueAt(next);
    if (now >= upgradeAt) return this.upgrades.begin(next);

    const askAt = this.nextLeavingCheck();
    if (now >= askAt) return this.checkLeaving();
    if (now >= this.waits.dueAt) return this.waits.run();

    const retries = [...this.refused.values()].map(({ retryAt }) => retryAt).filter((time) => time > now);
    const checkAt = next.needsCheck ? this.nodes.dueAt : Infinity;
    const wakeAt = Math.min(
      next.wakeAt,
      askAt,
      checkAt,
      upgradeAt,
      this.waits.dueAt,
      ...retries,
      ...this.reboots.retryTimes,
    );
    const shouldWake = (): boolean => this.changed || workflowInfo().continueAsNewSuggested;
    if (wakeAt === Infinity) await condition(shouldWake);
    else await condition(shouldWake, wakeAt - now, { summary: record.status.message.slice(0, 100) });
  }

  private decide(): Plan {
    const { state } = this;
    state.version = currentVersion();
    const next = this.planner.decide(Date.now(), this.nodes.isFresh);
    if (!next.needsCheck) this.nodes.problem = undefined;
    this.waits.choose();
    for (const name of this.refused.keys()) {
      if (next.add === 0 || (name && !next.vacant.includes(name))) this.refused.delete(name);
    }
    state.record.status = statusOf(state, next, Date.now(), {
      problem: this.pause.isHeldUp
        ? PAUSED
        : (this.nodes.problem ?? [...this.refused.values()][0]?.message ?? this.reboots.problem),
      cause: this.waits.cause,
    });
    return next;
  }

  private publish(): void {
    const { record } = this.state;
    const { status } = record;
    // A machine that has changed the replicas has changed the record too, and so has a provider's watcher.
    const adjusted = `${JSON.stringify(record.adjusted) ?? ''}${JSON.stringify(record.unreachable) ?? ''}`;
    const hasAdjusted = this.published.adjusted !== adjusted;
    if (this.published.status === JSON.stringify(status) && !hasAdjusted) return;
    this.published = { status: JSON.stringify(status), adjusted };
    upsertMemo(hasAdjusted ? { record, status } : { status });
    showDetails([`${status.ready} of ${status.desired} ready`, status.message]);
  }

  private namesFor({ add, vacant }: Plan): string[] {
    const { spec, metadata } = this.state.record;
    const waiting = (name: string): boolean => (this.refused.get(name)?.retryAt ?? 0) > Date.now();
    if (waiting('')) return [];
    if (spec.naming === 'ordinal') return vacant.filter((name) => !waiting(name)).slice(0, add);
    return Array.from({ length: Math.min(add, BATCH) }, () => `${metadata.name}-${randomSuffix(this.salt)}`);
  }

  /**
   * After a restore from a backup, a workflow gets the same random numbers again. Mixing in the time keeps names and
   * UIDs unique.
   */
  private get salt(): number {
    return this.state.version === 1 ? 0 : Date.now();
  }

  private async add(names: string[], placements: Placement[]): Promise<void> {
    const { metadata, spec } = this.state.record;
    const target = targetOf(this.state);
    const { template, version } = target;
    // The machines are counted before the request is sent, because its reply may be lost.
    const machines = names.map((name) => ({ name, uid: saltedUid(this.salt) }));
    const created = noteCreations(this.state, machines, placements, Date.now());
    const refusals = await activity(`Create ${names.join(', ')}`).createMembers(
      metadata,
      template,
      created,
      version,
      { zones: target.zones, fallbacks: target.fallbacks },
    );
    for (const { uid, name, message, paused } of refusals) {
      onMemberUpdate(
        this.state,
        { ...created.find((member) => member.uid === uid)!, state: 'deleted' },
        Date.now(),
      );
      if (paused) this.pause.onRefused();
      else if (!name || spec.naming === 'ordinal') {
        this.refused.set(name ?? '', { message, retryAt: Date.now() + RETRY_MS });
      }
    }
  }

  private async remove(toDelete: Member[], gate?: Plan['gate']): Promise<void> {
    for (let start = 0; start < toDelete.length; start += BATCH) {
      const batch = toDelete.slice(start, start + BATCH);
      const named = batch.map((member) => ({
        name: member.name,
        uid: member.uid,
        ...removalOf(this.state, member),
        inWindow: (gate?.isOpen && gate.bound.has(member)) || undefined,
      }));
      // Only a machine's first delete request can keep it.
      const deletion = { ...this.state.record.deletion, ...(batch.every(isLeaving) && { keep: undefined }) };
      for (const member of batch) {
        this.unconfirmed.set(member.uid, { ...member });
        noteRemoval(this.state, member, Date.now());
      }
      const summary = `Delete ${batch.map(({ name }) => name).join(', ')}`;
      const answers = (await activity(summary).deleteMembers(named, deletion, this.windows.scope)).map(
        asDeleteAnswer,
      );
      this.forget(
        batch,
        answers.flatMap(({ uid, outcome }) => (outcome === 'deleted' ? uid : [])),
      );
      for (const { uid, outcome } of answers) {
        if (outcome === 'paused') this.pause.onRefused();
        if (outcome === 'closed') this.windows.expire();
        if (outcome !== 'deleted') this.takeBack(uid);
      }
      this.unconfirmed.clear();
    }
  }

  /** A machine refuses a delete if it has just been protected. Its own report of that is on its way. */
  private takeBack(uid: string): void {
    const { members } = this.state;
    const index = members.findIndex((member) => member.uid === uid);
    if (index >= 0) members[index] = this.unconfirmed.get(uid)!;
  }

  private get leaving(): Member[] {
    return this.state.members.filter(({ state }) => state === 'leaving');
  }

  private nextLeavingCheck(): number {
    const { first } = LEAVING_CHECK;
    if (this.leaving.length === 0) this.leavingCheck = undefined;
    else {
      deprecatePatch('pool-asks-after-leavers');
      this.leavingCheck ??= { at: Date.now() + first, pauseMs: first };
    }
    return this.leavingCheck?.at ?? Infinity;
  }

  private async checkLeaving(): Promise<void> {
    const { leaving } = this;
    const pauseMs = Math.min(LEAVING_CHECK.longest, this.leavingCheck!.pauseMs * 2);
    this.forget(leaving, await activity('Check which machines are already Deleted').findDeleted(leaving));
    this.leavingCheck = { at: Date.now() + pauseMs, pauseMs };
  }

  private forget(members: Member[], uids: string[]): void {
    for (const member of members.filter(({ uid }) => uids.includes(uid))) {
      onMemberUpdate(this.state, { ...member, state: 'deleted' }, Date.now());
    }
  }
}
