// A named pipe that a process holds open proves that this very process is alive. The kernel closes it at
// any death, and unlike a process ID it cannot come to mean another process.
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

/** Whether a process holds the pipe. If one does, it is sent the message. */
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
