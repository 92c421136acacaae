import { once } from 'node:events';
import { connect } from 'node:tls';
import type { Clock } from '../../io/clock';
import type { KeyPair } from '../managed/certificates';

const TIMEOUT_MS = 5_000;

/** Returns when a server's certificate expires. Throws unless it answers, and `ca` has signed it. Nothing is sent to it. */
export async function expiryOfServer(
  address: { host: string; port: number },
  access: KeyPair & { ca: string },
  clock: Clock,
): Promise<number> {
  const socket = connect({ ...address, ...access, checkServerIdentity: () => undefined });
  try {
    await once(socket, 'secureConnect', { signal: clock.timeout(TIMEOUT_MS) });
    return Date.parse(socket.getPeerCertificate().valid_to);
  } finally {
    socket.on('error', () => {}).destroy();
  }
}
