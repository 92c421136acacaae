// Sends a snapshot to the first host of a restored control plane, in the way in which that has just got its keys.
import { once } from 'node:events';
import { pipeline } from 'node:stream/promises';
import type { Clock } from '../../io/clock';
import type { Bytes } from '../../io/sealed-stream';
import { connectWith } from '../managed/handover';

const STALLED_AFTER_MS = 60_000;

/** Returns false if the host does not listen for it at any of its addresses. Otherwise it throws unless all was sent. */
export async function offerSnapshot(
  addresses: string[],
  secret: Buffer,
  database: Bytes,
  clock: Clock,
  signal?: AbortSignal,
): Promise<boolean> {
  const attempts = addresses.map((address) => connectWith(address, secret, clock));
  const socket = await Promise.any(attempts).catch(() => undefined);
  if (!socket) return false;
  for (const attempt of attempts) {
    attempt.then((other) => other !== socket && other.destroy()).catch(() => {});
  }
  try {
    socket.setTimeout(STALLED_AFTER_MS, () =>
      socket.destroy(new Error('The host has stopped taking the snapshot.')),
    );
    await Promise.all([pipeline(database, socket.resume(), { signal }), once(socket, 'close', { signal })]);
    return true;
  } finally {
    socket.destroy();
  }
}
