// No disruption of Tenure's own begins outside the maintenance windows, and a pool reboots only as it was asked to.
import { milliseconds } from '../../../model/duration';
import { isServer } from '../../../model/machine/roles';
import { limitsOf } from '../../../model/pool/limits';
import { previousTime } from '../../../model/schedule';
import type { MachineRecord } from '../../../model/stored/machine';
import type { PoolRecord } from '../../../model/stored/owners';
import type { Windows } from '../../../model/windows';
import { DAY, kernel } from '../kernel';
import { labelOf } from '../world/records';
import { type Ledger, RACE_MS } from './ledger';
import { has } from './requests';

/** Whether one is open, or has only just closed. It looks back, where Tenure looks ahead. */
export const isOpen = (windows: Windows) =>
  !windows?.length ||
  windows.some((each) => kernel.now < previousTime(each, kernel.now) + milliseconds(each.duration) + RACE_MS);

export function checkWindows(ledger: Ledger) {
  const { world, requests } = ledger;
  const { machines, pools, clusters } = world.records;
  /** By a pool's UID, in played time: when it last ignored its windows. */
  const hurriedAt = new Map<string, number>();
  /** The pools that may have a surplus for another reason than a rollout. */
  const resized = new Set<string>();

  world.on('poolChanged', ({ metadata, spec, status, hurried }, before) => {
    if (hurried || before?.hurried) hurriedAt.set(metadata.uid, kernel.played);
    if (before?.spec.replicas !== spec.replicas || before.spec.maxSurge !== spec.maxSurge) {
      resized.add(metadata.uid);
    } else if (status.settled) resized.delete(metadata.uid);
  });

  const poolOf = ({ owner }: MachineRecord) =>
    [pools.get(owner?.name ?? '')].find((pool) => pool?.metadata.uid === owner?.uid && !pool?.deletion);

  /** A disruption that was begun by the windows of a moment ago may land after a change to them. */
  const wasJustEdited = (kind: string, name: string | undefined) =>
    requests.find(`PUT ${kind}`, name).some(({ answeredAt = kernel.played }) => ledger.isInRace(answeredAt));

  function judge(
    record: MachineRecord,
    { metadata: { name, uid }, spec, hurried }: PoolRecord,
    verb: string,
  ) {
    const { cluster } = spec.template;
    if (isOpen(spec.windows) && isOpen(clusters.get(cluster ?? '')?.spec.windows)) return;
    const isHurried =
      (hurried ?? ledger.isInRace(hurriedAt.get(uid) ?? -Infinity)) &&
      requests.find('POST pools resume', name).some((each) => has(each, 'now'));
    const isExpiring =
      isServer(record.spec.roles) && kernel.now - Date.parse(record.metadata.creationTimestamp) > 350 * DAY;
    if (isHurried || isExpiring || wasJustEdited('pools', name) || wasJustEdited('clusters', cluster)) return;
    if (ledger.isInRace(ledger.restoredAt)) return;
    const message = `The pool ${name} ${verb} ${labelOf(record)} while no window is open.`;
    world.violate('a disruption begins only in a window', message, name, record.metadata.name);
  }

  ledger.on('deleting', ({ record }, before) => {
    const pool = record.deletionCause === 'roll' && poolOf(record);
    if (!pool || before?.status.phase !== 'Running' || before.status.notice) return;
    const others = [...machines.values()].filter(
      ({ owner, deletion }) => owner?.uid === pool.metadata.uid && !deletion,
    );
    const surge = resized.has(pool.metadata.uid) ? 0 : limitsOf(pool.spec).surge;
    // A scale-down takes the outdated machines first, and does not wait.
    if (others.length < pool.spec.replicas + surge) judge(record, pool, 'replaces');
  });

  world.on('machineChanged', (record, before) => {
    const { maintenance } = record.status;
    const pool = before && maintenance?.cause === 'roll' && !before.status.maintenance && poolOf(record);
    if (!pool) return;
    const { name } = pool.metadata;
    if (requests.find('POST pools reboot', name).length > 0) return judge(record, pool, 'reboots');
    world.violate('nothing is rebooted unasked', `The pool ${name} reboots ${labelOf(record)}.`, name);
  });
}
