import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, mkdirSync, readdirSync } from 'node:fs';
import { mkdir, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import {
  type AdoptRequest,
  codeOf,
  type DiscoveredInstance,
  type Instance,
  type InstanceRequest,
  makeFifo,
  milliseconds,
  NoCapacity,
  NOT_FOUND,
  type NotFound,
  openFifo,
  type Provider,
  type ProviderContext,
  signalFifo,
} from '..';
import { inspect, readTags, unlessAbsent, writeTags } from './disk';
import type { LocalFields, LocalOptions } from './schema';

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
    reboot) rm -f booted; echo >> reboots; (sleep "$1"; : > booted) 3<&- & ;;
    stop) shut_down "$@" ;;
  esac
done`;

/** The folder, beside those of the installations, for the instances that belong to none. */
const UNOWNED = 'unowned';

/** Each instance is a detached shell process with a folder as its disk. Its ID is the process ID. */
export class LocalProvider implements Provider<LocalFields> {
  readonly readLagMs = 0;
  private readonly folder: string;
  private readonly unowned: string;

  constructor(
    private readonly settings: LocalOptions,
    private readonly context: ProviderContext,
  ) {
    this.folder = join(context.dataDir, 'instances', context.installation, context.name);
    this.unowned = join(context.dataDir, 'instances', UNOWNED, context.name);
  }

  accountId(): Promise<string> {
    return Promise.resolve(`the folder ${this.folder}`);
  }

  create({
    uid,
    name,
    labels,
    fields,
    userData,
    staticAddress,
  }: InstanceRequest<LocalFields>): Promise<string> {
    return this.context.limited('create', async () => {
      // The UID comes first in the folder's name, so that even a half-made disk is found by it.
      const draft = join(this.folder, `${uid}.${randomBytes(4).toString('hex')}`);
      this.makeDisk(draft);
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
          staticAddress?.address ??
          (fields.network === 'dhcp' ? `127.${(pid >> 16) + 1}.${(pid >> 8) & 255}.${pid & 255}` : undefined);
        let order = '';
        try {
          await writeTags(draft, { uid, name, pid, address });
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

  /** It does not wait for anything, so that the creates of one process cannot pass the capacity together. */
  private makeDisk(disk: string): void {
    const { capacity } = this.settings;
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    if (capacity !== undefined && readdirSync(this.folder).length >= capacity) {
      throw new NoCapacity(`Provider ${this.context.name} is at its capacity of ${capacity}.`);
    }
    mkdirSync(disk, { mode: 0o700 });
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
    return (await this.allDisks())
      .map(({ installation }) => installation)
      .filter((tag) => tag !== this.context.installation && tag !== UNOWNED);
  }

  async reboot(instance: Instance): Promise<void> {
    const disk = await this.diskOf(instance);
    if (!disk) return;
    // The instance reads as starting from this call on, however late its process gets to run.
    await rm(join(disk, 'booted'), { force: true });
    signalFifo(join(disk, 'console'), 'reboot\n');
  }

  discover(id?: string): Promise<DiscoveredInstance[]> {
    return this.context.limited('other', async () => {
      const unowned = id && /^\d+$/.test(id) && (await inspect(join(this.unowned, id)));
      if (unowned && unowned.state !== 'leftoverDisk') return [unowned];
      const found: DiscoveredInstance[] = [];
      for (const { installation, disk } of await this.allDisks()) {
        const instance = await inspect(disk);
        if (!instance || instance.id !== (id ?? instance.id)) continue;
        const owner = { uid: instance.uid, isOurs: installation === this.context.installation };
        found.push({ ...instance, owner: installation === UNOWNED ? undefined : owner });
      }
      return found;
    });
  }

  /** The move is the mark. It succeeds for only one machine, and the process keeps its folder through it. */
  async adopt({ id, uid, name }: AdoptRequest): Promise<void> {
    const disk = join(this.folder, `${uid}.${id}`);
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    await unlessAbsent(rename(join(this.unowned, id), disk));
    const tags = await readTags(disk);
    if (tags) await writeTags(disk, { ...tags, uid, name });
  }

  async release(uid: string, id: string): Promise<void> {
    const disk = await this.diskOf({ uid, id });
    const tags = disk && (await readTags(disk));
    if (!tags) return;
    const target = join(this.unowned, id);
    await mkdir(this.unowned, { recursive: true, mode: 0o700 });
    // An earlier instance, whose process has ended, may have had the same process ID.
    if ((await inspect(target))?.state === 'leftoverDisk') await rm(target, { recursive: true });
    await rename(disk, target);
    await writeTags(target, { ...tags, uid: undefined });
  }

  private async allDisks(): Promise<{ installation: string; disk: string }[]> {
    const root = join(this.context.dataDir, 'instances');
    const disks = [];
    for (const installation of (await unlessAbsent(readdir(root))) ?? []) {
      const folder = join(root, installation, this.context.name);
      for (const entry of (await unlessAbsent(readdir(folder))) ?? []) {
        disks.push({ installation, disk: join(folder, entry) });
      }
    }
    return disks;
  }

  async destroy(instance: Instance): Promise<void> {
    const disk = await this.diskOf(instance);
    if (!disk) return;
    // Only a process that has the console open is certain to be this instance, because process IDs are reused.
    if (signalFifo(join(disk, 'console'), 'stop\n') && /^\d+$/.test(instance.id)) wake(Number(instance.id));
    else await rm(disk, { recursive: true, force: true });
  }

  private async diskOf({ uid, id }: Pick<Instance, 'uid' | 'id'>): Promise<string | undefined> {
    return (await this.read(uid)).find(({ instance }) => instance.id === id)?.disk;
  }

  private read(uidPrefix: string): Promise<{ disk: string; instance: Instance }[]> {
    return this.context.limited('other', async () => {
      const found = [];
      for (const entry of (await unlessAbsent(readdir(this.folder))) ?? []) {
        if (!entry.startsWith(uidPrefix) || !/^[0-9a-f-]{36}\./.test(entry)) continue;
        const disk = join(this.folder, entry);
        const instance = await inspect(disk);
        if (instance) found.push({ disk, instance });
      }
      return found;
    });
  }
}

/** Resumes the process, because a paused one would never read the command. */
function wake(pid: number): void {
  try {
    process.kill(pid, 'SIGCONT');
  } catch (error) {
    if (codeOf(error) !== 'ESRCH') throw error;
  }
}
