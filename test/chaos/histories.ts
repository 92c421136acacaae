// What a run has left in Temporal.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { pino } from 'pino';
import { installRuntime } from '../../workers/sdk-runtime';
import { replayHistories } from '../support/histories';
import type { Checker, Violation } from './checker';
import type { Stage } from './stage';

/**
 * A history that does not replay would have hung its workflow, had one more worker died at the wrong moment.
 * These are the workflows in which requests race with everything else.
 */
export async function checkHistoriesReplay(stage: Stage, checker: Checker) {
  const { program, temporal } = stage.world.site;
  await installRuntime(pino({ level: 'silent' }));
  const bundle = join(program, '../../../workflow-bundle.js');
  const query = "WorkflowType IN ('machine', 'createMachine', 'pool', 'cluster')";
  for await (const { workflowId, error } of replayHistories(temporal, bundle, query)) {
    stage.count('histories replayed');
    if (error) checker.fail(8, workflowId.split('/')[1]!, `${workflowId} does not replay: ${error.message}`);
  }
}

/** Saves the runs that are still open, and those of each name or UID that a violation is about. */
export async function saveHistories(stage: Stage, violations: Violation[], folder: string) {
  if (violations.length === 0) return;
  mkdirSync(folder, { recursive: true });
  const { temporal } = stage.world.site;
  const names = new Set(violations.map(({ name }) => name));
  for await (const { workflowId, runId, status } of temporal.workflow.list()) {
    if (status.name !== 'RUNNING' && !names.has(workflowId.split('/')[1]!)) continue;
    const history = await temporal.workflow.getHandle(workflowId, runId).fetchHistory();
    writeFileSync(join(folder, `${workflowId.replaceAll('/', '-')}-${runId}.json`), historyToJSON(history));
  }
}
