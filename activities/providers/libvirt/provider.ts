import { join } from 'node:path/posix';
import pLimit from 'p-limit';
import { LIMITS } from '../../../model/limits';
import type { InstanceState } from '../../../model/phases';
import { nameTaken } from '../name-taken';
import { type Instance, type InstanceRequest, NoLog, type Provider, type ProviderContext } from '../provider';
import type { Attachment, LibvirtFields, LibvirtSettings } from '.';
import { capabilitiesIn, type Domain, domainIn, domainXml, HELD_NAMESPACE } from './domain';
import { assertNetworkRuns, assertPoolRuns, autostartWarning, poolFolder } from './host-checks';
import { type DomainStatus, GuestAgents, inspect, LIST_DOMAINS } from './inspection';
import { seedImage } from './seed';
import { type Command, Refusal, refusalsFail, Virsh } from './virsh';
import {
  backingPathIn,
  diskBytes,
  type Image,
  imageIn,
  isMachineVolume,
  ownerOf,
  type Volume,
  volumeNames,
  volumesIn,
  volumeXml,
} from './volumes';

/** libvirt with QEMU. An instance's ID is its domain's UUID, which is the machine's UID, so libvirt refuses a second. */
export class LibvirtProvider implements Provider<LibvirtFields> {
  readonly readLagMs = 0;
  private readonly virsh: Virsh;
  private readonly agents: GuestAgents;
  private readonly pool: string;
  /** libvirt refuses to look at a pool's folder again while it makes a volume there. */
  private readonly changingPool = pLimit(1);

  constructor(
    private readonly settings: LibvirtSettings,
    private readonly context: ProviderContext,
  ) {
    this.virsh = new Virsh(settings);
    this.agents = new GuestAgents(this.virsh);
    this.pool = settings.pool;
  }

  /** A host has no ID that lasts: without one in its firmware, libvirtd makes a new one at each start. */
  scope(): Promise<string> {
    return refusalsFail(
      this.context.limited('other', async () => {
        const [info] = await this.virsh.run(['pool-info', this.pool]);
        return `the storage pool ${this.pool} (${info.field('UUID')})`;
      }),
    );
  }

  async examine(): Promise<string> {
    const { pool } = this;
    const { network, bridge } = this.attachmentOf({});
    const [capabilities, poolXml, poolInfo, networkInfo] = await this.virsh.run(
      ['domcapabilities'],
      ['pool-dumpxml', pool],
      ['pool-info', pool],
      ['net-info', network ?? 'default'],
    );
    poolFolder(pool, poolXml);
    assertPoolRuns(pool, poolInfo);
    if (network) assertNetworkRuns(network, networkInfo);
    return [
      capabilitiesIn(capabilities.text()).type === 'qemu' ? 'no KVM, so guests are emulated and slow' : 'KVM',
      `pool ${pool} has ${poolInfo.field('Available')} free`,
      network ? `network ${network} is active` : `bridge ${bridge} is checked when a machine starts`,
      ...autostartWarning('pool', pool, poolInfo),
      ...(network ? autostartWarning('net', network, networkInfo) : []),
    ].join('; ');
  }

  /** The domain is defined last, so that every domain that a retry finds is whole. It is not started. */
  create(request: InstanceRequest<LibvirtFields>): Promise<string> {
    const { virsh, pool, context } = this;
    const { installation } = context;
    const { uid, name, fields } = request;
    const attachment = this.attachmentOf(fields);
    const create = async (): Promise<string> => {
      const [names, namesake, capabilities, poolXml, poolInfo, networkInfo] = await virsh.run(
        ['list', '--all', '--name'],
        ['dumpxml', name],
        ['domcapabilities'],
        ['pool-dumpxml', pool],
        ['pool-info', pool],
        ['net-info', attachment.network ?? 'default'],
      );
      if (names.lines().includes(name)) {
        const holder = this.uidOf(domainIn(namesake.text()));
        if (holder === uid) return uid;
        throw nameTaken(name, 'libvirt', holder);
      }
      const folder = poolFolder(pool, poolXml);
      assertPoolRuns(pool, poolInfo);
      if (attachment.network) assertNetworkRuns(attachment.network, networkInfo);

      await this.changingPool(() => this.createVolumes(request));
      const volumes = volumeNames(request, installation);
      const content = domainXml(request, {
        installation,
        pool,
        attachment,
        capabilities: capabilitiesIn(capabilities.text()),
        paths: {
          disk: join(folder, volumes.disk),
          seed: join(folder, volumes.seed),
          firmware: join(folder, volumes.firmware),
          console: this.settings.consoleLog ? join(folder, volumes.console) : undefined,
        },
      });
      (await virsh.run(['define', { content }]))[0].text();
      return uid;
    };
    return refusalsFail(context.limited('make', create));
  }

