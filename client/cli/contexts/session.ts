import { mkdirSync, rmSync, statSync } from 'node:fs';
import { codeOf } from '../../../model/problem';
import { pause } from '../../pause';
import type { SessionKeeper } from '../../sessions';
import { contextFile, findContext, type NamedContext, writeContext } from './store';

/** A command that has held the lock for longer than a request may take has been killed. */
const ABANDONED_MS = 35_000;

/** Keeps a session in its context's file, which commands that run at once share. */
export function keeperOf({ name, url }: NamedContext): SessionKeeper {
  const lock = `${contextFile(name)}.lock`;
  return {
    read() {
      const now = findContext(name);
      // A command that runs for long must not send the session of another address to its own.
      return now?.url === url ? now?.session : undefined;
    },
    write: (session) => writeContext({ ...findContext(name)!, session }),
    async alone(work) {
      while (!take(lock)) await pause(50);
      try {
        return await work();
      } finally {
        rmSync(lock, { recursive: true, force: true });
      }
    },
  };
}

function take(lock: string): boolean {
  try {
    mkdirSync(lock);
    return true;
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error;
    const takenAt = statSync(lock, { throwIfNoEntry: false })?.mtimeMs ?? Date.now();
    if (Math.abs(Date.now() - takenAt) > ABANDONED_MS) rmSync(lock, { recursive: true, force: true });
    return false;
  }
}
