import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import {
  ApplicationFailure,
  ChildWorkflowFailure,
  ParentClosePolicy,
  startChild,
  WorkflowIdReusePolicy,
} from '@temporalio/workflow';
import type { MachineRecord, SagaKind } from '../../model/record';
import { workflowId } from '../messages/names';
import type { SagaEnd } from '../messages/payloads';
import { sagaAttributes } from '../messages/search-attributes';
import { readProgress } from '../runtime/saga-activities';

/** How a saga ended, as its machine sees it. */
export interface ChildEnd extends SagaEnd {
  terminated?: boolean;
  /** Set if the saga did not start, because Temporal already has a workflow with its ID. */
  duplicate?: boolean;
}

const SAGAS: Record<SagaKind, { type: string; verb: string }> = {
  create: { type: 'createMachine', verb: 'Create' },
  delete: { type: 'deleteMachine', verb: 'Delete' },
  maintenance: { type: 'maintainMachine', verb: 'Maintain' },
};

/** Runs one of the machine's sagas. `onStarted` is called once it can take signals. */
export async function runSaga(
  kind: SagaKind,
  machine: MachineRecord,
  onStarted: () => void,
): Promise<ChildEnd> {
  const { name, uid } = machine.metadata;
  try {
    const child = await startChild<(machine: MachineRecord) => Promise<SagaEnd>>(SAGAS[kind].type, {
      workflowId: workflowId[kind](uid),
      args: [machine],
      staticSummary: `${SAGAS[kind].verb} ${name}`,
      typedSearchAttributes: sagaAttributes(machine),
      // Terminating the machine's workflow also terminates its sagas, without running their undos.
      parentClosePolicy: ParentClosePolicy.TERMINATE,
      workflowIdReusePolicy:
        kind === 'create' ? WorkflowIdReusePolicy.REJECT_DUPLICATE : WorkflowIdReusePolicy.ALLOW_DUPLICATE,
    });
    onStarted();
    return await child.result();
  } catch (error) {
    if (error instanceof WorkflowExecutionAlreadyStartedError) return { duplicate: true };
    if (!(error instanceof ChildWorkflowFailure)) throw error;
    const end =
      error.cause instanceof ApplicationFailure
        ? (error.cause.details?.[0] as SagaEnd | undefined)
        : undefined;
    return end ?? { terminated: true, progress: await readProgress(kind, uid) };
  }
}
