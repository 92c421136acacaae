import { milliseconds } from '../duration';
import { shortHash } from '../hash';
import { isBeingAdopted } from '../machine/record';
import type { Failure, Maintenance, NodeHealth, Notice } from '../machine/schema';
import { type Settings, settingsOf } from '../machine/settings';
import { canonicalJson } from '../manifests/difference';
import { inheritedAnnotations } from '../manifests/objects';
import type { MachineRecord } from '../stored/machine';
import type { PoolRecord } from '../stored/owners';
import { shortened } from '../text';
import { currentPlacements, hasPlacements, type Placed, type Placement, ZONE_LABEL } from './placements';
import type { PoolSpec } from './schema';

export const POOL_LABEL = 'tenure/pool';

/** What a pool knows about one of its machines. The pool's state holds all of these, so they are kept small. */
export interface Member extends Placed {
  name: string;
  uid: string;
  revision: string;
  createdAt: number;
  /** `leaving` means that it is being deleted, and `stuck` that its teardown has failed. */
  state: 'starting' | 'running' | 'failed' | 'leaving' | 'stuck' | 'deleted';
  /**
   * How it failed. `create` is during its create. `gone` is later, with its instance confirmed gone. `unknown` is
   * later, and it may still be serving.
   */
  fault?: 'create' | 'gone' | 'unknown';
  /** Set only while something is wrong with its Node. */
  node?: Omit<NodeHealth, 'message'>;
  /** Its create has found no room, and has left no instance. */
  noCapacity?: boolean;
  /** Its create has failed, and has left nothing that its protection could be for. */
  rolledBack?: boolean;
  notice?: Notice['kind'];
  protected?: boolean;
  inMaintenance?: boolean;
  /** Set while its pool is rebooting it, for the cause of that. `failed` has not come back from a rolling reboot. */
  rebooting?: 'heal' | 'roll' | 'failed';
  rebootedAt?: number;
  certifiedAt?: number;
  healedAt?: number;
  /** For a machine that is in no cluster: since when its instance is stopped. */
  stoppedAt?: number;
  /** The pool sets it while the machine is older than `maxAge`. */
  aged?: boolean;
  /** Set while it is upgraded in place, and after that has failed, with the cause. */
  upgrade?: { digest: string; failed?: string };
  /** With `minReady`: when the pool saw it become ready. */
  readySince?: number;
  /** The rest is set only in the machine's signal to the pool. The pool does not store it. */
  failure?: Failure;
  /** What it adds to the pool's replicas: one for its adoption, and minus one for a delete with `shrink`. */
  adjusts?: number;
  /** For an adopted machine: a digest of the settings that it has from the pool. */
  settings?: string;
}

/** Consecutive failures of new machines of one revision. */
export interface FailureStreak {
  revision: string;
  failures: number;
  failedAt: number;
  until: number;
  failure: Failure;
}

export interface PoolState {
  record: PoolRecord;
  members: Member[];
  /** With ordinal naming: the names that the pool keeps filled. */
  slots: string[];
  backoff?: FailureStreak;
  /** A pool with zones or fallbacks has a streak for each placement instead. */
  streaks?: Record<string, FailureStreak>;
  /**
   * Set to an older version while the pool replays a history from that version. By default, it follows the newest
   * rules.
   */
  version?: number;
  /** The labels that its machines have been given, as JSON. */
  labels?: string;
  /** A digest of the settings that its machines have been given. */
  settings?: string;
  /** The recent times at which it deleted machines whose instances were gone. */
  goneAt?: number[];
  evidence?: Evidence;
  /** During a rollout: how many machines each zone had when it began. */
  zoneSizes?: Record<string, number>;
  /** It is known only while a disruption is due. */
  window?: KnownWindow;
  /** Its replicas before a scale-down that is under way, and how many machines it had beyond them. */
  size?: { replicas: number; surge: number };
  /** When a machine that was older than `maxAge` was last Deleted. */
  agedOutAt?: string;
}

