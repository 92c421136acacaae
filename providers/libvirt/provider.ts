import { AsyncResource } from 'node:async_hooks';
import { join } from 'node:path/posix';
import pLimit from 'p-limit';
import {
  type AdoptRequest,
  DeletionProtected,
  type DiscoveredInstance,
  type Instance,
  type InstanceRequest,
  milliseconds,
  nameTaken,
  NoLog,
  NOT_FOUND,
  type NotFound,
  PermanentError,
  type Provider,
  type ProviderContext,
  whenDequeued,
} from '..';
import { writeXml } from '../xml/document';
import {
  capabilitiesIn,
  type Domain,
  domainIn,
  domainXml,
  NEVER_STARTED_NAMESPACE,
  taggedAddress,
  taggedUid,
  TAGS_NAMESPACE,
} from './domain';
import { assertNetworkRuns, assertPoolRuns, autostartWarning, poolFolder } from './host-checks';
import { type DomainStatus, GuestAgents, inspect, LIST_DOMAINS } from './inspection';
import type { Attachment, LibvirtFields, LibvirtOptions } from './schema';
import { stateOf, wasMigrated } from './states';
import { StoragePool } from './storage-pool';
import { failOnRefusal, Virsh } from './virsh';
import { volumeNames, volumesIn } from './volumes';

/** libvirt with QEMU. An instance's ID is its domain's UUID. A new one gets the machine's UID, so libvirt refuses a second. */
export class LibvirtProvider implements Provider<LibvirtFields> {
  readonly readLagMs = 0;
  readonly callTimeoutMs: number;
  private readonly virsh: Virsh;
  private readonly agents: GuestAgents;
  private readonly pool: string;
  private readonly storage: StoragePool;
  private readonly copies = pLimit(1);

  constructor(
    private readonly settings: LibvirtOptions,
    private readonly context: ProviderContext,
  ) {
    this.callTimeoutMs = milliseconds(settings.timeout);
    this.virsh = new Virsh(settings);
    this.agents = new GuestAgents(this.virsh, context.clock);
    this.pool = settings.pool;
    this.storage = new StoragePool(this.virsh, settings, context.installation);
  }

  /**
   * The storage pool identifies the account. A host has no lasting ID, because libvirtd makes a new one at each start
   * unless the firmware has one.
   */
  accountId(): Promise<string> {
    return failOnRefusal(
      this.context.limited('other', async () => {
        const [info] = await this.virsh.run(['pool-info', this.pool]);
        return `the storage pool ${this.pool} (${info.field('UUID')})`;
      }),
    );
  }

  async diagnose(): Promise<string> {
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
    const usesKvm = capabilitiesIn(capabilities.text(), this.settings).type !== 'qemu';
    const whyEmulated = this.settings.emulation ? 'emulation is on' : 'no KVM';
    return [
      usesKvm ? 'KVM' : `${whyEmulated}, so guests are emulated and slow`,
      `pool ${pool} has ${poolInfo.field('Available')} free`,
      network ? `network ${network} is active` : `bridge ${bridge} is checked when a machine starts`,
      ...autostartWarning('pool', pool, poolInfo),
      ...(network ? autostartWarning('net', network, networkInfo) : []),
    ].join('; ');
  }

