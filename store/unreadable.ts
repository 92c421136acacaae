// One memo that cannot be read must neither keep the other machines from being shown, nor make its own look gone.
import { type MachineFilter, mayMatch } from '../model/machine/filter';
import type { UnreadableMachine } from '../model/machine/unreadable';
import { TenureError } from '../model/problem';
import type { MachineRecord } from '../model/stored/machine';
import { machine } from './stored/definitions';
import type { ListedRun } from './visibility';

/** Only its keywords say anything more about the machine. */
export interface UnreadableRun extends UnreadableMachine {
  keywords: string[];
}

export function readMachines(run: ListedRun): MachineRecord[] | UnreadableRun {
  try {
    return machine.read(run);
  } catch (error) {
    if (!(error instanceof TenureError)) throw error;
    return { name: run.name() ?? run.workflowId, message: error.message, keywords: run.keywords() };
  }
}

/** For a `catch` after a read of one machine. It gives nothing for a record that cannot be read, and throws any other error. */
export function ignoreUnreadable(error: unknown): undefined {
  if (error instanceof TenureError && error.status === 503) return undefined;
  throw error;
}

/** Those that may pass the filter. */
export function unreadableIn(runs: Iterable<UnreadableRun>, filter: MachineFilter): UnreadableMachine[] {
  return [...runs]
    .filter(({ keywords }) => mayMatch(filter, keywords))
    .map(({ name, message }) => ({ name, message }));
}
