import { types } from 'node:util';
import { redact } from '../../io/sanitize';
import { messageOf, sentenceOf } from '../../model/problem';
import { shortened } from '../../model/text';
import type { Instance } from '../interface';

const MOST_ADDRESSES = 16;
const LONGEST = { id: 512, name: 253, detail: 600, message: 2_000 };

/**
 * What a platform says about an instance is stored with its machine. This limits its size, and removes any quoted user
 * data.
 */
export function boundedInstance<Seen extends Omit<Instance, 'uid'>>(instance: Seen): Seen {
  const { id, name, detail, addresses } = instance;
  if (id.length > LONGEST.id) {
    throw new Error(`The provider gives an instance an ID of over ${LONGEST.id} characters.`);
  }
  return {
    ...instance,
    name: name.slice(0, LONGEST.name),
    // Most details are one word, and a list has thousands.
    detail:
      detail.length < 20 ? detail : shortened(redact(detail.slice(0, 2 * LONGEST.detail)), LONGEST.detail),
    addresses: addresses.filter((address) => address.length <= LONGEST.name).slice(0, MOST_ADDRESSES),
  };
}

/** Does the same for an error's message, and keeps the error's class. */
export function boundedError(error: unknown): unknown {
  if (!types.isNativeError(error)) return new Error(redact(sentenceOf(error)));
  const message = shortened(redact(messageOf(error).slice(0, 2 * LONGEST.message)), LONGEST.message);
  return Object.defineProperty(error, 'message', { value: message, configurable: true, writable: true });
}
