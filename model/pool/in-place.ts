// Which host a pool with `inPlace` upgrades next. To the rest of its plan, such a host counts as up to date.
import { milliseconds } from '../duration';
import { shortHash } from '../hash';
import { LIMITS } from '../limits';
import { isServer } from '../machine/roles';
import type { Upgrade } from '../machine/schema';
import type { PoolRecord } from '../stored/owners';
import { someOf } from '../text';
import { limitsOf } from './limits';
import { isHealingSuspended, isLeaving, isReady, type Member, type PoolState } from './members';
import { currentRevision, editionOf, updatedIn } from './revisions';

/** Gives a pool a new version, or has it renew its machines' certificates. */
export function beginEdition(
  record: PoolRecord,
  change: { action: 'upgrade'; version: string; isTakeover?: boolean } | { action: 'renew' },
): void {
  const before = editionOf(record);
  if (change.action === 'renew') record.renewals = (record.renewals ?? 0) + 1;
  else if (!change.isTakeover) record.version = change.version;
  else record.version ??= record.takeoverVersion = change.version;
  const others = (record.pastEditions ?? []).filter((past) => past !== before);
  record.pastEditions = [...others, before].slice(-LIMITS.editions);
}

/** The members that wait for an upgrade in place, or are in one, from the oldest to the newest. */
export function toUpgrade({ record, members }: PoolState): Member[] {
  if (!record.spec.inPlace || record.deletion) return [];
  const target = currentRevision(record);
  const stays = updatedIn(target);
  return members
    .filter((member) => !isLeaving(member) && member.revision !== target.revision && stays(member))
    .sort((one, other) => one.createdAt - other.createdAt || one.uid.localeCompare(other.uid));
}

/** What the pool asks of each. The same upgrade is not tried again by itself after it has failed. */
export function upgradeOf(record: PoolRecord): Upgrade {
  const { revision, version = '' } = currentRevision(record);
  return { version, revision, digest: shortHash(`${revision} ${record.spec.inPlace?.install}`) };
}

export interface UpgradePlan {
  /** The member whose upgrade is to begin now. */
  next?: Member;
  /** The member whose upgrade has failed, and stops the rollout. */
  failed?: Member;
  /** What the rollout is doing or waiting for. */
  message?: string;
  /** When the plan changes just because time has passed. */
  wakeAt?: number;
}

/** `mayBegin` says whether a member's upgrade waits for no window. */
export function planUpgrade(
  pool: PoolState,
  now: number,
  mayBegin: (member: Member) => boolean,
): UpgradePlan {
  const { record, members } = pool;
  const staying = members.filter((member) => !isLeaving(member));
  const current = staying.find(({ upgrade }) => upgrade && !upgrade.failed);
  if (current) return { message: `Upgrading ${current.name} in place.` };

  const due = toUpgrade(pool).filter(({ state }) => state === 'running');
  const failed = staying.find(({ upgrade }) => upgrade?.failed);
  if (failed) {
    const isCorrected = due.includes(failed) && failed.upgrade!.digest !== upgradeOf(record).digest;
    if (isCorrected && !record.paused) return { next: failed };
    const { name } = failed;
    return {
      failed,
      message: `The rollout has stopped at ${name}, which stays drained. ${failed.upgrade!.failed} For more output, run tenure logs machine ${name}. To try again, correct inPlace.install, or run tenure upgrade machine ${name}.`,
    };
  }
  if (record.paused || !due.some(mayBegin)) return {};

  const next = due.filter(mayBegin).find(isReady);
  const absent = members.filter((member) => !isReady(member));
  // A control plane does without one machine at most, and so does a pool that could otherwise never move.
  const allowed = isServer(record.spec.template.roles) ? 1 : Math.max(1, limitsOf(record.spec).unavailable);
  const missing = Math.max(0, record.spec.replicas - (members.length - absent.length));
  const isChanging =
    allowed === 1 && absent.some((member) => isLeaving(member) || member.state === 'starting');
  if (!next || missing >= allowed || isChanging) {
    const suspended = absent.some(isHealingSuspended) ? ' End their maintenance with tenure uncordon.' : '';
    const names = someOf(absent.map(({ name }) => name)) || 'the missing machines';
    return { message: `The upgrade in place waits for ${names} to be ready or gone.${suspended}` };
  }

  const minReadyMs = milliseconds(record.spec.minReady ?? '0s');
  const unproven = staying.find(
    (member) => !due.includes(member) && (member.readySince ?? -Infinity) + minReadyMs > now,
  );
  if (!unproven) return { next };
  return {
    message: `Waiting for ${unproven.name} to stay healthy for ${record.spec.minReady}.`,
    wakeAt: unproven.readySince! + minReadyMs,
  };
}
