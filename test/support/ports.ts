import { assertPortFree } from '../../io/ports';

// Below the range from which the kernel hands out ports, and apart for each of Jest's workers, so that
// nothing takes a port between its choice and its use.
const FIRST = 20_000 + (Number(process.env.JEST_WORKER_ID ?? 0) % 10) * 1_000;
let next = Math.floor(Math.random() * 1_000);

export async function freePort(): Promise<number> {
  const port = FIRST + (next++ % 1_000);
  return assertPortFree('127.0.0.1', port, '').then(() => port, freePort);
}
