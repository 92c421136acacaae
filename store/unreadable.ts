// One memo that cannot be read must neither keep the other records from being shown, nor make its own look gone.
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

/** Returns what `read` returns, or the error that says why a memo cannot be read. */
export function tryRead<State>(read: () => State): State | TenureError {
  try {
    return read();
  } catch (error) {
    if (error instanceof TenureError) return error;
    throw error;
  }
}

export function readMachines(run: ListedRun): MachineRecord[] | UnreadableRun {
  const found = tryRead(() => machine.read(run));
  if (!(found instanceof TenureError)) return found;
  return { name: run.name() ?? run.workflowId, message: found.message, keywords: run.keywords() };
}

/** For a `catch` after a read of one record. It gives nothing if that cannot be read, and throws any other error. */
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
