import type { MachineRecord } from '../../model/stored/machine';
import type { SagaEnd } from '../messages/payloads';

/** A signal to a saga that is only starting would be lost. */
export type CreateSaga = 'none' | 'starting' | 'running';

/** What has happened since a delete was given its input. */
export interface Unsent {
  amended?: boolean;
  createEnd?: SagaEnd;
}

export type DeleteSaga = { is: 'due' | 'starting'; unsent: Unsent } | { is: 'running' };

/** Before version 10, a machine whose delete was terminated could be Failed while its create still rolled back. */
export type State =
  | { phase: 'Pending' | 'Running' | 'Deleted' }
  | { phase: 'Provisioning' | 'Failed'; create: CreateSaga }
  | { phase: 'Deleting'; create: CreateSaga; delete: DeleteSaga };

export const createIn = (state: State): CreateSaga => ('create' in state ? state.create : 'none');

export const unsentIn = (state: State): Unsent =>
  state.phase === 'Deleting' && state.delete.is !== 'running' ? state.delete.unsent : {};

/** The state in which a run begins. It sends no signal to a saga of an earlier run before it has found that running. */
export function stateOf({ status: { phase }, sagas }: MachineRecord): State {
  const create = sagas.includes('create') ? 'starting' : 'none';
  switch (phase) {
    case 'Pending':
    case 'Running':
    case 'Deleted':
      return { phase };
    case 'Provisioning':
    case 'Failed':
      return { phase, create };
    case 'Deleting':
      return { phase, create, delete: { is: sagas.includes('delete') ? 'starting' : 'due', unsent: {} } };
  }
}

/** Writes the state in its stored form, which is a phase and a list of sagas. The `Maintainer` lists its own. */
export function writeState(record: MachineRecord, state: State): void {
  const isListed = {
    create: createIn(state) !== 'none',
    delete: state.phase === 'Deleting' && state.delete.is !== 'due',
    maintenance: record.sagas.includes('maintenance'),
  };
  record.status.phase = state.phase;
  record.sagas = (['create', 'delete', 'maintenance'] as const).filter((saga) => isListed[saga]);
}
