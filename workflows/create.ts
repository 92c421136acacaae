import { setHandler, workflowInfo } from '@temporalio/workflow';
import { milliseconds } from '../model/duration';
import { escalated } from '../model/machine/deletion';
import { isKept } from '../model/machine/record';
import type { Failure } from '../model/machine/schema';
import type { MachineFacts } from '../model/machine/step-results';
import type { MachineRecord } from '../model/stored/machine';
import { RELEASE_STEPS } from './delete';
import { cancel, timeoutsChanged } from './messages/definitions';
import { workflowId } from './messages/names';
import type { Checkpoint, DeleteRequest, SagaEnd } from './messages/payloads';
import { sendSignal, withCancelHandler } from './runtime/cancellation';
import { Saga } from './runtime/saga';
import type { Step, TeardownStep } from './runtime/step';
import { tearDown } from './runtime/teardown';
import { hasVersion } from './runtime/version';
import { claimAddress, leaseAddress, releaseAddress } from './steps/address';
import { adoptInstance, adoptNode, findEtcdMember, releaseInstance, releaseNode } from './steps/adoption';
import {
  finishFounding,
  handOverKeys,
  handOverSnapshot,
  repairCluster,
  resignAsFounder,
  waitForApiServer,
  waitForControlPlane,
  waitForControlPlanePods,
} from './steps/control-plane';
import { cordonNode, drainNode, lookForNode, waitForVolumes } from './steps/drain';
import { removeEtcdMember, removeLateEtcdMember, waitForEtcdMember, waitForEtcdTurn } from './steps/etcd';
import {
  checkProvider,
  createInstance,
  destroyInstance,
  startInstance,
  waitForAddress,
} from './steps/instance';
import { withLastLines } from './steps/last-lines';
import {
  checkCluster,
  deleteNode,
  extendJoinToken,
  fenceNode,
  issueJoinToken,
  labelNode,
  revokeJoinToken,
  waitForNode,
  waitForNodeName,
} from './steps/node';
import { noteRestore, withRecall } from './steps/restore';

/**
 * The create saga, with each step beside its undo. A rollback runs the undos from the last line to the first, and from
 * left to right within a line.
 */
export const CREATE_STEPS: { step: Step; undo?: TeardownStep[] }[] = [
  { step: checkProvider },
  { step: checkCluster },
  { step: waitForControlPlane },
  { step: waitForNodeName },
  { step: leaseAddress, undo: [releaseAddress] },
  { step: issueJoinToken, undo: [revokeJoinToken, fenceNode, deleteNode] },
  { step: waitForEtcdTurn, undo: [removeLateEtcdMember] },
  {
    step: createInstance,
    undo: [
      resignAsFounder,
      lookForNode,
      cordonNode,
      drainNode,
      waitForVolumes,
      removeEtcdMember,
      destroyInstance,
    ],
  },
  { step: startInstance },
  { step: handOverKeys },
  { step: handOverSnapshot },
  { step: waitForAddress },
  { step: waitForApiServer },
  { step: repairCluster },
  { step: waitForNode },
  { step: waitForEtcdMember },
  { step: waitForControlPlanePods },
  { step: labelNode },
  { step: revokeJoinToken },
  { step: finishFounding },
];

/** The create saga of a machine that takes over an instance. Its undos only take Tenure's marks off again. */
export const ADOPT_STEPS: typeof CREATE_STEPS = [
  { step: adoptInstance, undo: [releaseInstance] },
  { step: adoptNode, undo: [releaseNode] },
  { step: findEtcdMember },
  { step: claimAddress },
];

/** The undos of the steps that have begun, in the order in which they run. */
export function rollbackOf(machine: MachineFacts, begun: typeof CREATE_STEPS): TeardownStep[] {
  const undos = begun.toReversed().flatMap(({ undo }) => undo ?? []);
  return withRecall(machine, isKept(machine) && undos.length > 0 ? RELEASE_STEPS : undos);
}

