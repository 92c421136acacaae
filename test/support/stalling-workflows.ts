// Tenure's workflows, and one that stands still as it would in a worker that is frozen while it runs.
import { CancellationScope, workflowInfo } from '@temporalio/workflow';

export * from '../../workflows';

export async function stall(until: number) {
  await CancellationScope.nonCancellable(async () => {
    while (workflowInfo().unsafe.now() < until);
  });
}
