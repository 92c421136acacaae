import { createInterface } from 'node:readline';

/** Asks on standard input, and throws with this message unless the answer is yes. */
export async function confirm(otherwise: string): Promise<void> {
  process.stderr.write('Go on? [y/N] ');
  let answer = '';
  // Standard input may have been read to its end already, for the manifests.
  if (!process.stdin.readableEnded) for await (answer of createInterface(process.stdin)) break;
  process.stdin.destroy();
  if (!process.stdin.isTTY) process.stderr.write('\n');
  if (!/^y(es)?$/i.test(answer.trim())) throw new Error(otherwise);
}
