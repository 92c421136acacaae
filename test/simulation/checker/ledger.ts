// What several rules have to remember about each machine, also after it has ended or a restore has forgotten it.
import { isServer } from '../../../model/machine/roles';
import type { MachineRecord } from '../../../model/stored/machine';
import { kernel, MINUTE } from '../kernel';
import { Emitter } from '../kernel/emitter';
import { decode } from '../temporal/payloads';
import type { World } from '../world';
import type { Host } from '../world/host';
import type { Cluster } from '../world/kubernetes/cluster';
import { has, mayLand, type Request, Requests } from './requests';

/**
 * What Tenure has seen can be this old when its call lands, because each call in between may be slow, late or repeated.
 * No program could avoid that race.
 */
export const RACE_MS = MINUTE;

/** The times are in played time. */
export interface Entry {
  /** The latest record. That of a Deleted machine names its leftovers. */
  record: MachineRecord;
  /** A restore forgets a machine that the backup lacks, which makes an orphan of its instance. */
  state: 'live' | 'deleted' | 'forgotten';
  seenAt: number;
  deletingSince?: number;
  hasRun?: boolean;
  /** The host that has booted for it, or that it has adopted. */
  host?: Host;
  /** This one is by the calendar. */
  deletedAt?: number;
}

export const isAdoptingOrphan = (entry: Entry | undefined) =>
  Boolean(entry?.record.footprint.wasOrphan && !entry.record.footprint.adopted);

export interface LedgerEvents {
  /** A machine is there for the first time, and not through a restore. */
  appeared: [entry: Entry];
  /** Its delete has begun. `before` is missing if it was deleted as it was made. */
  deleting: [entry: Entry, before?: MachineRecord];
  deleted: [entry: Entry];
}

export class Ledger extends Emitter<LedgerEvents> {
  readonly requests;
  /** By UID. */
  readonly entries = new Map<string, Entry>();
  restoredAt = -Infinity;
  private readonly results = new Map<string, MachineRecord>();
  /** The UID and the time of creation of each machine so far. A backup can bring back only one of these. */
  private readonly lives = new Set<string>();
  /** When somebody else has last changed a host's tags. */
  private readonly retaggedAt = new WeakMap<Host, number>();
  /** By the name of a cluster: when hosts have started from its snapshots. */
  private readonly restoredStarts = new Map<string, number[]>();

  constructor(readonly world: World) {
    super();
    this.requests = new Requests(world);
    const { temporal } = world.tenure;
    world.on('machineChanged', (record, before) => this.update(record, before));
    temporal.on('closed', ({ start, status, outcome }) => {
      const deleted =
        start.type === 'deleteMachine' && status === 'Completed' && decode(outcome!.result).deleted;
      if (deleted) this.results.set(deleted.metadata.uid, deleted);
    });
    world.on('machineDeleted', (last) => {
      const { uid } = last.metadata;
      const entry = this.entries.get(uid)!;
      Object.assign(entry, {
        state: 'deleted',
        deletedAt: kernel.now,
        record: this.results.get(uid) ?? last,
      });
      this.emit('deleted', entry);
    });
    world.on('userDataStarted', (host) => {
      const entry = this.of(host);
      if (entry) entry.host = host;
    });
    world.on('hostRetagged', (host, by) => by !== 'tenure' && this.retaggedAt.set(host, kernel.played));
    world.on('clusterRestoring', ({ cluster: { name } }) =>
      this.restoredStarts.set(name, [...(this.restoredStarts.get(name) ?? []), kernel.played]),
    );
    temporal.on('restored', () => {
      this.restoredAt = kernel.played;
      for (const [uid, entry] of this.entries) {
        if (world.records.machines.has(uid)) continue;
        if (entry.state === 'live' || temporal.find(`delete/${uid}`)?.status !== 'Completed') {
          entry.state = 'forgotten';
        }
      }
    });
  }

  isOurs({ tags }: Host) {
    return tags !== undefined && tags.installation === this.world.installation;
  }

  belongsTo(host: Host, uid: string) {
    return host.tags?.uid === uid && !host.isDestroyed && this.isOurs(host);
  }

  /** The machine whose UID is in the host's tags. An orphan whose adoption has failed, or is deleted, still has none. */
  of(host: Host) {
    const entry = this.isOurs(host) ? this.entries.get(host.tags!.uid) : undefined;
    const hasEnded = entry?.record.deletion || entry?.record.status.phase === 'Failed';
    return hasEnded && isAdoptingOrphan(entry) ? undefined : entry;
  }

