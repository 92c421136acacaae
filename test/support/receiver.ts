import { randomBytes } from 'node:crypto';
import { Webhook } from 'standardwebhooks';
import type { Json } from './cluster-admin';
import { listen, type Reply, type Request } from './listener';
import { until } from './waiting';

/** A webhook on loopback. It refuses a message that the Standard Webhooks library does not find signed with its key. */
export async function startReceiver() {
  const key = `whsec_${randomBytes(24).toString('base64')}`;
  const receiver = {
    key,
    /** Each request, whether it was accepted or not. */
    requests: [] as Request[],
    /** The bodies that it has accepted, with any repeats. */
    messages: [] as Json[],
    /** While this is set, it answers with this and accepts nothing. */
    outage: undefined as (() => Promise<Reply | undefined> | Reply) | undefined,
    onMessage: undefined as ((message: Json) => void) | undefined,
    /** What it has heard of one subject, without repeats. */
    about: (subject: string) =>
      [...new Map(receiver.messages.map((each) => [each.id, each])).values()].filter(
        (each) => each.subject === subject,
      ),
    gets: (type: string, subject: string, timeoutMs?: number) =>
      until(() => receiver.about(subject).find((each) => each.type === type), timeoutMs),
  };
  const listener = await listen(async (request) => {
    receiver.requests.push(request);
    if (receiver.outage) return receiver.outage();
    const message = new Webhook(key).verify(request.body, request.headers);
    receiver.messages.push(message);
    receiver.onMessage?.(message);
    return { status: 200, body: 'ok' };
  });
  return Object.assign(receiver, listener);
}

export type Receiver = Awaited<ReturnType<typeof startReceiver>>;