/** `create/<uid>` takes a machine to Running, or else removes everything that it created. */
export async function createMachine(machine: MachineRecord, checkpoint?: Checkpoint): Promise<SagaEnd> {
  const { name, uid } = machine.metadata;
  const saga = new Saga(machine, checkpoint);
  const steps = machine.spec.adopt ? ADOPT_STEPS : CREATE_STEPS;
  let isUndoing = checkpoint !== undefined;
  // A create that has been moved from another Temporal starts again at the top, with all that its first run has made.
  const hasRunBefore = !machine.footprint.clean;

  const onCancel = (request?: DeleteRequest | null): void => {
    // Only a delete sends the UID. A cancel from anyone else is forwarded to the machine's workflow, which
    // starts a delete unless the machine is protected.
    const fromDelete = request?.uid === uid;
    if (!fromDelete) {
      sendSignal(workflowInfo().parent?.workflowId ?? workflowId.machine(name), cancel, { uid });
      if (hasVersion(3)) return;
    }
    // It is too late to keep an instance whose rollback has begun.
    machine.deletion = escalated(
      machine.deletion,
      fromDelete ? { ...request, keep: request.keep && !isUndoing } : {},
    );
    machine.metadata.deletedBy ??= (fromDelete && request.by) || 'temporal';
  };
  setHandler(cancel, onCancel, { description: 'Stops the create, undoes it, and deletes the machine.' });

  return withCancelHandler(onCancel, async () => {
    // A checkpoint names the undo at which the rollback goes on, so it needs no count of the steps.
    const { stepsBegun, failure, failedStep } = checkpoint
      ? { ...checkpoint, stepsBegun: steps.length }
      : await goForward(saga, steps);
    if (!machine.deletion && (!failure || machine.spec.onFailure === 'keep')) return saga.end(failure);

    isUndoing = true;
    if (!checkpoint) await noteRestore(machine);
    const begun = machine.footprint.rewoundAt ? steps : steps.slice(0, stepsBegun);
    const undos = rollbackOf(machine, hasRunBefore && hasVersion(5) ? steps : begun);
    const stuck = await tearDown(saga, 'undo', undos, {
      from: checkpoint?.step,
      continueAsNew: (step) => saga.continueAsNew({ step, failure, failedStep }),
    });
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
async function goForward(
  saga: Saga,
  steps: typeof CREATE_STEPS,
): Promise<Omit<Checkpoint, 'step'> & { stepsBegun: number }> {
  const { machine, timeout } = saga;
  const shouldStop = (): boolean => machine.deletion !== undefined || timeout.expired;
  const startTimeout = (durationMs = milliseconds(machine.spec.timeouts.create)): void =>
    timeout.start(durationMs, 'create', () => extendJoinToken(saga));
  startTimeout();
  let newest = machine.generation ?? 0;
  setHandler(timeoutsChanged, (timeouts, generation = newest) => {
    if (generation < newest) return;
    newest = generation;
    const extraMs = milliseconds(timeouts.create) - milliseconds(machine.spec.timeouts.create);
    machine.spec.timeouts = timeouts;
    const isInCreate = saga.stage === 'create' && !shouldStop();
    if (extraMs === 0 || !isInCreate || !timeout.running) return;
    startTimeout(Math.max(1, timeout.remainingMs + extraMs));
    void extendJoinToken(saga);
  });

  let stepsBegun = 0;
  for (const { step, undo } of steps) {
    if (machine.deletion) return { stepsBegun };
    // The undo is registered before the step runs, because a step whose reply is lost may still have happened.
    stepsBegun++;
    if (undo) machine.footprint.clean = false;
    if (step.applies?.(machine) === false) continue;
    if (step.untimed) timeout.stop();
    const result = timeout.expired ? undefined : await saga.perform(step, 'create', shouldStop);
    if (step.untimed) startTimeout();
    if (result?.outcome === 'done') continue;
    const failure = result?.outcome === 'failed' ? result.failure : timedOut(saga, step);
    return { stepsBegun, failedStep: machine.status.step, failure: await withLastLines(saga, failure) };
  }
  machine.status.step = undefined;
  return { stepsBegun };
}

function timedOut({ machine, waitReason }: Saga, step: Step): Failure {
  const cause = waitReason ? ` ${waitReason.waitingFor}` : '';
  return {
    reason: step.timeoutReason?.(machine) ?? 'CreateTimeout',
    message: `The create ran out of its ${machine.spec.timeouts.create} in the step ${step.name}.${cause} Fix the cause or raise spec.timeouts.create, then replace the machine.`,
  };
}