  /** The mark comes off last, so that a start that was cut short is made again. */
  start({ uid }: Instance): Promise<void> {
    const start = async (): Promise<void> => {
      if (!(await this.findDomain(uid))?.held) return;
      const [autostart, started, state] = await this.virsh.run(
        ['autostart', uid],
        ['start', uid],
        ['domstate', uid],
      );
      autostart.text();
      if (state.text().trim() === 'shut off') started.text();
      const unmark = ['metadata', uid, '--uri', HELD_NAMESPACE, '--remove'];
      (await this.virsh.run([...unmark, '--config'], [...unmark, '--live']))[0].text();
    };
    return refusalsFail(this.context.limited('make', start));
  }

  get(uid: string, id: string): Promise<Instance | undefined> {
    return this.context.limited('other', async () => {
      if (id !== uid) return undefined;
      const domain = await this.findDomain(uid);
      if (domain) return (await this.instancesOf([domain]))[0];
      const [volumes] = await this.virsh.run(['vol-list', this.pool]);
      return this.remnantsAmong(volumesIn(volumes)).find((remnant) => remnant.uid === uid);
    });
  }

  list(): Promise<Instance[]> {
    return this.context.limited('other', async () => {
      const [volumes, uuids] = await this.virsh.run(['vol-list', this.pool], LIST_DOMAINS);
      const domains = await inspect(this.virsh, uuids.lines());
      // The volumes of a domain that has lost its tags are still that domain's.
      const defined = new Set(domains.map(({ uuid }) => uuid));
      return [
        ...(await this.instancesOf(domains.filter((domain) => this.uidOf(domain)))),
        ...this.remnantsAmong(volumesIn(volumes)).filter(({ uid }) => !defined.has(uid)),
      ];
    });
  }

  otherInstallations(): Promise<string[]> {
    return this.context.limited('other', async () => {
      const [uuids] = await this.virsh.run(LIST_DOMAINS);
      const domains = await inspect(this.virsh, uuids.lines());
      return domains
        .flatMap(({ tags }) => tags.installation ?? [])
        .filter((tag) => tag !== this.context.installation);
    });
  }

  destroy({ uid }: Instance): Promise<void> {
    return this.context.limited('other', async () => {
      if (await this.findDomain(uid)) {
        // In this order, no late start can come between the two. Either is refused where there is nothing to do.
        const [undefine, destroy, left] = await this.virsh.run(
          ['undefine', uid, '--nvram', '--managed-save', '--snapshots-metadata', '--checkpoints-metadata'],
          ['destroy', uid],
          LIST_DOMAINS,
        );
        if (left.lines().includes(uid)) {
          const causes = [undefine, destroy].flatMap(({ error }) => error?.message ?? []);
          throw new Error(causes.join('. ') || `The domain ${uid} was defined again.`);
        }
      }
      await this.changingPool(() => this.deleteVolumes(uid));
    });
  }

  async log(instance: Instance): Promise<string> {
    if (!this.settings.consoleLog) {
      throw new NoLog(
        `Provider ${this.context.name} has consoleLog: false, so it keeps no log of a console.`,
      );
    }
    const volume = ['--pool', this.pool, '--vol', volumeNames(instance, this.context.installation).console];
    return this.context.limited('other', async () => {
      const [info] = await this.virsh.run(['vol-info', '--bytes', '--physical', ...volume]);
      const bytes = parseInt(info.field('Physical') ?? '0');
      if (bytes === 0) return '';
      const range = [
        '--offset',
        String(Math.max(0, bytes - LIMITS.logBytes)),
        '--length',
        String(LIMITS.logBytes),
      ];
      return (await this.virsh.run(['vol-download', ...volume, ...range, '--file', {}]))[0].text();
    });
  }

  private attachmentOf(fields: Attachment): Attachment {
    const { network, bridge } = fields.network || fields.bridge ? fields : this.settings;
    return bridge ? { bridge } : { network: network ?? 'default' };
  }

