import { condition, setCurrentDetails, setHandler } from '@temporalio/workflow';
import { absorb, type MachineRecord } from '../model/record';
import { tell, withCancelAs } from './cancellation';
import { destroyInstance } from './instance-steps';
import { cancel, createEnded, type DeleteEnd, escalate, type SagaEnd, workflowId } from './messages';
import { Saga } from './saga';
import { tearDown, type TeardownStep } from './teardown';

/** The teardown, in order. Each step can run again, so a failed teardown resumes from the top. */
export const DELETE_STEPS: TeardownStep[] = [destroyInstance];

/** `delete/<uid>`: stops a running create, waits for its undo, and tears down what remains. */
export async function deleteMachine(machine: MachineRecord): Promise<DeleteEnd> {
  const { uid } = machine.metadata;
  const saga = new Saga(machine);
  let create: SagaEnd | undefined = machine.sagas.includes('create') ? undefined : {};

  const stopCreate = (): void => {
    if (!create) tell(workflowId.create(uid), cancel, { uid, ...machine.deletion });
  };
  setHandler(createEnded, (end) => void (create = end));
  stopCreate();
  setHandler(escalate, (deletion) => {
    machine.deletion = deletion;
    stopCreate();
  });

  // Cancel means delete, and that is what is happening.
  const carryOn = (): void => {};
  return withCancelAs(carryOn, async () => {
    setCurrentDetails(`**Wait for ${workflowId.create(uid)} to undo what it did**`);
    await condition(() => create !== undefined);
    const { progress, failure, cancelled } = create!;
    absorb(machine, progress);

    // An undo that used up the delete's timeout, or was abandoned, is not tried a second time.
    if (failure?.reason === 'TeardownFailed' && !machine.deletion?.abandon) saga.end(failure);
    const undone = machine.footprint.clean || (cancelled && !failure);
    saga.end(undone ? undefined : await tearDown(saga, 'delete', DELETE_STEPS));

    return {
      deleted: { ...machine, sagas: [], status: { ...machine.status, phase: 'Deleted', step: undefined } },
    };
  });
}
