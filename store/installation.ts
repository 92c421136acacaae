import type { Client } from '@temporalio/client';
import { workflowId } from '../workflows/messages/names';
import { openRun, type ReusePolicy, startUnlessTaken } from './executions';
import { openOfType } from './visibility';

export interface Installation {
  /** The tag on its instances. */
  id: string;
  /** Tenure runs only on an `active` one. An `exported` one has been handed over, and an `importing` one is not whole. */
  state: 'active' | 'exported' | 'importing';
  /** Identifies the file that it was imported from. */
  source?: string;
  /** On the embedded server: the marks that its data folder may have, and when its database file was made. */
  lastStart?: { marks: string[]; databaseBornAt?: number };
}

/** Unless it has moved, an installation's tag is its namespace's ID, which no other has. */
export async function readInstallation(client: Client): Promise<Installation> {
  const run = await openRun(client, workflowId.installation, (memo, policy) =>
    start(client, memo.installation as Installation, policy),
  );
  if (run) return run.memo!.installation as Installation;
  const { namespaceInfo } = await client.workflowService.describeNamespace({
    namespace: client.options.namespace,
  });
  return { id: namespaceInfo!.id!, state: 'active' };
}

/** It replaces the workflow, because only a Temporal worker could change a memo, and none runs during a move. */
export async function writeInstallation(client: Client, installation: Installation): Promise<void> {
  await start(client, installation, 'ALLOW_DUPLICATE', 'TERMINATE_EXISTING');
}

function start(
  client: Client,
  installation: Installation,
  workflowIdReusePolicy: ReusePolicy,
  workflowIdConflictPolicy?: 'TERMINATE_EXISTING',
): Promise<boolean> {
  return startUnlessTaken(client, 'installation', {
    workflowId: workflowId.installation,
    workflowIdReusePolicy,
    workflowIdConflictPolicy,
    memo: { installation },
    staticSummary: `Holds the installation's tag. It is ${installation.state}.`,
  });
}

/** Whether the namespace has an open workflow of any of these types. */
export async function hasOpen(client: Client, types: string[]): Promise<boolean> {
  const counts = await Promise.all(types.map((type) => client.workflow.count(openOfType(type))));
  return counts.some(({ count }) => count > 0);
}

export const IMPORT_UNFINISHED =
  'An import into this Temporal has not finished. If it was interrupted, run tenure import again.';
