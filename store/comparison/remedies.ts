// What each difference between restored records and a platform says. Every remedy works while Tenure is paused.
import type { Difference } from '../../model/installation/schema';
import { maintenanceActionOf } from '../../model/machine/changes';
import type { UnreadableMachine } from '../../model/machine/unreadable';
import type { MachineRecord } from '../../model/stored/machine';
import { withFullStop } from '../../model/text';
import type { DiscoveredInstance, Instance } from '../../providers/interface';

function aboutMachine({ metadata }: MachineRecord, message: string): Difference {
  return { kind: 'machine', name: metadata.name, message };
}

const commandFor = ({ metadata }: MachineRecord, verb: string): string =>
  `tenure ${verb} machine ${metadata.name} --uid ${metadata.uid}`;

const deleteCommand = (machine: MachineRecord): string => commandFor(machine, 'delete');

const shrinkAdvice = ({ owner }: MachineRecord): string =>
  owner ? ` Add --shrink unless the pool ${owner.name} is to make another.` : '';

const protectionAdvice = ({ spec, deletion }: MachineRecord): string =>
  spec.protected && !deletion ? ' It is protected, so first apply it without spec.protected.' : '';

export const unreadable = (provider: string, cause: string): Difference => ({
  kind: 'provider',
  name: provider,
  message: `It cannot be read: ${withFullStop(cause)} Bring it back, or correct its configuration. tenure doctor checks it.`,
});

/** It has the kind of a provider that cannot be read, because the comparison keeps trying both. */
export const unreadableHost = (provider: string, { id, detail }: DiscoveredInstance): Difference => ({
  kind: 'provider',
  name: `${provider}/${id}`,
  message: `The host ${id} cannot be read: it is ${withFullStop(detail)} Bring it back. If you know that it still belongs to its machine, you can resume without it.`,
});

export const unreadableCluster = (cluster: string, cause: string): Difference => ({
  kind: 'provider',
  name: `cluster/${cluster}`,
  message: `Its rolling reboot may have left Nodes cordoned, and they cannot be read: ${withFullStop(cause)} Bring it back. If you uncordon them yourself later, you can resume without it.`,
});

export const instanceGone = (machine: MachineRecord): Difference =>
  aboutMachine(
    machine,
    `Its instance ${machine.footprint.instance!.id} is gone. Remove the record: ${deleteCommand(machine)}.${shrinkAdvice(machine)}${protectionAdvice(machine)}`,
  );

export function instanceReleased(machine: MachineRecord): Difference {
  const remedy = machine.deletion
    ? `${deleteCommand(machine)} --abandon.`
    : `${deleteCommand(machine)} --keep.${shrinkAdvice(machine)}${protectionAdvice(machine)}`;
  return aboutMachine(
    machine,
    `Its instance ${machine.footprint.instance!.id} exists without its tags, as after a delete with --keep. Remove the record, and leave the instance: ${remedy}`,
  );
}

export const openCreate = (machine: MachineRecord): Difference =>
  aboutMachine(
    machine,
    `Its create was under way, and it has no instance, so it may have been deleted since. A resume creates it. If you do not want it: ${deleteCommand(machine)}.${shrinkAdvice(machine)}${protectionAdvice(machine)}`,
  );

export const openDelete = (machine: MachineRecord): Difference =>
  aboutMachine(
    machine,
    `Its delete was under way, and goes on after a resume. To finish it now, and free its name: ${deleteCommand(machine)}.`,
  );

export const unrecordedCordon = (machine: MachineRecord): Difference =>
  aboutMachine(
    machine,
    `Its Node is cordoned for a drain or a reboot that the records do not have. To let it serve again: ${commandFor(machine, 'uncordon')}. To keep pods off it: ${commandFor(machine, 'drain')}.`,
  );

export function openMaintenance(machine: MachineRecord): Difference {
  const action = maintenanceActionOf(machine.status.maintenance!);
  const command = (verb: string): string => commandFor(machine, verb);
  const otherwise =
    action === 'uncordon'
      ? `To keep pods off its Node: ${command('drain')}`
      : `To call it off: ${command('uncordon')}`;
  return aboutMachine(
    machine,
    `Its ${action} was under way, and may have ended since. A resume carries it out, and so does ${command(action)}. ${otherwise}.`,
  );
}

export const outdatedPool = (name: string): Difference => ({
  kind: 'pool',
  name,
  message: `Its machines have changed, so its manifest may have changed too. Apply the newest one before you adopt into it. If it has been deleted since: tenure delete pool ${name}, with --keep if its instances were kept.`,
});

export function unknownInstance(provider: string, instance: Instance, isBeingDeleted: boolean): Difference {
  const name = `${provider}/${instance.id}`;
  const adoption = `To take it back, run tenure adopt for a node, or apply a Machine with spec.adopt.instanceId "${instance.id}".`;
  const deletion = `tenure delete orphan ${name}`;
  return {
    kind: 'orphan',
    name,
    message: isBeingDeleted
      ? `Its delete was under way, and it may have been adopted since. A resume destroys it, and so does ${deletion}. ${adoption}`
      : `It was made for ${instance.name || 'a machine'} (${instance.uid}), which the records do not have. ${adoption} To destroy it: ${deletion}. If it runs, that waits until a Cluster has its Node, so apply any that is newer than the backup, or add --force if it is no node.`,
  };
}

export const markedHost = (provider: string, { id, owner }: DiscoveredInstance): Difference => ({
  kind: 'host',
  name: `${provider}/${id}`,
  message: `It has the mark of the machine ${owner!.uid}, which the records do not have, so no machine gets it. To take it back, remove /var/lib/tenure/uid on it and the labels and annotations under tenure/ from its Node, and run tenure adopt.`,
});

export function unreadableMachine({ name, message }: UnreadableMachine): Difference {
  return { kind: 'machine', name, message: `Its record cannot be compared with its platform. ${message}` };
}
