import { Readable } from 'node:stream';
import { LIMITS, ReplyTooLarge } from '..';

/** A middleware next to the SDK's HTTP handler, which has no limit of its own on a reply. */
export function limitReply<Input, Output extends { response: unknown }>(
  next: (input: Input) => Promise<Output>,
): (input: Input) => Promise<Output> {
  return async (input) => {
    const output = await next(input);
    const response = output.response as { body: Readable };
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of response.body as AsyncIterable<Buffer>) {
      if ((bytes += chunk.length) > LIMITS.replyBytes) throw new ReplyTooLarge('AWS');
      chunks.push(chunk);
    }
    response.body = Readable.from(chunks);
    return output;
  };
}
