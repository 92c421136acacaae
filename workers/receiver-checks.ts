// What `tenure doctor` says about the receivers of notifications. It sends them nothing.
import { once } from 'node:events';
import { connect } from 'node:net';
import type { Secrets } from '../io/secrets';
import { Webhook } from '../io/webhook';
import { outageSentence, type ReceiverSettings, type ReceiverStatus } from '../model/notifications/schema';
import { codeOf } from '../model/problem';

const CONNECT_TIMEOUT_MS = 5_000;

/** Returns what is known of a receiver that works, and throws for one that does not. `status` is unknown without Temporal. */
export async function checkReceiver(
  settings: ReceiverSettings,
  secrets: Secrets,
  status: ReceiverStatus | undefined,
): Promise<string> {
  const { url } = await Webhook.open(settings, secrets);
  if (status?.state === 'Failing') throw new Error(outageSentence(status));
  const port = Number(url.port) || (url.protocol === 'https:' ? 443 : 80);
  const socket = connect({ host: url.hostname.replace(/^\[|\]$/g, ''), port });
  const signal = AbortSignal.timeout(CONNECT_TIMEOUT_MS);
  try {
    await once(socket, 'connect', { signal });
  } catch (error) {
    throw new Error(`Cannot reach ${url.host}: ${signal.aborted ? 'ETIMEDOUT' : String(codeOf(error))}.`);
  } finally {
    socket.destroy();
  }
  const last = status?.deliveredAt
    ? `last accepted a message at ${status.deliveredAt}`
    : 'has got no message yet';
  return `${url.host} takes connections${status ? `, and ${last}` : ''}`;
}