/** The present or next time in which the pool's windows and its cluster's are open together. */
export interface KnownWindow {
  opensAt: number;
  /** It is missing if there are no windows. */
  closesAt?: number;
  /** The windows may have changed since. */
  isStale?: boolean;
  /** Why none was found. The times are then those of the next look. */
  problem?: string;
}

/** What the pool has itself seen of its unhealthy Nodes. Both maps are by machine UID. */
export interface Evidence {
  checkedAt: number;
  sightings: Record<string, Sighting[]>;
  /** Names the wider outage that a machine is part of. */
  outages: Record<string, string>;
}

/** One problem of a Node, which the pool has seen without a break. */
export interface Sighting {
  /** It differs after any break, also after one between two checks. */
  episode: string;
  nodeUid?: string;
  /** When the pool first saw it, by Tenure's clock. */
  from: number;
  seenMs: number;
}

export const follows = ({ version }: Pick<PoolState, 'version'>, rules: number): boolean =>
  (version ?? rules) >= rules;

/** The labels by which a machine shows its pool and its zone. */
export function ownerLabels({ name, zone }: { name: string; zone?: string }): Record<string, string> {
  return { [POOL_LABEL]: name, ...(zone && { [ZONE_LABEL]: zone }) };
}

/** The settings that a pool gives to its machines of one placement. */
export function poolSettingsOf(
  { metadata, spec: { template } }: Pick<PoolRecord, 'metadata' | 'spec'>,
  { zone, spec }: Placement = { spec: template },
): Settings {
  const labels = { ...metadata.labels, ...ownerLabels({ name: metadata.name, zone }) };
  return settingsOf({ metadata: { labels, annotations: inheritedAnnotations(metadata.annotations) }, spec });
}

export const digestOfSettings = (settings: Settings | Settings[]): string =>
  shortHash(canonicalJson(settings));

/** A digest of the settings of all the pool's placements. */
export function poolSettingsDigest(record: PoolRecord): string {
  return digestOfSettings(
    hasPlacements(record.spec)
      ? currentPlacements(record.spec).map((placement) => poolSettingsOf(record, placement))
      : poolSettingsOf(record),
  );
}

/** A machine that is being adopted is not a member yet, so that no failure of its adoption affects the pool. */
export const isMemberOf = (record: MachineRecord, poolUid: string): boolean =>
  record.owner?.uid === poolUid && !isBeingAdopted(record);

export function memberOf(record: MachineRecord): Member {
  const { metadata, spec, status, footprint, owner, deletion } = record;
  const { phase, failure } = status;
  const states = {
    Pending: 'starting',
    Provisioning: 'starting',
    Running: 'running',
    Deleting: 'leaving',
    Deleted: 'deleted',
  } as const;
  const state = phase === 'Failed' ? (deletion ? 'stuck' : 'failed') : states[phase];
  const afterServing =
    failure?.reason === 'InstanceGone' ? 'gone' : failure?.reason === 'Interrupted' ? 'unknown' : undefined;
  return {
    name: metadata.name,
    uid: metadata.uid,
    revision: owner?.revision ?? '',
    zone: owner?.zone,
    placement: owner?.placement,
    createdAt: Date.parse(metadata.creationTimestamp),
    state,
    fault: state === 'failed' ? (footprint.served && afterServing) || 'create' : undefined,
    node: state === 'running' ? nodeProblemsOf(status.node, footprint.neverReady) : undefined,
    failure:
      state === 'failed'
        ? failure && { reason: failure.reason, message: failure.message, cause: failure.cause }
        : undefined,
    noCapacity: (state === 'failed' && failure?.cause === 'NoCapacity' && footprint.clean) || undefined,
    rolledBack: (state === 'failed' && failure?.reason !== 'Interrupted' && footprint.clean) || undefined,
    notice: status.notice?.kind,
    protected: spec.protected || undefined,
    inMaintenance: status.maintenance && true,
    rebooting:
      status.maintenance?.cause && (status.maintenance.problem ? 'failed' : status.maintenance.cause),
    rebootedAt: record.rebootedAt,
    certifiedAt: footprint.certifiedAt,
    healedAt: record.healedAt,
    stoppedAt: state === 'running' ? record.stoppedAt : undefined,
    upgrade: status.maintenance?.upgrade && {
      digest: status.maintenance.upgrade.digest,
      failed: status.maintenance.state === 'Drained' ? causeOf(status.maintenance) : undefined,
    },
    adjusts:
      spec.adopt || deletion?.shrink
        ? Number(Boolean(spec.adopt)) - Number(Boolean(deletion?.shrink))
        : undefined,
    settings: spec.adopt && digestOfSettings(record.inherited ?? settingsOf(record)),
  };
}

