import { condition, setHandler } from '@temporalio/workflow';
import { absorb, type MachineRecord } from '../model/record';
import { tell, withCancelAs } from './cancellation';
import { showDetails } from './details';
import {
  cordonNode,
  drainNode,
  waitForPreDrainHooks,
  waitForPreTerminateHooks,
  waitForVolumes,
} from './drain-steps';
import { removeEtcdMember, removeLateEtcdMember } from './etcd-steps';
import { destroyInstance } from './instance-steps';
import { amend, cancel, createEnded, type DeleteEnd, type SagaEnd, workflowId } from './messages';
import { deleteNode, fenceNode, revokeJoinToken } from './node-steps';
import { Saga } from './saga';
import { tearDown, type TeardownStep } from './teardown';

/** The teardown, in order. Each step can run again, so a failed teardown resumes from the top. */
export const DELETE_STEPS: TeardownStep[] = [
  waitForPreDrainHooks,
  cordonNode,
  drainNode,
  waitForVolumes,
  waitForPreTerminateHooks,
  removeEtcdMember,
  destroyInstance,
  removeLateEtcdMember,
  revokeJoinToken,
  fenceNode,
  deleteNode,
];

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
  setHandler(amend, ({ deletion, hooks }) => {
    machine.deletion = deletion;
    machine.status.hooks = hooks;
    stopCreate();
  });

  // Cancel means delete, and that is what is happening.
  const carryOn = (): void => {};
  return withCancelAs(carryOn, async () => {
    showDetails([`Wait for ${workflowId.create(uid)} to undo what it did`]);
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
