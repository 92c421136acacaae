import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../support/installation';

/**
 * Tenure uses some of the SDK's internals, which any release may change. test/service/temporal-faults.test.ts shows the
 * fault that a use works around. Before you raise this version, see the test of each use pass on it:
 * - workers/untimed-worker.ts, in that file
 * - workers/workflow-thread.ts and workers/call-stacks.ts, which only save time, in test/machines/end-to-end.test.ts
 * - workflows/interceptors/resets.ts, in test/machines/end-to-end.test.ts
 * - workflows/interceptors/silent-tasks.ts, in test/machines/cold-worker.test.ts
 */
const TESTED_VERSION = '1.28.0';

const manifestIn = (folder: string) => JSON.parse(readFileSync(join(ROOT, folder, 'package.json'), 'utf8'));

test.each(['activity', 'client', 'common', 'worker', 'workflow'])(
  '@temporalio/%s is pinned to the version whose internals have been tested',
  (name) => {
    expect(manifestIn('.').dependencies[`@temporalio/${name}`]).toBe(TESTED_VERSION);
    expect(manifestIn(`node_modules/@temporalio/${name}`).version).toBe(TESTED_VERSION);
  },
);
