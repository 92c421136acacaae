import { setHandler } from '@temporalio/workflow';
import { milliseconds } from '../model/duration';
import type { Failure } from '../model/machine';
import { escalated, type MachineRecord } from '../model/record';
import { tell, withCancelAs } from './cancellation';
import { cordonNode, drainNode, waitForVolumes } from './drain-steps';
import { removeEtcdMember, removeLateEtcdMember, waitForEtcdMember, waitForEtcdTurn } from './etcd-steps';
import {
  checkProvider,
  createInstance,
  destroyInstance,
  startInstance,
  waitForAddress,
} from './instance-steps';
import { withLastLines } from './last-lines';
import { cancel, type DeleteRequest, type SagaEnd, workflowId } from './messages';
import {
  checkCluster,
  deleteNode,
  fenceNode,
  issueJoinToken,
  labelNode,
  revokeJoinToken,
  waitForNode,
  waitForNodeName,
} from './node-steps';
import { Saga, type Step } from './saga';
import { tearDown, type TeardownStep } from './teardown';

/** The saga: each step beside its undo. Undos run from the bottom line up, and along each line. */
export const CREATE_STEPS: { step: Step; undo?: TeardownStep[] }[] = [
  { step: checkProvider },
  { step: checkCluster },
  { step: waitForNodeName },
  { step: issueJoinToken, undo: [revokeJoinToken, fenceNode, deleteNode] },
  { step: waitForEtcdTurn, undo: [removeLateEtcdMember] },
  { step: createInstance, undo: [removeEtcdMember, destroyInstance] },
  { step: startInstance },
  { step: waitForAddress },
  { step: waitForNode, undo: [cordonNode, drainNode, waitForVolumes] },
  { step: waitForEtcdMember },
  { step: labelNode },
  { step: revokeJoinToken },
];

/** `create/<uid>`: takes a machine to Running, or leaves nothing of it. */
export async function createMachine(machine: MachineRecord): Promise<SagaEnd> {
  const { name, uid } = machine.metadata;
  const saga = new Saga(machine);

  const onCancel = (request?: DeleteRequest | null): void => {
    // Only the delete saga names the UID. Anyone else's cancel has yet to become a delete.
    const fromDelete = request?.uid === uid;
    if (!fromDelete) tell(workflowId.machine(name), cancel, { uid });
    machine.deletion = escalated(machine.deletion, fromDelete ? request : {});
  };
  setHandler(cancel, onCancel, { description: 'Stops the create, undoes it, and deletes the machine.' });

  return withCancelAs(onCancel, async () => {
    const undos: TeardownStep[] = [];
    let failure = await goForward(saga, undos);
    failure &&= await withLastLines(saga, failure);
    if (!machine.deletion && (!failure || machine.spec.onFailure === 'keep')) return saga.end(failure);

    const failedStep = machine.status.step;
    const stuck = await tearDown(saga, 'undo', undos);
    if (machine.deletion || !failure) return saga.end(stuck);
    machine.status.step = failedStep;
    return saga.end(
      stuck
        ? { ...failure, message: `${failure.message} The rollback failed too. ${stuck.message}` }
        : failure,
    );
  });
}

/** Runs the steps until the last is done, one fails, time runs out, or the machine is deleted. */
async function goForward(saga: Saga, undos: TeardownStep[]): Promise<Failure | undefined> {
  const { machine, timeout } = saga;
  const shouldStop = (): boolean => machine.deletion !== undefined || timeout.expired;
  timeout.start(milliseconds(machine.spec.timeouts.create), 'create');

  for (const { step, undo } of CREATE_STEPS) {
    if (machine.deletion) return undefined;
    if (undo) {
      // Before the step, not after: a step whose reply is lost may still have happened.
      undos.unshift(...undo);
      machine.footprint.clean = false;
    }
    if (step.applies?.(machine) === false) continue;
    if (timeout.expired) return timedOut(saga, step);
    const result = await saga.perform(step, 'create', shouldStop);
    if (result.outcome === 'failed') return result.failure;
    if (result.outcome === 'stopped') return timedOut(saga, step);
  }
  machine.status.step = undefined;
  return undefined;
}

function timedOut({ machine, obstacle }: Saga, step: Step): Failure {
  const cause = obstacle ? ` ${obstacle.waitingFor}` : '';
  return {
    reason: step.lateReason?.(machine) ?? 'CreateTimeout',
    message: `The create ran out of its ${machine.spec.timeouts.create} in the step ${step.name}.${cause} Fix the cause or raise spec.timeouts.create, then replace the machine.`,
  };
}
