// An episode keeps its process busy until it ends, so that process could answer no signal. It tells its launcher how far
// it has come instead, and the launcher speaks for it.
import { writeSync } from 'node:fs';

export const PROGRESS_PIPE = 3;

/** It counts the episodes that have ended. */
export interface Progress {
  line: string;
  /** What the run would print if it ended now. */
  summary: string;
}

export const tellProgress = (progress: Progress) => writeSync(PROGRESS_PIPE, `${JSON.stringify(progress)}\n`);
