import { openSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { ReadStream } from 'node:tty';
import { messageOf, TenureError } from '../../model/problem';
import { nameInstallation } from './report';

/** Whether a person can be asked. Standard input that has been read to its end has brought the manifests. */
export const isAtTerminal = (): boolean =>
  Boolean(process.stderr.isTTY && (process.stdin.isTTY || process.stdin.readableEnded));

/** Asks, and throws with this message unless the answer is yes. */
export async function confirm(otherwise: string): Promise<void> {
  nameInstallation();
  process.stderr.write('Go on? [y/N] ');
  const input = process.stdin.readableEnded ? terminal() : process.stdin;
  let answer = '';
  if (input) for await (answer of createInterface(input)) break;
  input?.destroy();
  if (!input?.isTTY) process.stderr.write('\n');
  if (!/^y(es)?$/i.test(answer.trim())) throw new Error(otherwise);
}

function terminal(): ReadStream | undefined {
  try {
    return isAtTerminal() ? new ReadStream(openSync('/dev/tty', 'r')) : undefined;
  } catch {
    // The process has no controlling terminal, so nobody can say yes.
    return undefined;
  }
}

/** Adds a line to the check's error, which tells the user what has not happened because of it. */
export function sayingThat<Result>(consequence: string, check: Promise<Result>): Promise<Result> {
  return check.catch((error: unknown) => {
    const message = `${messageOf(error)}\n${consequence}`;
    throw error instanceof TenureError ? new TenureError(error.status, message) : new Error(message);
  });
}
