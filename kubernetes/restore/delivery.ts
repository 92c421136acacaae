// Sends the first host of a restored control plane its keys, and then the snapshot in the same way.
//
// A handshake with the wrong secret ends the host's listener, which takes a moment to start again. Trying one secret after
// the other could thus miss it for ever. So the host says in the handshake what it is waiting for.
import { once } from 'node:events';
import { pipeline } from 'node:stream/promises';
import type { Clock } from '../../io/clock';
import type { Bytes } from '../../io/sealed-stream';
import { connectWith, type Handover } from '../managed/handover';
import { SNAPSHOT_HINT } from './script';

const STALLED_AFTER_MS = 60_000;

export interface Delivery {
  keys: Handover;
  snapshot: { secret: Buffer; read(): Bytes };
}

/** Returns whether the snapshot has been sent. It throws if the host has taken only a part of that. */
export async function deliver(
  addresses: string[],
  { keys, snapshot }: Delivery,
  clock: Clock,
  signal?: AbortSignal,
): Promise<boolean> {
  const attempts = addresses.map(async (address) => {
    let wanted: Handover | Delivery['snapshot'] = keys;
    const socket = await connectWith(
      address,
      (hint) => (wanted = hint === SNAPSHOT_HINT ? snapshot : keys).secret,
      clock,
    );
    return { socket, wantsSnapshot: wanted !== keys };
  });
  const first = await Promise.any(attempts).catch(() => undefined);
  if (!first) return false;
  for (const attempt of attempts) {
    attempt.then((other) => other !== first && other.socket.destroy()).catch(() => {});
  }
  const { socket, wantsSnapshot } = first;
  try {
    socket.setTimeout(STALLED_AFTER_MS, () =>
      socket.destroy(new Error('The host has stopped taking what it is sent.')),
    );
    await Promise.all([
      pipeline(wantsSnapshot ? snapshot.read() : [keys.payload], socket.resume(), { signal }),
      once(socket, 'close', { signal }),
    ]);
    return wantsSnapshot;
  } finally {
    socket.destroy();
  }
}
