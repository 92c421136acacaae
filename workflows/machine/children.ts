import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import {
  CancellationScope,
  ChildWorkflowFailure,
  ParentClosePolicy,
  proxyActivities,
  startChild,
  WorkflowIdReusePolicy,
} from '@temporalio/workflow';
import type { Activities } from '../../activities';
import { failuresOf } from '../../model/notifications/failures';
import type { MachineRecord, SagaKind } from '../../model/stored/machine';
import type { Memo } from '../messages/memo';
import { workflowId } from '../messages/names';
import { type ChildEnd, endIn, type SagaEnd } from '../messages/payloads';
import { sagaAttributes } from '../messages/search-attributes';
import { withAcknowledgement } from '../runtime/acknowledgement';
import { readProgress } from '../runtime/saga-activities';
import { hasVersion, LATEST_VERSION } from '../runtime/version';
import { watchOptions } from '../runtime/watch-options';

const SAGAS: Record<SagaKind, { type: string; verb: string }> = {
  create: { type: 'createMachine', verb: 'Create' },
  delete: { type: 'deleteMachine', verb: 'Delete' },
  maintenance: { type: 'maintainMachine', verb: 'Maintain' },
};

const { waitForSaga } = proxyActivities<Activities>({
  ...watchOptions(40_000),
  summary: 'Wait for the saga that an earlier run has started',
});

/**
 * Runs one machine's sagas. A create and a maintenance can last through any number of edits, and cannot begin again, so
 * they outlive a run of the machine's workflow that continues as new. The next run then waits for them.
 */
export class Children {
  private readonly outliving = new Set<SagaKind>();

  /** `inherited` are the sagas that the run before this one has left running. */
  constructor(
    private readonly machine: MachineRecord,
    private readonly inherited: Set<SagaKind>,
  ) {}

  /** Whether the saga is running, and would go on in the machine's next run. */
  outlivesRun(kind: SagaKind): boolean {
    return this.outliving.has(kind);
  }

  isInherited(kind: SagaKind): boolean {
    return this.inherited.has(kind);
  }

  /** `onStarted` is called once the saga can take signals. */
  async run(kind: SagaKind, onStarted: () => void): Promise<ChildEnd> {
    const { machine } = this;
    const { name, uid } = machine.metadata;
    try {
      if (this.inherited.delete(kind)) {
        this.outliving.add(kind);
        onStarted();
        return await CancellationScope.nonCancellable(() => waitForSaga(kind, uid));
      }
      const outlives = kind !== 'delete' && hasVersion(5);
      const failed = kind === 'delete' ? failuresOf(machine) : undefined;
      const starting = startChild<(machine: MachineRecord) => Promise<SagaEnd>>(SAGAS[kind].type, {
        workflowId: workflowId[kind](uid),
        args: [machine],
        memo: { version: LATEST_VERSION, ...(failed && { failed }) } satisfies Memo,
        staticSummary: `${SAGAS[kind].verb} ${name}`,
        typedSearchAttributes: sagaAttributes(machine, Boolean(failed)),
        // Terminating the machine's workflow stops a delete at once. Its other sagas are terminated when it is restarted.
        parentClosePolicy: outlives ? ParentClosePolicy.ABANDON : ParentClosePolicy.TERMINATE,
        workflowIdReusePolicy:
          kind === 'create' ? WorkflowIdReusePolicy.REJECT_DUPLICATE : WorkflowIdReusePolicy.ALLOW_DUPLICATE,
      });
      const child = await withAcknowledgement(starting);
      if (outlives) this.outliving.add(kind);
      onStarted();
      return await child.result();
    } catch (error) {
      this.outliving.delete(kind);
      if (error instanceof WorkflowExecutionAlreadyStartedError) return { duplicate: true };
      if (!(error instanceof ChildWorkflowFailure)) throw error;
      return endIn(error) ?? { terminated: true, progress: await readProgress(kind, uid) };
    } finally {
      this.outliving.delete(kind);
    }
  }
}
