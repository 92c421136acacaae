import { setHandler } from '@temporalio/workflow';
import { absorb, type MachineRecord } from '../model/record';
import { tell, withCancelAs } from './cancellation';
import {
  cordonNode,
  drainNode,
  lookForNode,
  waitForPreDrainHooks,
  waitForPreTerminateHooks,
  waitForVolumes,
} from './drain-steps';
import { removeEtcdMember, removeLateEtcdMember } from './etcd-steps';
import { destroyInstance } from './instance-steps';
import {
  amend,
  cancel,
  createEnded,
  type DeleteEnd,
  type Resumption,
  type SagaEnd,
  workflowId,
} from './messages';
import { deleteNode, fenceNode, revokeJoinToken } from './node-steps';
import { Saga } from './saga';
import { untilCreateEnds } from './stuck-create';
import { tearDown, type TeardownStep } from './teardown';

/** The teardown, in order. Each step can run again, so a failed teardown resumes from the top. */
export const DELETE_STEPS: TeardownStep[] = [
  lookForNode,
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
export async function deleteMachine(machine: MachineRecord, resumption?: Resumption): Promise<DeleteEnd> {
  const { uid } = machine.metadata;
  const saga = new Saga(machine, resumption?.step);
  let create: SagaEnd | undefined = machine.sagas.includes('create') && !resumption ? undefined : {};
  let amendments = 0;

  const stopCreate = (): void => {
    if (!create) {
      tell(workflowId.create(uid), cancel, { uid, ...machine.deletion, by: machine.metadata.deletedBy });
    }
  };
  setHandler(createEnded, (end) => void (create = end));
  stopCreate();
  setHandler(amend, ({ deletion, hooks }) => {
    machine.deletion = deletion;
    machine.status.hooks = hooks;
    amendments++;
    stopCreate();
  });

  // Cancel means delete, and that is what is happening.
  const carryOn = (): void => {};
  return withCancelAs(carryOn, async () => {
    await untilCreateEnds(
      machine,
      () => create !== undefined,
      () => amendments,
    );
    const { progress, failure, cancelled } = create!;
    absorb(machine, progress);

    // An undo that used up the delete's timeout, or was abandoned, is not tried a second time.
    if (failure?.reason === 'TeardownFailed' && !machine.deletion?.abandon) saga.end(failure);
    const undone = machine.footprint.clean || (cancelled && !failure);
    const continuation = { from: resumption?.step, renew: (step: string) => saga.continueAsNew({ step }) };
    saga.end(undone ? undefined : await tearDown(saga, 'delete', DELETE_STEPS, continuation));

    return {
      deleted: { ...machine, sagas: [], status: { ...machine.status, phase: 'Deleted', step: undefined } },
    };
  });
}
