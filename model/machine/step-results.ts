// A step changes no record. It returns a result, and says what that result adds to the facts about its machine.
import type { CreatedResources, Deletion, MachineRecord } from '../stored/machine';
import { escalated } from './deletion';
import type { MachineStatus } from './schema';

/** What was asked for, and what the steps have returned so far. The log `status.steps` is only for people to read. */
export interface MachineFacts extends Readonly<
  Pick<MachineRecord, 'metadata' | 'spec' | 'owner' | 'deletion'>
> {
  readonly footprint: Readonly<CreatedResources>;
  readonly status: Readonly<Pick<MachineStatus, 'instanceState' | 'version' | 'maintenance'>>;
}

/** What one step's result adds to those facts. */
export interface Changes {
  footprint?: Partial<CreatedResources>;
  status?: Partial<
    Pick<MachineStatus, 'instanceId' | 'instanceState' | 'addresses' | 'node' | 'version' | 'warnings'>
  >;
  /** Describes something that stays behind. */
  leftover?: string | null;
  /** Set if the machine has to be deleted. */
  deletion?: Partial<Deletion>;
}

export function withChanges(record: MachineRecord, changes: Changes = {}): MachineRecord {
  const { footprint, status, leftover, deletion } = changes;
  const { leftovers } = record.status;
  return {
    ...record,
    footprint: { ...record.footprint, ...footprint },
    status: {
      ...record.status,
      ...status,
      leftovers: leftover && !leftovers.includes(leftover) ? [...leftovers, leftover] : leftovers,
    },
    deletion: deletion ? escalated(record.deletion, deletion) : record.deletion,
  };
}
