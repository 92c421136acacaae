import { inWorkflowContext, patched, workflowInfo } from '@temporalio/workflow';
import type { Memo } from '../messages/memo';

/** A saga is started with this in its memo. It then needs no markers, each of which is a write to the visibility store. */
export const LATEST_VERSION = 10;

/**
 * Whether the workflow follows the rules of this version yet. Call it at each decision that the version changes. An
 * open workflow replays its history by the older rules, and follows the newer ones from its next task on, so the code
 * must cope with a switch at any point. A release that changes a workflow's commands adds the next number.
 */
export function hasVersion(version: 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9 | typeof LATEST_VERSION): boolean {
  if (!inWorkflowContext()) return true;
  const { version: startedWith = 0 }: Memo = workflowInfo().memo ?? {};
  return startedWith >= version || patched(`version-${version}`);
}

/** The newest version whose rules a pool follows yet, for its plan, which takes it as a number. Versions 4, 6 and 7 have no such rules. */
export function currentVersion(): 1 | 2 | 3 | 5 | 8 | 9 | 10 {
  if (!hasVersion(2)) return 1;
  if (!hasVersion(3)) return 2;
  if (!hasVersion(5)) return 3;
  if (!hasVersion(8)) return 5;
  if (!hasVersion(9)) return 8;
  return hasVersion(10) ? 10 : 9;
}
