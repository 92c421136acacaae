import type { Client } from '@temporalio/client';

/** How long Temporal keeps a workflow that has closed. */
export async function retentionMsOf(client: Client): Promise<number> {
  const { config } = await client.workflowService.describeNamespace({ namespace: client.options.namespace });
  return Number(config!.workflowExecutionRetentionTtl!.seconds) * 1_000;
}