  /** The domain is defined last, so that any domain that a retry finds is complete. It is not started. */
  create(request: InstanceRequest<LibvirtFields>): Promise<string> {
    const { virsh, pool, context } = this;
    const { installation } = context;
    const { uid, name, fields } = request;
    const attachment = this.attachmentOf(fields);
    const signal = context.signal();
    const create = async (): Promise<string> => {
      const [names, existing, capabilities, poolXml, poolInfo, networkInfo] = await virsh.run(
        ['list', '--all', '--name'],
        ['dumpxml', name],
        ['domcapabilities'],
        ['pool-dumpxml', pool],
        ['pool-info', pool],
        ['net-info', attachment.network ?? 'default'],
      );
      if (names.lines().includes(name)) {
        const occupant = this.uidOf(domainIn(existing.text()));
        if (occupant === uid) return uid;
        throw nameTaken(name, 'libvirt', occupant);
      }
      const folder = poolFolder(pool, poolXml);
      assertPoolRuns(pool, poolInfo);
      if (attachment.network) assertNetworkRuns(attachment.network, networkInfo);

      await this.storage.createVolumes(request);
      signal?.throwIfAborted();
      const volumes = volumeNames(request, installation);
      const content = domainXml(request, {
        installation,
        pool,
        attachment,
        capabilities: capabilitiesIn(capabilities.text(), this.settings),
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
    const limited = (): Promise<string> => failOnRefusal(context.limited('create', create));
    if (fields.linkedClone) return limited();
    // Copies take minutes, and run one at a time. They wait here and not within the limit on calls, where they would
    // count as begun: they could not be dropped, and would take the slots of deletes and lists.
    return whenDequeued((begin) => this.copies(AsyncResource.bind(begin)), limited, signal);
  }

  /** The never-started mark is removed last, so that an interrupted start is repeated. */
  start({ uid }: Instance): Promise<void> {
    const start = async (): Promise<void> => {
      if (!(await this.findDomain(uid, uid))?.neverStarted) return;
      const [autostart, started, state] = await this.virsh.run(
        ['autostart', uid],
        ['start', uid],
        ['domstate', uid],
      );
      autostart.text();
      if (state.text().trim() === 'shut off') started.text();
      const unmark = ['metadata', uid, '--uri', NEVER_STARTED_NAMESPACE, '--remove'];
      (await this.virsh.run([...unmark, '--config'], [...unmark, '--live']))[0].text();
    };
    return failOnRefusal(this.context.limited('create', start));
  }

  get(uid: string, id: string): Promise<Instance | NotFound> {
    return this.context.limited('other', async () => {
      const domain = await this.findDomain(uid, id);
      if (domain) return (await this.instancesOf([domain]))[0]!;
      if (id !== uid) return NOT_FOUND;
      return (await this.storage.leftoverOf(uid)) ?? NOT_FOUND;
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
        ...this.storage.leftoversAmong(volumesIn(volumes)).filter(({ uid }) => !defined.has(uid)),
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

  destroy({ uid, id }: Instance): Promise<void> {
    return this.context.limited('other', async () => {
      const domain = await this.findDomain(uid, id);
      if (domain && wasMigrated(domain)) {
        throw new DeletionProtected(
          `The domain ${domain.name} was migrated to another hypervisor, where it may still use its disk. Migrate it back, or delete its machine with --abandon.`,
        );
      }
      // A migration with --undefinesource leaves no more of a domain than an undefine does.
      if (!domain) await this.storage.assertNotMoved(uid);
      if (domain?.tags.adopted) {
        // Only the domain says which disks are its own, so it goes after them.
        const [stop, state] = await this.virsh.run(['destroy', id], ['domstate', id]);
        if (state.text().trim() !== 'shut off') {
          throw stop.error ?? new Error(`The domain ${id} was started again.`);
        }
        await this.storage.deleteAdopted(domain);
      }
      if (domain) {
        // Undefining comes first, so that a late start cannot happen between the two commands. libvirt refuses either
        // one if it has nothing to do.
        const [undefine, destroy, left] = await this.virsh.run(
          ['undefine', id, '--nvram', '--managed-save', '--snapshots-metadata', '--checkpoints-metadata'],
          ['destroy', id],
          LIST_DOMAINS,
        );
        if (left.lines().includes(id)) {
          const causes = [undefine, destroy].flatMap(({ error }) => error?.message ?? []);
          throw new Error(causes.join('. ') || `The domain ${id} was defined again.`);
        }
      }
      await this.storage.deleteVolumes(uid);
    });
  }

  reboot({ id }: Instance): Promise<void> {
    return failOnRefusal(
      this.context.limited('other', async () => void (await this.virsh.run(['reboot', id]))[0].text()),
    );
  }

  powerOn({ id }: Instance): Promise<void> {
    return failOnRefusal(
      this.context.limited('create', async () => void (await this.virsh.run(['start', id]))[0].text()),
    );
  }

  /** It also takes a domain's name as an ID. */
  discover(id?: string): Promise<DiscoveredInstance[]> {
    return this.context.limited('other', async () => {
      // virsh would read any other text as an option, or as the number of a running domain.
      const lookUp = id && /^[a-z]/i.test(id) ? [['domuuid', id]] : [];
      const [uuids, named] = await this.virsh.run(LIST_DOMAINS, ...lookUp);
      const wanted = named && !named.error ? named.lines()[0] : id;
      const domains = await inspect(
        this.virsh,
        uuids.lines().filter((uuid) => uuid === (wanted ?? uuid)),
      );
      const instances = await this.instancesOf(domains);
      const [first] = instances;
      if (id && first && first.staticAddress === undefined && first.id === first.uid) {
        first.staticAddress = await this.storage.readStaticAddress(first);
      }
      return instances.map((instance, index) => {
        const domain = domains[index]!;
        const uid = taggedUid(domain);
        const owner = uid ? { uid, isOurs: this.uidOf(domain) === uid } : undefined;
        return { ...instance, name: domain.name, systemUuid: domain.uuid, owner };
      });
    });
  }

  /** Its own disks are those that it can write to now. They must be in the storage pool, or a delete would leak them. */
  adopt({ id, uid, name }: AdoptRequest): Promise<void> {
    const adopt = async (): Promise<void> => {
      const [domain] = await inspect(this.virsh, [id]);
      if (!domain) return;
      const [outside] = await this.storage.outside(domain.writable);
      if (outside) {
        throw new PermanentError(
          'ProviderRejected',
          `The disk ${outside} of the domain ${domain.name} is not in the storage pool ${this.pool}, so Tenure could not delete it later. Adopt the domain through a provider whose pool has its disks.`,
        );
      }
      const { installation } = this.context;
      const tags = {
        installation,
        pool: this.pool,
        uid,
        name,
        adopted: id,
        disks: JSON.stringify(domain.writable),
      };
      await this.changeTags(domain, ['--key', 'tenure', '--set', writeXml('machine', tags)]);
    };
    return failOnRefusal(this.context.limited('create', adopt));
  }

  /** A volume cannot be renamed, so those of a domain that Tenure has created keep their names. */
  release(uid: string, id: string): Promise<void> {
    return this.context.limited('other', async () => {
      const [domain] = await inspect(this.virsh, [id]);
      if (domain && this.uidOf(domain) === uid) await this.changeTags(domain, ['--remove']);
    });
  }

  private async changeTags({ uuid, state }: DomainStatus, change: string[]): Promise<void> {
    const copies = state.startsWith('shut off') ? ['--config'] : ['--config', '--live'];
    (await this.virsh.run(['metadata', uuid, '--uri', TAGS_NAMESPACE, ...copies, ...change]))[0].text();
  }

  async log(instance: Instance): Promise<string> {
    if (instance.id !== instance.uid) {
      throw new NoLog('Tenure keeps no log of the console of a domain that it has adopted.');
    }
    if (!this.settings.consoleLog) {
      throw new NoLog(
        `Provider ${this.context.name} has consoleLog: false, so it keeps no log of a console.`,
      );
    }
    return this.context.limited('other', () => this.storage.readConsole(instance));
  }

  private attachmentOf(fields: Attachment): Attachment {
    const { network, bridge } = fields.network || fields.bridge ? fields : this.settings;
    return bridge ? { bridge } : { network: network ?? 'default' };
  }

  private async findDomain(uid: string, id: string): Promise<DomainStatus | undefined> {
    const [domain] = await inspect(this.virsh, [id]);
    if (!domain || this.uidOf(domain) === uid) return domain;
    throw new Error(`The domain ${domain.name} lacks this machine's metadata, so Tenure leaves it alone.`);
  }

  /** The UID in its tags, if it is this provider's. */
  private uidOf(domain: Domain): string | undefined {
    const { installation, pool } = domain.tags;
    return installation === this.context.installation && pool === this.pool ? taggedUid(domain) : undefined;
  }

  private async instancesOf(domains: DomainStatus[]): Promise<Instance[]> {
    const addresses = await this.agents.addressesOf(domains);
    return domains.map((domain) => ({
      id: domain.uuid,
      uid: domain.tags.uid!,
      name: domain.tags.name!,
      ...stateOf(domain),
      addresses: addresses.get(domain.uuid)!,
      staticAddress: taggedAddress(domain),
    }));
  }
}
