// A snapshot's file has the layout of a sealed one, which the real code reads, and is not encrypted.
import { keyId } from '../../../io/key-id';
import type * as real from '../../../io/snapshots/sealed';
import { bytesOf, textOf } from './snapshot-folder';

/** It stands for the nonce before the content, and for the tag after it. */
const PADDING = '.'.repeat(16);
const FILE = /^age\S+\n-> tenure (\w+)\n\n(?:-> tenure-note \w+\n(.*)\n)?--- \n\.{16}(.*)\.{16}$/;

export const writeSnapshot: typeof real.writeSnapshot = async (store, path, plain, { key, note, signal }) => {
  const stanzas = `-> tenure ${keyId(key)}\n\n${note ? `-> tenure-note ${note.label}\n${note.text}\n` : ''}`;
  const text = `age-encryption.org/v1\n${stanzas}--- \n${PADDING}${await textOf(plain)}${PADDING}`;
  await store.write(path, bytesOf(text), { verify: async () => {}, signal });
};

export const openSnapshot: typeof real.openSnapshot = async (store, path, keys) => {
  const [, id, note, content] = FILE.exec(await textOf(store.read(path))) ?? [];
  if (!content) throw new Error('Its file is damaged or cut off.');
  if (!keys.some((key) => keyId(key) === id)) throw new Error('The snapshot is sealed with another key.');
  return { plain: bytesOf(content), note, close() {} };
};

export async function sealPlainSnapshots() {}