  hostsOf(uid: string) {
    return [...this.world.hosts].filter((host) => this.belongsTo(host, uid));
  }

  isTamperedWith(host: Host) {
    return this.retaggedAt.has(host);
  }

  wasJustRetagged(host: Host) {
    return this.isTamperedWith(host) && this.isInRace(this.retaggedAt.get(host)!);
  }

  /** Whether this moment may have come after Tenure's last look. A frozen process goes on with what it saw before. */
  isInRace(playedAt: number) {
    if (playedAt === -Infinity) return false;
    return (
      kernel.played - playedAt < RACE_MS ||
      this.world.tenure.services.some(({ process }) => kernel.now - process.frozenUntil < RACE_MS)
    );
  }

  /** The requests to delete the machine, its pool or its cluster. */
  deletesOf(entry: Entry): Request[] {
    const {
      record: { metadata, owner, spec },
      seenAt,
    } = entry;
    const { requests } = this;
    const { name, uid } = metadata;
    const own = [...requests.find('DELETE machines', name, uid), ...requests.find('cancel machine', name)];
    return [
      // One that was answered before the machine was there was for an earlier holder of the name.
      ...own.filter(({ answeredAt = Infinity }) => answeredAt >= seenAt),
      ...requests.find('cancel create', uid),
      ...requests.find('DELETE pools', owner?.name, owner?.uid),
      ...requests.find('cancel pool', owner?.name),
      ...requests.find('DELETE clusters', spec.cluster),
      ...requests.find('cancel cluster', spec.cluster),
      ...this.restoresOf(entry),
    ];
  }

  /** A restore stands for a delete with force of each control-plane machine, until it has started its own first one. */
  restoresOf({ record: { spec }, seenAt }: Entry): Request[] {
    const starts = this.restoredStarts.get(spec.cluster!) ?? [];
    return (isServer(spec.roles) ? this.requests.find('POST clusters restore', spec.cluster) : [])
      .filter((request) => mayLand(request) || !starts.some((at) => at > request.answeredAt! && at < seenAt))
      .map((request) => ({ ...request, query: { force: 'true', abandon: String(request.body?.assumeOff) } }));
  }

  /** Whether the host has started from a snapshot, and its machine has not got as far as Running. */
  isStillRestoring(host: Host) {
    return Boolean(this.world.controlPlanes.servers.get(host)?.hasRestored) && !this.of(host)?.hasRun;
  }

  /** People can adopt a node as a plain VM, or force the delete of an orphan whose cluster Tenure cannot find. */
  isKnownToBeIn(cluster: Cluster, host: Host) {
    const [{ name }, entry] = [cluster, this.of(host)];
    if (entry && entry.state !== 'forgotten') return entry.record.spec.cluster === name;
    const asked = this.orphanDeletesOf(host);
    if (asked.length > 0 && !asked.some((each) => has(each, 'force'))) return true;
    const record = this.world.records.clusters.get(name);
    if (!record || kernel.now - Date.parse(record.metadata.creationTimestamp) <= RACE_MS) return false;
    // A Cluster without a Running machine stands for whichever cluster its kubeconfig leads to.
    if (kernel.now > cluster.ledAwayUntil + RACE_MS) return true;
    return [...this.world.records.machines.values()].some(
      ({ spec, status }) => spec.cluster === name && status.phase === 'Running',
    );
  }

  orphanDeletesOf({ provider, id, tags }: Host) {
    return this.requests.find('DELETE orphans', `${provider}/${id}`, tags?.uid);
  }

  private update(record: MachineRecord, before?: MachineRecord) {
    const { uid } = record.metadata;
    let entry = this.entries.get(uid);
    // An orphan is adopted under the UID in its tags, by a machine that is new in every other way.
    const isNew = entry?.record.metadata.creationTimestamp !== record.metadata.creationTimestamp;
    if (!entry || isNew) this.entries.set(uid, (entry = { record, state: 'live', seenAt: kernel.played }));
    Object.assign(entry, { record, state: 'live' });
    const life = `${uid} ${record.metadata.creationTimestamp}`;
    const isRestored = !before && this.lives.has(life);
    this.lives.add(life);
    if (isRestored) entry.hasRun &&= record.footprint.served || record.footprint.adopted;
    if (record.status.phase === 'Running') {
      entry.hasRun = true;
      entry.host ??= this.hostsOf(uid).find(({ id }) => id === record.status.instanceId);
    }
    if (!before && !isRestored) this.emit('appeared', entry);
    if (!record.deletion || before?.deletion) return;
    entry.deletingSince ??= kernel.played;
    if (!isRestored) this.emit('deleting', entry, before);
  }
}
