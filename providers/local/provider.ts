import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { closeSync } from 'node:fs';
import { mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import {
  codeOf,
  type Instance,
  type InstanceRequest,
  makeFifo,
  milliseconds,
  NOT_FOUND,
  type NotFound,
  openFifo,
  type Provider,
  type ProviderContext,
  type ProviderState,
  signalFifo,
} from '..';
import type { LocalFields } from './schema';

/**
 * The script that an instance runs. It reads commands from its console, which is a named pipe, and shows its state as
 * files. It first waits for `ready`, so that it exits by itself if Tenure dies during the create.
 */
const GUEST = `
read -r ready || exit
shut_down() { : > stopping; sleep "$2" 3<&-; trap - TERM; kill 0; }
trap 'shut_down "$@"' TERM
while :; do
  read -r order <&3 || continue
  case $order in
    start) [ -e started ] || { : > started; (sleep "$1"; : > booted) 3<&- & } ;;
    stop) shut_down "$@" ;;
  esac
done`;

interface Tags {
  uid: string;
  name: string;
  pid: number;
  address?: string;
}

/** Each instance is a detached shell process with a folder as its disk. Its ID is the process ID. */
export class LocalProvider implements Provider<LocalFields> {
  readonly readLagMs = 0;
  private readonly folder: string;

  constructor(private readonly context: ProviderContext) {
    this.folder = join(context.dataDir, 'instances', context.installation, context.name);
  }

  accountId(): Promise<string> {
    return Promise.resolve(`the folder ${this.folder}`);
  }

  create({ uid, name, labels, fields, userData }: InstanceRequest<LocalFields>): Promise<string> {
    return this.context.limited('create', async () => {
      // The UID comes first in the folder's name, so that even a half-made disk is found by it.
      const draft = join(this.folder, `${uid}.${randomBytes(4).toString('hex')}`);
      await mkdir(draft, { recursive: true, mode: 0o700 });
      try {
        await writeFile(join(draft, 'labels.json'), JSON.stringify(labels));
        if (userData !== undefined) await writeFile(join(draft, 'user-data'), userData, { mode: 0o600 });
        await makeFifo(join(draft, 'console'));

        const seconds = [fields.bootDelay, fields.shutdownDelay].map((delay) =>
          String(milliseconds(delay) / 1000),
        );
        const console = openFifo(join(draft, 'console'));
        const guest = spawn('/bin/sh', ['-c', GUEST, `tenure-instance-${name}`, ...seconds], {
          cwd: draft,
          env: { PATH: process.env.PATH },
          detached: true,
          stdio: ['pipe', 'ignore', 'ignore', console],
        });
        closeSync(console);
        await once(guest, 'spawn');
        guest.unref();

        const pid = guest.pid!;
        const address =
          fields.network === 'dhcp' ? `127.${(pid >> 16) + 1}.${(pid >> 8) & 255}.${pid & 255}` : undefined;
        let order = '';
        try {
          await writeFile(
            join(draft, 'tags.new'),
            JSON.stringify({ uid, name, pid, address } satisfies Tags),
          );
          await rename(join(draft, 'tags.new'), join(draft, 'tags.json'));
          order = 'ready\n';
        } finally {
          guest.stdin!.on('error', () => {}).end(order);
        }
        return String(pid);
      } catch (error) {
        await rm(draft, { recursive: true, force: true });
        throw error;
      }
    });
  }

  async start(instance: Instance): Promise<void> {
    const disk = await this.diskOf(instance);
    if (disk) signalFifo(join(disk, 'console'), 'start\n');
  }

  async get(uid: string, id: string): Promise<Instance | NotFound> {
    return (await this.read(uid)).find(({ instance }) => instance.id === id)?.instance ?? NOT_FOUND;
  }

  async list(): Promise<Instance[]> {
    return (await this.read('')).map(({ instance }) => instance);
  }

  async otherInstallations(): Promise<string[]> {
    const { dataDir, installation, name } = this.context;
    const tags: string[] = [];
    for (const other of (await unlessAbsent(readdir(join(dataDir, 'instances')))) ?? []) {
      const disks =
        other === installation ? [] : await unlessAbsent(readdir(join(dataDir, 'instances', other, name)));
      tags.push(...(disks ?? []).map(() => other));
    }
    return tags;
  }

  async destroy(instance: Instance): Promise<void> {
    const disk = await this.diskOf(instance);
    if (!disk) return;
    // Only a process that has the console open is certain to be this instance, because process IDs are reused.
    if (signalFifo(join(disk, 'console'), 'stop\n') && /^\d+$/.test(instance.id)) wake(Number(instance.id));
    else await rm(disk, { recursive: true, force: true });
  }

  private async diskOf({ uid, id }: Instance): Promise<string | undefined> {
    return (await this.read(uid)).find(({ instance }) => instance.id === id)?.disk;
  }

  private read(uidPrefix: string): Promise<{ disk: string; instance: Instance }[]> {
    return this.context.limited('other', async () => {
      const found = [];
      for (const entry of (await unlessAbsent(readdir(this.folder))) ?? []) {
        if (!entry.startsWith(uidPrefix) || !/^[0-9a-f-]{36}\./.test(entry)) continue;
        const disk = join(this.folder, entry);
        const instance = await inspect(disk, entry);
        if (instance) found.push({ disk, instance });
      }
      return found;
    });
  }
}

async function inspect(disk: string, entry: string): Promise<Instance | undefined> {
  const files = await unlessAbsent(readdir(disk));
  if (!files) return undefined;
  const text = await unlessAbsent(readFile(join(disk, 'tags.json'), 'utf8'));
  if (!text) {
    return {
      id: entry,
      uid: entry.slice(0, 36),
      name: '',
      state: 'leftoverDisk',
      detail: 'half made',
      addresses: [],
    };
  }

  const { uid, name, pid, address } = JSON.parse(text) as Tags;
  const [state, detail] = stateOf(signalFifo(join(disk, 'console')), files);
  return {
    id: String(pid),
    uid,
    name,
    state,
    detail,
    addresses: address && state === 'running' ? [address] : [],
  };
}

function stateOf(alive: boolean, files: string[]): [ProviderState, string] {
  if (!alive) return ['leftoverDisk', 'a disk whose process has ended'];
  if (files.includes('stopping')) return ['terminating', 'shutting down'];
  if (files.includes('booted')) return ['running', 'running'];
  return files.includes('started') ? ['starting', 'booting'] : ['neverStarted', 'on hold'];
}

/** Resumes the process, because a paused one would never read the command. */
function wake(pid: number): void {
  try {
    process.kill(pid, 'SIGCONT');
  } catch (error) {
    if (codeOf(error) !== 'ESRCH') throw error;
  }
}

function unlessAbsent<Result>(reading: Promise<Result>): Promise<Result | undefined> {
  return reading.catch((error: unknown) => {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  });
}
