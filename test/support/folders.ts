import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** A new folder for a server's data. Programs may not be allowed to run from it. */
export const dataFolder = () => mkdtempSync(join(process.env.TENURE_TEST_DATA || tmpdir(), 'tenure-test-'));
