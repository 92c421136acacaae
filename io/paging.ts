import { LIMITS } from '../model/limits';
import { codeOf } from '../model/problem';

/** Follows a list from page to page. A server that repeats a position, or never ends, is an error and not a loop. */
export async function allPages<Item>(
  server: string,
  read: (position: string | undefined) => Promise<{ items: Item[]; next?: string | null }>,
): Promise<Item[]> {
  const all: Item[] = [];
  const positions = new Set<string>();
  for (let position: string | undefined; ;) {
    const { items, next } = await read(position);
    for (const item of items) all.push(item);
    if (!next) return all;
    if (positions.has(next)) throw new Error(`${server} gives the same page of a list again and again.`);
    if (positions.add(next).size >= LIMITS.pages) {
      throw new Error(`${server} gives a list of over ${LIMITS.pages} pages.`);
    }
    position = next;
  }
}

/** A reply was cut off at {@link LIMITS.replyBytes}. A list may fit in smaller pages. */
export class ReplyTooLarge extends Error {
  constructor(server: string) {
    super(`${server} answered with more than the ${LIMITS.replyBytes / 2 ** 20} MiB that Tenure reads.`);
  }
}

/** Whether undici has cut a reply off at its agent's `maxResponseSize`. */
export const wasCutOff = (error: unknown): boolean => codeOf(error) === 'UND_ERR_RES_EXCEEDED_MAX_SIZE';
