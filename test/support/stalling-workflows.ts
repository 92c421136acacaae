// Tenure's workflows, and one that stands still as it would in a worker that is frozen while it runs.
import { CancellationScope, workflowInfo } from '@temporalio/workflow';

export * from '../../workflows';

const EVENTS_AT_FIRST_TASK = 3;

/** Only its first try stands still, so it ends also where that one is cut short. */
export async function stall(ms: number) {
  const { historyLength, unsafe } = workflowInfo();
  if (historyLength > EVENTS_AT_FIRST_TASK) return;
  const end = unsafe.now() + ms;
  await CancellationScope.nonCancellable(async () => {
    while (unsafe.now() < end);
  });
}
