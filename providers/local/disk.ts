// Reads an instance's tags and its state from the folder that is its disk.
import { randomUUID } from 'node:crypto';
import { readdir, readFile, rename, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { codeOf, type Instance, type ProviderState, signalFifo } from '..';

/** An instance's installation and its machine's UID are in the path of its disk. */
interface Tags {
  uid?: string;
  name: string;
  pid: number;
  address?: string;
}

export async function readTags(disk: string): Promise<Tags | undefined> {
  const text = await unlessAbsent(readFile(join(disk, 'tags.json'), 'utf8'));
  return text ? (JSON.parse(text) as Tags) : undefined;
}

export async function writeTags(disk: string, tags: Tags): Promise<void> {
  const draft = join(disk, `tags.${randomUUID()}`);
  await writeFile(draft, JSON.stringify(tags));
  await rename(draft, join(disk, 'tags.json'));
}

export async function inspect(disk: string): Promise<Instance | undefined> {
  const entry = basename(disk);
  const uid = entry.slice(0, 36);
  const files = await unlessAbsent(readdir(disk));
  if (!files) return undefined;
  const tags = await readTags(disk);
  if (!tags) {
    return {
      id: entry,
      uid,
      name: '',
      state: 'leftoverDisk',
      detail: 'half made',
      addresses: [],
    };
  }

  const { name, pid, address } = tags;
  const [state, detail] = stateOf(signalFifo(join(disk, 'console')), files);
  return {
    id: String(pid),
    uid,
    name,
    state,
    detail,
    addresses: address && state === 'running' ? [address] : [],
    staticAddress: address ?? null,
  };
}

function stateOf(alive: boolean, files: string[]): [ProviderState, string] {
  if (!alive) return ['leftoverDisk', 'a disk whose process has ended'];
  if (files.includes('stopping')) return ['terminating', 'shutting down'];
  if (files.includes('booted')) return ['running', 'running'];
  return files.includes('started') ? ['starting', 'booting'] : ['neverStarted', 'on hold'];
}

export function unlessAbsent<Result>(reading: Promise<Result>): Promise<Result | undefined> {
  return reading.catch((error: unknown) => {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  });
}
