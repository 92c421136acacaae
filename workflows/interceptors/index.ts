import type { WorkflowInterceptors } from '@temporalio/workflow';
import { packNextMemo } from './large-memos';
import { endResetRuns } from './resets';
import { endSilentTasks } from './silent-tasks';

/** The first interceptor in the list is the outermost. */
export function interceptors(): WorkflowInterceptors {
  return { internals: [endResetRuns(), endSilentTasks()], outbound: [packNextMemo()] };
}
