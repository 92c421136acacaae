import type { MachineRecord } from '../../../model/stored/machine';
import type { Host } from '../world/host';
import { labelOf } from '../world/records';
import { type Entry, isAdoptingOrphan, type Ledger } from './ledger';
import { has } from './requests';

/** Tenure makes, deletes and destroys only what somebody has asked it to. `pool-decisions.ts` judges a pool's own decisions. */
export function checkConsent(ledger: Ledger) {
  const { world, requests } = ledger;
  const violate = (record: MachineRecord, rule: string, what: string) =>
    world.violate(rule, `${labelOf(record)} ${what}.`, record.metadata.name, record.owner?.name);

  ledger.on('appeared', ({ record }) => {
    if (record.owner && !record.spec.adopt) return;
    // A request can be refused after it has made its machine, if the cluster's delete has overtaken it.
    if (requests.find('POST machines', record.metadata.name).length > 0 || record.deletion) return;
    violate(record, 'nothing is made unasked', 'is there, and nobody has asked for it');
  });

  ledger.on('deleting', (entry, before) => {
    const { record } = entry;
    if (before?.spec.protected && record.spec.protected && entry.hasRun) {
      violate(record, 'protected is protected', 'is deleted');
    }
    if (record.owner || ledger.deletesOf(entry).length > 0) return;
    // A request that was repeated after its machine's end gives a machine that deletes itself.
    if (world.records.deleted.has(record.metadata.uid)) return;
    violate(record, 'nothing is deleted unasked', 'is deleted, and nobody has asked for that');
  });

  world.on('machineChanged', (record, before) => {
    for (const option of ['force', 'abandon', 'shrink'] as const) {
      if (!before || !record.deletion?.[option] || before.deletion?.[option]) continue;
      if (ledger.deletesOf(ledger.entries.get(record.metadata.uid)!).some((each) => has(each, option))) {
        continue;
      }
      violate(record, 'nothing is deleted unasked', `is deleted with ${option}, which nobody has given`);
    }
  });

  world.on('hostCondemned', (host, by) => {
    const objection = by === 'tenure' && whyNotToDestroy(host);
    if (!objection) return;
    const names = [host.name, host.tags?.name, ledger.of(host)?.record.metadata.name];
    world.violate('no collateral damage', `Tenure destroys ${host}, ${objection}.`, ...names);
  });

  function whyNotToDestroy(host: Host) {
    if (ledger.wasJustRetagged(host)) return undefined;
    if (!ledger.isOurs(host)) return "which lacks this installation's tag";
    const entry = ledger.of(host);
    const asked = ledger.orphanDeletesOf(host);
    if (entry?.state === 'live') return whyItsMachineNeedsIt(host, entry, asked.at(0)?.askedAt);
    if (asked.length > 0) return undefined;
    // A quarantined host is cleaned as soon as it answers, and a call can outlast a restore.
    if (host.isBareMetal || (entry && ledger.isInRace(ledger.restoredAt))) return undefined;
    // A delete still counts when a move has left its machine behind, and has taken the sweep of its instance along.
    if (!entry?.record.deletion) return 'which is an orphan that nobody has deleted';
    return entry.record.deletion?.keep && entry.hasRun && host.boots > 0 ? 'which was kept' : undefined;
  }

  function whyItsMachineNeedsIt(host: Host, { record, seenAt, hasRun }: Entry, orphanDeletedAt = Infinity) {
    const { spec, status, footprint, deletion } = record;
    if (host.boots === 0 || ledger.isInRace(ledger.restoredAt)) return undefined;
    const ownId = footprint.instance?.id ?? spec.adopt?.instanceId;
    if (ownId !== undefined && ownId !== host.id && orphanDeletedAt < Infinity) return undefined;
    if (orphanDeletedAt <= seenAt && ledger.isInRace(seenAt)) return undefined;
    if (spec.adopt && !footprint.adopted) return `which ${labelOf(record)} is adopting`;
    // It is too late to keep an instance whose rollback has begun.
    if (!hasRun && spec.onFailure === 'rollback') return undefined;
    if (deletion) return deletion.keep ? 'which is to be kept' : undefined;
    return `whose machine ${labelOf(record)} is ${status.phase}, and is not being deleted`;
  }

  world.on('hostRetagged', (host, by, before) => {
    const entry = by === 'tenure' && before && !host.tags ? ledger.entries.get(before.uid) : undefined;
    // A call that lets go of an instance can outlast a restore. A person takes a host's tags off through Tenure.
    if (!isAdoptingOrphan(entry) || host.isBareMetal || ledger.isInRace(ledger.restoredAt)) return;
    violate(entry!.record, 'nothing is left', `takes the tags off the orphan ${host}, which it has not got`);
  });

  world.on('hostRetagged', (host, by, before) => {
    const entry = ledger.of(host);
    if (by !== 'tenure' || !entry || host.isBareMetal || before?.uid === host.tags!.uid) return;
    if (!entry.record.spec.adopt) violate(entry.record, 'no collateral damage', `takes ${host} unasked`);
  });
}
