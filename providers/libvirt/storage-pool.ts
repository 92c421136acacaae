import pLimit from 'p-limit';
import {
  DeletionProtected,
  type Instance,
  type InstanceRequest,
  LIMITS,
  NETWORK_CONFIG_AT,
  seedImage,
  sourceIsMachine,
  staticAddressIn,
} from '..';
import type { Domain } from './domain';
import { inspect, LIST_DOMAINS } from './inspection';
import type { LibvirtFields, LibvirtOptions } from './schema';
import { type Command, Refusal, Virsh } from './virsh';
import {
  backingPathIn,
  diskBytes,
  type Image,
  imageIn,
  isMachineVolume,
  type Owner,
  ownerOf,
  type Volume,
  volumeNames,
  volumesIn,
  volumeXml,
} from './volumes';

/** Copying an image takes longer than any other call. */
const COPY_TIMEOUT = '8m';

/** QEMU's words if another process has a disk open. */
const LOCKED = /Failed to get .*lock|Is another process using the image/i;
/** qemu-img finds these faults only once it has the lock. A guest can have none of them while it runs. */
const UNUSABLE = /Could not open backing|not in qcow2 format|Image is corrupt/i;
/** libvirt's words for a disk whose file is larger than its capacity. It says them before it tries the lock. */
const FULL = /below existing allocation/;
const MEBIBYTE = 2 ** 20;

/** The volumes of this installation's machines in one of libvirt's storage pools. */
export class StoragePool {
  private readonly pool: string;
  /** libvirt refuses to refresh a pool while it creates a volume there, so changes run one at a time. */
  private readonly exclusively = pLimit(1);

  constructor(
    private readonly virsh: Virsh,
    private readonly settings: LibvirtOptions,
    private readonly installation: string,
  ) {
    this.pool = settings.pool;
  }

  createVolumes(request: InstanceRequest<LibvirtFields>): Promise<void> {
    return this.exclusively(() => this.create(request));
  }

  deleteVolumes(uid: string): Promise<void> {
    return this.exclusively(() => this.delete((volume) => ownerOf(volume, this.installation)?.uid === uid));
  }

  /** Deletes the volumes of a stopped, adopted domain: the disks in its tags, and any that Tenure once made for it. */
  deleteAdopted({ uuid, tags, writable }: Domain): Promise<void> {
    const disks = (JSON.parse(tags.disks ?? '[]') as string[]).filter((source) => writable.includes(source));
    const isOwn = ({ name, path }: Volume): boolean =>
      disks.includes(path) || disks.includes(name) || (isMachineVolume(name) && name.includes(uuid));
    return this.exclusively(() => this.delete(isOwn, uuid));
  }

  /** Returns those of the sources that are not volumes of this pool. */
  outside(sources: string[]): Promise<string[]> {
    return this.exclusively(async () => {
      const [, listed] = await this.virsh.run(['pool-refresh', this.pool], ['vol-list', this.pool]);
      const known = volumesIn(listed).flatMap(({ name, path }) => [name, path]);
      return sources.filter((source) => !known.includes(source));
    });
  }

  /** Returns the end of the volume to which the machine's console is logged. */
  async readConsole(owner: Owner): Promise<string> {
    const volume = ['--pool', this.pool, '--vol', volumeNames(owner, this.installation).console];
    const [info] = await this.virsh.run(['vol-info', '--bytes', '--physical', ...volume]);
    const bytes = parseInt(info.field('Physical') ?? '0');
    if (bytes === 0) return '';
    const offset = Math.max(0, bytes - LIMITS.logBytes);
    const range = ['--offset', String(offset), '--length', String(LIMITS.logBytes)];
    return (await this.virsh.run(['vol-download', ...volume, ...range, '--file', {}]))[0].text();
  }

  /** Reads a machine's static address back from its seed. Returns nothing if the seed cannot be read. */
  async readStaticAddress(owner: Owner): Promise<string | null | undefined> {
    const volume = ['--pool', this.pool, '--vol', volumeNames(owner, this.installation).seed];
    const range = [
      '--offset',
      String(NETWORK_CONFIG_AT.offset),
      '--length',
      String(NETWORK_CONFIG_AT.length),
    ];
    const [seed] = await this.virsh.run(['vol-download', ...volume, ...range, '--file', {}]);
    return seed.error ? undefined : staticAddressIn(owner.uid, seed.text());
  }

