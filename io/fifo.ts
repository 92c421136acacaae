// A process shows that it is alive by holding a named pipe open. The kernel closes the pipe however the process dies.
// Unlike a process ID, the pipe cannot come to stand for another process.
import { execFile } from 'node:child_process';
import { closeSync, constants, existsSync, openSync, writeSync } from 'node:fs';
import { promisify } from 'node:util';
import { codeOf } from '../model/problem';

export async function makeFifo(path: string): Promise<void> {
  if (existsSync(path)) return;
  await promisify(execFile)('mkfifo', ['-m', '600', path]).catch((error: unknown) => {
    if (!existsSync(path)) throw error;
  });
}

/** Holds the pipe until the returned descriptor, and every copy of it that a child inherited, is closed. */
export function openFifo(path: string): number {
  return openSync(path, constants.O_RDWR);
}

/** Returns whether a process has the pipe open, and sends the message to that process. */
export function signalFifo(path: string, message = ''): boolean {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, constants.O_WRONLY | constants.O_NONBLOCK);
    if (message) writeSync(descriptor, message);
    return true;
  } catch (error) {
    if (['ENXIO', 'ENOENT', 'EPIPE'].includes(String(codeOf(error)))) return false;
    throw error;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