  private async createVolumes(request: InstanceRequest<LibvirtFields>): Promise<void> {
    const { pool } = this;
    const { image, existing } = await this.findImage(request.fields.image);
    const names = volumeNames(request, this.context.installation);
    const seed = seedImage(request);
    const wanted = {
      [names.disk]: volumeXml(names.disk, diskBytes(image, request.fields.diskSize), image),
      [names.seed]: volumeXml(names.seed, seed.length),
      ...(this.settings.consoleLog && { [names.console]: volumeXml(names.console, 0) }),
    };
    const replies = await this.virsh.run(
      ...Object.entries(wanted)
        .filter(([name]) => !existing.some((volume) => volume.name === name))
        .map(([, content]): Command => ['vol-create', pool, { content }]),
      ['vol-upload', '--pool', pool, '--vol', names.seed, '--file', { content: seed }],
    );
    for (const reply of replies) reply.text();
  }

  private async findImage(name: string): Promise<{ image: Image; existing: Volume[] }> {
    const { pool } = this;
    if (isMachineVolume(name)) {
      throw new Refusal(`The volume ${name} is a machine's, and cannot be an image.`);
    }
    // libvirt knows a file that was copied into the pool's folder only after a refresh.
    const [refreshed, volumes, xml] = await this.virsh.run(
      ['pool-refresh', pool],
      ['vol-list', pool],
      ['vol-dumpxml', '--pool', pool, '--vol', name],
    );
    const existing = volumesIn(volumes);
    if (existing.some((volume) => volume.name === name)) return { image: imageIn(xml.text()), existing };
    refreshed.text();
    throw new Refusal(
      `There is no volume ${name} in the storage pool ${pool}. List them: virsh vol-list ${pool}`,
    );
  }

  /** Deletes the volumes that have the machine's UID in their names, unless somebody else has come to use one. */
  private async deleteVolumes(uid: string): Promise<void> {
    const { virsh, pool } = this;
    // libvirt writes the firmware's variables and the older parts of a console log without noting them as volumes.
    const [refreshed, listed, uuids] = await virsh.run(
      ['pool-refresh', pool],
      ['vol-list', pool],
      LIST_DOMAINS,
    );
    refreshed.text();
    const volumes = volumesIn(listed);
    const own = volumes.filter((volume) => ownerOf(volume, this.context.installation)?.uid === uid);
    if (own.length === 0) return;

    const users = await this.usersOf(volumes, uuids.lines());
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

  private async findDomain(uid: string): Promise<DomainStatus | undefined> {
    const [domain] = await inspect(this.virsh, [uid]);
    if (!domain || this.uidOf(domain)) return domain;
    throw new Error(`The domain ${domain.name} lacks this machine's metadata, so Tenure leaves it alone.`);
  }

  /** The UID in its tags, if it is this provider's. A clone copies the tags, but not the UUID. */
  private uidOf({ uuid, tags }: Domain): string | undefined {
    const own =
      tags.installation === this.context.installation && tags.pool === this.pool && tags.uid === uuid;
    return own ? uuid : undefined;
  }

  private async instancesOf(domains: DomainStatus[]): Promise<Instance[]> {
    const addresses = await this.agents.addressesOf(domains);
    return domains.map((domain) => ({
      id: domain.uuid,
      uid: domain.uuid,
      name: domain.tags.name!,
      state: stateOf(domain),
      detail: domain.state,
      addresses: addresses.get(domain.uuid)!,
    }));
  }

  /** An instance for each machine that has any of these volumes, as it is when it has no domain. */
  private remnantsAmong(volumes: Volume[]): Instance[] {
    const remnants = new Map<string, Instance>();
    for (const volume of volumes) {
      const owner = ownerOf(volume, this.context.installation);
      if (!owner) continue;
      const detail = `without its domain, but has the volume ${volume.name}`;
      remnants.set(owner.uid, { ...owner, id: owner.uid, state: 'remnant', detail, addresses: [] });
    }
    return [...remnants.values()];
  }
}

function stateOf({ held, state }: DomainStatus): InstanceState {
  if (held) return 'held';
  if (/^(running|idle)/.test(state)) return 'running';
  return state === 'paused (starting up)' ? 'starting' : 'stopped';
}
