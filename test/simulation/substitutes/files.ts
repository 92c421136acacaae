// Node's own functions finish whenever a thread does. These finish at once, and so at the same point of every run.
import * as fs from 'node:fs';

/** The files below this folder are in memory, so that its path is the same on every computer. */
export const MEMORY = '/simulated';

export const filesInMemory = new Map<string, string>();

const contents = new Map<string, { text: string; ino: number }>();

function textIn(path: string) {
  const text = filesInMemory.get(path);
  if (text === undefined) {
    throw Object.assign(new Error(`ENOENT: no such file, open '${path}'`), { code: 'ENOENT' });
  }
  return text;
}

export async function readFile(path: string, encoding?: BufferEncoding) {
  if (!path.startsWith(MEMORY)) return fs.readFileSync(path, encoding);
  const text = textIn(path);
  return encoding ? text : Buffer.from(text);
}

const atOnce =
  <Args extends unknown[], Result>(call: (...args: Args) => Result) =>
  async (...args: Args) =>
    call(...args);

/** Like `atOnce`, with another function for a path in memory. There a folder exists for as long as it has files. */
const orInMemory =
  <Args extends unknown[]>(
    onDisk: (path: string, ...args: Args) => unknown,
    call: (path: string) => unknown,
  ) =>
  async (path: string, ...args: Args) =>
    path.startsWith(MEMORY) ? call(path) : onDisk(path, ...args);

function namesIn(folder: string) {
  const below = [...filesInMemory.keys()].filter((path) => path.startsWith(`${folder}/`));
  return [...new Set(below.map((path) => path.slice(folder.length + 1).split('/')[0]))];
}

/** A file in memory has no times. Each content that it is given counts as a file of its own instead. */
function statInMemory(path: string) {
  const text = textIn(path);
  const known = contents.get(path);
  const ino = (known?.ino ?? 0) + (known?.text === text ? 0 : 1);
  contents.set(path, { text, ino });
  return { ino, size: text.length };
}

/** It is only for reading, and has the whole file at the first read. */
export async function open(path: string) {
  const isFolder = !path.startsWith(MEMORY) && fs.statSync(path).isDirectory();
  const buffer = isFolder ? Buffer.alloc(0) : ((await readFile(path)) as Buffer);
  return {
    read: async () => ({ buffer }),
    stat: async () => ({ size: buffer.length }),
    sync: async () => {},
    close: async () => {},
  };
}

export const { constants } = fs;
export const access = orInMemory(fs.accessSync, () => {});
export const chmod = atOnce(fs.chmodSync);
export const link = atOnce(fs.linkSync);
export const lstat = atOnce(fs.lstatSync);
export const mkdir = orInMemory(fs.mkdirSync, () => {});
export const mkdtemp = atOnce(fs.mkdtempSync);
export const readdir = orInMemory(fs.readdirSync, namesIn);
export const rename = atOnce(fs.renameSync);
export const rm = orInMemory(fs.rmSync, (path) => filesInMemory.delete(path));
export const stat = orInMemory(fs.statSync, statInMemory);
export const statfs = atOnce(fs.statfsSync);
export const writeFile = atOnce(fs.writeFileSync);