  private async create(request: InstanceRequest<LibvirtFields>): Promise<void> {
    const { pool } = this;
    const { image, existing } = await this.findImage(request.fields.image);
    const names = volumeNames(request, this.installation);
    const seed = seedImage(request);
    const exists = (name: string): boolean => existing.some((volume) => volume.name === name);
    // The seed is made after the disk, so a disk without one may be a copy that was cut short.
    if (!exists(names.seed) || !exists(names.disk)) {
      if (exists(names.disk)) {
        (await this.virsh.run(['vol-delete', '--pool', pool, '--vol', names.disk]))[0].text();
      }
      await this.createDisk(names.disk, image, request.fields);
    }
    const wanted = {
      [names.seed]: volumeXml(names.seed, seed.length),
      ...(this.settings.consoleLog && { [names.console]: volumeXml(names.console, 0) }),
    };
    const replies = await this.virsh.run(
      ...Object.entries(wanted)
        .filter(([name]) => !exists(name))
        .map(([, content]): Command => ['vol-create', pool, { content }]),
      ['vol-upload', '--pool', pool, '--vol', names.seed, '--file', { content: seed }],
    );
    for (const reply of replies) reply.text();
  }

  /** Nothing keeps an image from being changed or deleted, so only a linked clone depends on it. */
  private async createDisk(name: string, image: Image, fields: LibvirtFields): Promise<void> {
    const { pool } = this;
    const bytes = diskBytes(image, fields.diskSize);
    if (fields.linkedClone) {
      (await this.virsh.run(['vol-create', pool, { content: volumeXml(name, bytes, image) }]))[0].text();
      return;
    }
    const replies = await new Virsh({ ...this.settings, timeout: COPY_TIMEOUT }).run(
      [
        'vol-create-from',
        pool,
        { content: volumeXml(name, image.bytes) },
        '--inputpool',
        pool,
        '--vol',
        fields.image,
      ],
      ['vol-resize', '--pool', pool, '--vol', name, '--capacity', String(bytes)],
    );
    for (const reply of replies) reply.text();
  }

  private async findImage(name: string): Promise<{ image: Image; existing: Volume[] }> {
    const { pool } = this;
    if (isMachineVolume(name)) throw sourceIsMachine(`The volume ${name}`);
    // libvirt knows a file that was copied into the pool's folder only after a refresh.
    const [refreshed, volumes, xml, uuids] = await this.virsh.run(
      ['pool-refresh', pool],
      ['vol-list', pool],
      ['vol-dumpxml', '--pool', pool, '--vol', name],
      LIST_DOMAINS,
    );
    const existing = volumesIn(volumes);
    if (existing.some((volume) => volume.name === name)) {
      const image = imageIn(xml.text());
      // The disks of an adopted machine, and those that were attached later, can have any name.
      const disks = (await inspect(this.virsh, uuids.lines())).flatMap(({ tags, writable }) =>
        tags.uid ? writable : [],
      );
      if (disks.includes(image.path) || disks.includes(name)) throw sourceIsMachine(`The volume ${name}`);
      return { image, existing };
    }
    refreshed.text();
    throw new Refusal(
      `There is no volume ${name} in the storage pool ${pool}. List them: virsh vol-list ${pool}`,
    );
  }

  /** Deletes a machine's volumes, unless somebody else has come to use one. `domain` is its own, if that still exists. */
  private async delete(isOwn: (volume: Volume) => boolean, domain?: string): Promise<void> {
    const { virsh, pool } = this;
    // libvirt writes the firmware's variables and the older parts of a console log without noting them as volumes.
    const [refreshed, listed, uuids] = await virsh.run(
      ['pool-refresh', pool],
      ['vol-list', pool],
      LIST_DOMAINS,
    );
    refreshed.text();
    const volumes = volumesIn(listed);
    const own = volumes.filter(isOwn);
    if (own.length === 0) return;

    const users = await this.usersOf(
      volumes,
      uuids.lines().filter((uuid) => uuid !== domain),
    );
    const userOf = ({ name, path }: Volume): string | undefined => users.get(path) ?? users.get(name);
    const unused = own.filter((volume) => !userOf(volume));
    const replies = await virsh.run(
      ...unused.map(({ name }) => ['vol-delete', '--pool', pool, '--vol', name]),
      ['vol-list', pool],
    );
    const remaining = new Set(volumesIn(replies.at(-1)!).map(({ name }) => name));
    for (const [index, { name }] of unused.entries()) if (remaining.has(name)) replies[index]!.text();

    const used = own.find(userOf);
    if (used) {
      throw new Error(
        `The volume ${used.name} is in use by ${userOf(used)}. Tenure deletes it when that has ended.`,
      );
    }
  }

