import { addressStateIn } from '../../../workflows/messages/address-memo';
import { isOpen } from '../temporal/runs';
import type { World } from '../world';
import { fieldIn, labelOf } from '../world/records';
import type { Entry, Ledger } from './ledger';

/** The workflows that belong to the installation, and to nothing that can be deleted. */
const PERMANENT = [
  'installation',
  'keyring',
  'watch',
  'addressPools',
  'auditEvent',
  'pause',
  'host',
  'notifier',
];

export const leftoverWorkflows = ({ tenure }: World) =>
  [...tenure.temporal.runs.values()].filter((run) => isOpen(run) && !PERMANENT.includes(run.start.type));

export const names = ({ record }: Entry, what: RegExp) =>
  record.status.leftovers.some((each) => what.test(each));

/** A Deleted machine leaves nothing that it has not named, and an empty installation has nothing left at all. */
export function checkLeftovers(ledger: Ledger) {
  const { world } = ledger;
  const { temporal } = world.tenure;
  const violate = (what: string, entry?: Entry) =>
    world.violate(
      'nothing is left',
      `${what}${entry ? ` of ${labelOf(entry.record)}` : ''} is left.`,
      entry?.record.metadata.name,
    );
  const mayLeaveInstance = (entry: Entry) => names(entry, /instance|^Host /i);

  ledger.on('deleted', (entry) => {
    const { metadata, deletion } = entry.record;
    if (mayLeaveInstance(entry)) return;
    // An instance that arrives late and never boots is the watcher's to remove.
    for (const host of ledger.hostsOf(metadata.uid)) {
      if (host.boots > 0 && !ledger.isTamperedWith(host) && !deletion?.keep) violate(`The ${host}`, entry);
    }
  });

  world.on('emptied', () => {
    for (const { metadata } of world.records.machines.values()) {
      violate('The record', ledger.entries.get(metadata.uid));
    }
    for (const [uid, entry] of ledger.entries) {
      for (const platform of mayLeaveInstance(entry) ? [] : world.platforms.values()) {
        for (const { what } of platform.remainsOf(uid)) violate(`On ${platform.name}, ${what}`, entry);
      }
    }
    const addresses = fieldIn(temporal.find('address-pools')?.memo.state);
    for (const { uid, address } of addresses ? addressStateIn(addresses).leases : []) {
      const entry = ledger.entries.get(uid);
      if (entry?.state === 'deleted' && !names(entry, /address/)) {
        violate(`The lease of ${address}`, entry);
      }
    }
    for (const { start } of leftoverWorkflows(world)) violate(`The workflow ${start.workflowId}`);
  });
}