function causeOf({ problem = 'Its upgrade has failed.', log }: Maintenance): string {
  return (
    shortened(problem, 300) +
    (log ? ` Its last line is "${shortened(log.trimEnd().split('\n').at(-1)!, 200)}".` : '')
  );
}

/** A Node that still waits for the cluster's first network plug-in is not ready, but replacing it would not help. */
export function nodeProblemsOf(node: NodeHealth | undefined, neverReady = false): Member['node'] {
  return node && (!node.healthy || node.problems.length > 0)
    ? {
        healthy: node.healthy,
        gone: node.gone,
        cordoned: node.cordoned,
        problems: neverReady ? [] : node.problems,
      }
    : undefined;
}

export const awaitsNetwork = ({ node }: Member): boolean =>
  node?.healthy === false && !node.gone && node.problems.length === 0;

export const isLeaving = ({ state }: Member): boolean => state === 'leaving' || state === 'stuck';
export const isReady = ({ state, node, inMaintenance }: Member): boolean =>
  state === 'running' && node?.healthy !== false && !inMaintenance;

/** An operator who cordons a Node with kubectl and then switches it off is doing maintenance too. */
export const isHealingSuspended = ({ inMaintenance, node }: Member): boolean =>
  Boolean(inMaintenance || node?.cordoned);

/** The pool may delete a protected machine only if its create has failed and has left nothing. */
export const isProtected = (member: Member): boolean =>
  Boolean(member.protected) && !member.rolledBack && !member.noCapacity;

/** Whether no kubelet answers for the Node, so that it may be serving and cannot be drained. */
export const isOutOfReach = (node: Member['node']): boolean =>
  Boolean(node?.gone || node?.problems.some(({ type, status }) => type === 'Ready' && status === 'Unknown'));

/** How long each condition may be bad, by its name in lower case. */
export function timeoutsOf({ unhealthyAfter }: Pick<PoolSpec, 'unhealthyAfter'>): Map<string, number> {
  return new Map(
    Object.entries({ Ready: '5m', ...unhealthyAfter }).map(([type, timeout]) => [
      type.toLowerCase(),
      milliseconds(timeout),
    ]),
  );
}

/**
 * Returns the time at which a machine that may still be serving has been unhealthy for too long, by its Node's own
 * word. Only the rules before version 5 believe that time. Returns nothing for a healthy machine, and for one in
 * maintenance.
 */
export function overdueAt(member: Member, spec: PoolSpec): number | undefined {
  const { fault, node } = member;
  if (isHealingSuspended(member)) return undefined;
  if (fault === 'unknown' || node?.gone) return 0;
  if (!node) return undefined;
  const timeouts = timeoutsOf(spec);
  const deadlines = node.problems.flatMap(({ type, since }) => {
    const timeoutMs = timeouts.get(type.toLowerCase());
    return timeoutMs === undefined ? [] : [Date.parse(since) + timeoutMs];
  });
  return deadlines.length > 0 ? Math.min(...deadlines) : undefined;
}

export function without(members: Member[], others: Member[]): Member[] {
  const excluded = new Set(others);
  return members.filter((member) => !excluded.has(member));
}