  /** What uses each file: a domain that has it as a disk, or a volume that has it as its backing store. */
  private async usersOf(volumes: Volume[], uuids: string[]): Promise<Map<string, string>> {
    const users = new Map<string, string>();
    for (const { name, sources } of await inspect(this.virsh, uuids)) {
      for (const source of sources) users.set(source, `the domain ${name}`);
    }
    const foreign = volumes.filter(({ name }) => !isMachineVolume(name));
    const replies = await this.virsh.run(
      ...foreign.map(({ name }) => ['vol-dumpxml', '--pool', this.pool, '--vol', name]),
    );
    for (const [index, reply] of replies.entries()) {
      const backing = backingPathIn(reply.text());
      if (backing) users.set(backing, `the volume ${foreign[index]!.name}, as its backing store`);
    }
    return users;
  }

  /** Returns what is left of a machine that has no domain here, after a check that its guest runs nowhere else. */
  async leftoverOf(uid: string): Promise<Instance | undefined> {
    const { virsh, pool, installation } = this;
    const [listed] = await virsh.run(['vol-list', pool]);
    const volumes = volumesIn(listed);
    const leftover = this.leftoversAmong(volumes).find((each) => each.uid === uid);
    if (leftover?.state !== 'leftoverDisk') return leftover;
    const names = volumeNames(leftover, installation);
    const disk = volumes.find(({ name }) => name === names.disk);
    if (!disk || !(await this.isOpen(disk))) return leftover;
    // A domain of this hypervisor that has the disk is named by the delete, for as long as it has it.
    const users = await this.usersOf(volumes, (await virsh.run(LIST_DOMAINS))[0].lines());
    if (users.has(disk.path) || users.has(disk.name)) return leftover;
    // The lock goes whenever the guest is switched off, so the finding is stored.
    (await virsh.run(['vol-create', pool, { content: volumeXml(names.moved, 0) }]))[0].text();
    return this.moved(leftover);
  }

  /** Throws if a machine that has no domain here has been seen to use its disk. */
  async assertNotMoved(uid: string): Promise<void> {
    const leftover = await this.leftoverOf(uid);
    if (!leftover || leftover.state === 'leftoverDisk') return;
    const { moved } = volumeNames(leftover, this.installation);
    throw new DeletionProtected(
      `The VM ${leftover.name} is ${leftover.detail}. Migrate it back, or delete its machine with --abandon. If nothing needs the disk now, run: virsh vol-delete --pool ${this.pool} ${moved}`,
    );
  }

  /**
   * QEMU locks its disks, also over shared storage. libvirt shows no locks, but runs qemu-img for a resize, which needs
   * the same lock. A resize by nothing changes nothing, and a full disk grows by no more than its file has.
   */
  private async isOpen({ name }: Volume): Promise<boolean> {
    const volume = ['--pool', this.pool, '--vol', name];
    let [{ error }] = await this.virsh.run([
      'vol-resize',
      ...volume,
      '--capacity',
      '0',
      '--delta',
      '--shrink',
    ]);
    if (error && FULL.test(error.message)) {
      const [info] = await this.virsh.run(['vol-info', '--bytes', ...volume]);
      const bytes = Math.ceil(parseInt(info.field('Allocation')!) / MEBIBYTE) * MEBIBYTE;
      [{ error }] = await this.virsh.run(['vol-resize', ...volume, '--capacity', String(bytes)]);
    }
    if (!error) return false;
    if (LOCKED.test(error.message)) return true;
    if (UNUSABLE.test(error.message)) return false;
    throw new Error(`Cannot tell whether the volume ${name} is in use. ${error.message}`);
  }

  private moved({ name, uid }: Owner): Instance {
    const detail = 'without its domain, but its disk has been in use since, probably on another hypervisor';
    return { id: uid, uid, name, state: 'stopped', detail, addresses: [] };
  }

  /** Returns an instance for each machine that owns any of these volumes. It is a `leftoverDisk` unless it has moved. */
  leftoversAmong(volumes: Volume[]): Instance[] {
    const leftovers = new Map<string, Instance>();
    for (const volume of volumes) {
      const owner = ownerOf(volume, this.installation);
      if (!owner || leftovers.get(owner.uid)?.state === 'stopped') continue;
      if (volume.name === volumeNames(owner, this.installation).moved) {
        leftovers.set(owner.uid, this.moved(owner));
        continue;
      }
      const detail = `without its domain, but has the volume ${volume.name}`;
      leftovers.set(owner.uid, { ...owner, id: owner.uid, state: 'leftoverDisk', detail, addresses: [] });
    }
    return [...leftovers.values()];
  }
}
