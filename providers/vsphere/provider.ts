import {
  type AdoptRequest,
  type DiscoveredInstance,
  expiringMap,
  type Instance,
  type InstanceRequest,
  milliseconds,
  nameTaken,
  NOT_FOUND,
  type NotFound,
  type Provider,
  type ProviderContext,
  type ProviderState,
  SharedPoll,
  sourceIsMachine,
  usableAddresses,
} from '..';
import { elements, textAt, type Xml } from '../xml/document';
import { extraConfig, METADATA, planClone, staticAddressOf, TAGS } from './clone';
import { devicesOf, isDisk, ownDiskKeys, slotOf } from './devices';
import { type Found, Inventory, unlessMissing } from './inventory';
import type { VSphereFields, VSphereOptions } from './schema';
import { ignoringFaults, type Ref, ref, Soap } from './soap';
import { attachTags } from './tagging';

type Tags = Partial<Record<string, string>>;
interface Vm extends Found {
  tags: Tags;
}

/**
 * The properties that a list reads of every VM. The tags are stored next to the large user data, so they are read only
 * when a VM has changed.
 */
const PROPERTIES = [
  'name',
  'config.instanceUuid',
  'config.uuid',
  'config.changeVersion',
  'config.template',
  'runtime.powerState',
  'runtime.connectionState',
  'guest.ipAddress',
];
const EXTRA_CONFIG = 'config.extraConfig';
/** vCenter's clock may be ahead of ours. */
const CLOCK_ALLOWANCE_MS = 60_000;

const vmRef = (id: string): Ref => ref('VirtualMachine', id);

/** VMware vCenter. A clone is made powered off, with the machine's UID as its instance UUID. */
export class VSphereProvider implements Provider<VSphereFields> {
  readonly readLagMs = 15_000;
  readonly callTimeoutMs: number;
  private readonly soap: Soap;
  private readonly inventory: Inventory;
  private readonly clones: SharedPoll<Xml[]>;
  private known = new Map<string, { version: string; tags: Tags }>();
  /**
   * The VMs that this process has seen destroyed. They are remembered for as long as their absence alone would not
   * prove that.
   */
  private readonly destroyed = expiringMap<true>(this.readLagMs, () => this.context.clock.monotonic());

  constructor(
    private readonly settings: VSphereOptions,
    private readonly context: ProviderContext,
  ) {
    this.clones = new SharedPoll(() => this.runningClones(), context.clock);
    this.callTimeoutMs = milliseconds(settings.timeout);
    this.soap = new Soap(settings, context);
    this.inventory = new Inventory(this.soap, context.clock);
  }

  async accountId(): Promise<string> {
    // This call checks the session, which may lead to another vCenter by now.
    await this.inventory.read(await this.soap.service('rootFolder'), ['name']);
    const { content, user } = await this.soap.session();
    return `vCenter ${textAt(content, 'about', 'instanceUuid')} as ${user}`;
  }

  async create(request: InstanceRequest<VSphereFields>): Promise<string> {
    const { uid, name, fields } = request;
    const { template, folder, spec } = await planClone(this.inventory, request, this.context.installation);
    const occupant = await this.inventory.child(folder, name);
    if (!occupant) {
      // A copy of a machine has its tags, and its secrets too. One that was converted to a template is meant as a source.
      const source = await this.read(template);
      if (source.tags[TAGS.uid] && !isTemplate(source)) throw sourceIsMachine(`The VM ${fields.template}`);
      // A clone can take long. If the machine is deleted meanwhile, this wait ends and `pendingCreate` follows the
      // task.
      const made = await this.inventory.task(
        'CloneVM_Task',
        template,
        { folder, name, spec },
        { signal: this.context.signal() },
      );
      return made!['#text'];
    }
    const occupantUid =
      occupant['@type'] === 'VirtualMachine' ? this.uidOf(await this.read(occupant)) : undefined;
    if (occupantUid === uid) return occupant['#text'];
    throw nameTaken(
      name,
      fields.folder ? `the folder ${fields.folder}` : "the datacenter's folder",
      occupantUid,
    );
  }

  /** A task does not say which VM it makes, so this waits for all of the user's clones that are old enough. */
  async pendingCreate(since: number): Promise<string | undefined> {
    const clone = (await this.clones.next(500)).find(
      (info) => Date.parse(textAt(info, 'queueTime')!) <= since + CLOCK_ALLOWANCE_MS,
    );
    return clone && `the clone ${textAt(clone, 'key')} is still running`;
  }

  async start({ uid, id }: Instance): Promise<void> {
    const vm = await this.find(uid, id);
    if (!vm || instanceOf(vm).state !== 'neverStarted') return;
    const toAttach = vm.tags[TAGS.attach];
    if (toAttach) await attachTags(this.settings, this.context, id, toAttach.split(','));
    await ignoringFaults(
      ['InvalidPowerState', 'ManagedObjectNotFound'],
      this.inventory.task('PowerOnVM_Task', vmRef(id)),
    );
    await this.setTags(id, { [TAGS.started]: 'true' });
  }

  async get(uid: string, id: string): Promise<Instance | NotFound> {
    const vm = await this.find(uid, id);
    if (vm) return instanceOf(vm);
    return this.destroyed.has(id)
      ? { id, uid, name: '', state: 'gone', detail: 'destroyed', addresses: [] }
      : NOT_FOUND;
  }

  async list(): Promise<Instance[]> {
    return (await this.allVms()).filter((vm) => this.uidOf(vm)).map(instanceOf);
  }

  async otherInstallations(): Promise<string[]> {
    return (await this.allVms())
      .flatMap(({ tags }) => tags[TAGS.installation] || [])
      .filter((tag) => tag !== this.context.installation);
  }

  /** Without VMware Tools, nothing can ask the guest to restart, so it is reset. */
  async reboot({ id }: Instance): Promise<void> {
    const asked = await ignoringFaults(['ToolsUnavailable'], this.soap.call('RebootGuest', vmRef(id)));
    if (!asked) await this.inventory.task('ResetVM_Task', vmRef(id));
  }

  async powerOn({ id }: Instance): Promise<void> {
    await ignoringFaults(['InvalidPowerState'], this.inventory.task('PowerOnVM_Task', vmRef(id)));
  }

  async discover(id?: string): Promise<DiscoveredInstance[]> {
    const vms = id === undefined ? await this.allVms() : [await unlessMissing(this.read(vmRef(id)))];
    return vms.flatMap((vm) => {
      if (!vm || isTemplate(vm)) return [];
      const uid = taggedUid(vm);
      const instance = instanceOf(vm);
      return {
        ...instance,
        state: instance.state === 'neverStarted' && !uid ? 'stopped' : instance.state,
        name: textAt(vm.properties.name)!,
        systemUuid: textAt(vm.properties['config.uuid']),
        owner: uid ? { uid, isOurs: this.uidOf(vm) === uid } : undefined,
      };
    });
  }

  async adopt({ id, uid, name }: AdoptRequest): Promise<void> {
    const { properties } = await this.read(vmRef(id));
    await this.setTags(id, {
      [TAGS.installation]: this.context.installation,
      [TAGS.uid]: uid,
      [TAGS.name]: name,
      [TAGS.adopted]: textAt(properties['config.instanceUuid'])!,
      [TAGS.disks]: (await ownDiskKeys(this.inventory, vmRef(id))).join(),
      [TAGS.started]: 'true',
    });
  }

  /** An empty value removes a key. */
  async release(uid: string, id: string): Promise<void> {
    const vm = await unlessMissing(this.read(vmRef(id)));
    if (!vm || this.uidOf(vm) !== uid) return;
    await this.setTags(id, Object.fromEntries(Object.values(TAGS).map((key) => [key, ''])));
  }

  private async setTags(id: string, tags: Record<string, string>): Promise<void> {
    const spec = { extraConfig: extraConfig(tags) };
    await unlessMissing(this.inventory.task('ReconfigVM_Task', vmRef(id), { spec }));
    this.known.delete(id);
  }

  private async allVms(): Promise<Vm[]> {
    const all = await this.inventory.below(
      await this.soap.service('rootFolder'),
      'VirtualMachine',
      PROPERTIES,
    );
    const known: typeof this.known = new Map();
    const vms = all
      .filter(({ properties }) => properties['config.instanceUuid'])
      .map(async (vm): Promise<Vm> => {
        const id = vm.ref['#text'];
        const version = ['config.changeVersion', 'runtime.powerState']
          .map((path) => textAt(vm.properties[path]))
          .join();
        const before = this.known.get(id);
        const tags =
          before?.version === version
            ? before.tags
            : tagsOf((await unlessMissing(this.inventory.read(vm.ref, [EXTRA_CONFIG])))?.[EXTRA_CONFIG]);
        known.set(id, { version, tags });
        return { ...vm, tags };
      });
    const tagged = await Promise.all(vms);
    this.known = known;
    return tagged;
  }

  async destroy({ uid, id }: Instance): Promise<void> {
    const vm = await this.find(uid, id);
    if (vm) await unlessMissing(this.tearDown(vm));
  }

  private async tearDown({ ref: vm, properties, tags }: Vm): Promise<void> {
    if (textAt(properties['runtime.powerState']) !== 'poweredOff') {
      await ignoringFaults(['InvalidPowerState'], this.inventory.task('PowerOffVM_Task', vm));
    }
    // Destroying a VM deletes every disk that is attached. A first-class disk has an ID, and is a workload's.
    const own = tags[TAGS.disks]?.split(',') ?? [];
    const isOwn = (disk: Xml): boolean => own.includes(textAt(disk, 'key')!) || own.includes(slotOf(disk));
    const deviceChange = (await devicesOf(this.inventory, vm))
      .filter((device) => isDisk(device) && (!isOwn(device) || textAt(device, 'vDiskId', 'id')))
      .map((device) => ({ operation: 'remove', device }));
    if (deviceChange.length > 0) await this.inventory.task('ReconfigVM_Task', vm, { spec: { deviceChange } });
    await this.inventory.task('Destroy_Task', vm);
    this.destroyed.set(vm['#text'], true);
  }

  private async find(uid: string, id: string): Promise<Vm | undefined> {
    const vm = await unlessMissing(this.read(vmRef(id)));
    if (!vm || this.uidOf(vm) === uid) return vm;
    throw new Error(
      `The VM ${id} is a template now, or lacks this machine's tags, so Tenure leaves it alone.`,
    );
  }

  private async read(vm: Ref): Promise<Vm> {
    const properties = await this.inventory.read(vm, [...PROPERTIES, EXTRA_CONFIG]);
    if (!properties['config.instanceUuid']) {
      throw new Error(
        `vCenter cannot read the VM ${vm['#text']}: it is being made, is inaccessible, or is not this user's to read.`,
      );
    }
    return { ref: vm, properties, tags: tagsOf(properties[EXTRA_CONFIG]) };
  }

  /** The UID in its tags, if it is this installation's. */
  private uidOf(vm: Vm): string | undefined {
    return vm.tags[TAGS.installation] === this.context.installation && !isTemplate(vm)
      ? taggedUid(vm)
      : undefined;
  }

  private async runningClones(): Promise<Xml[]> {
    const { user } = await this.soap.session();
    const tasks = await this.inventory.via(await this.soap.service('taskManager'), 'recentTask', 'Task', [
      'info',
    ]);
    return tasks
      .flatMap(({ properties }) => elements(properties, 'info'))
      .filter(
        (info) =>
          /^VirtualMachine\.clone/i.test(textAt(info, 'descriptionId') ?? '') &&
          ['queued', 'running'].includes(textAt(info, 'state')!) &&
          textAt(info, 'reason', 'userName')?.toLowerCase() === user.toLowerCase(),
      );
  }
}

const isTemplate = ({ properties }: Vm): boolean => textAt(properties['config.template']) === 'true';

/** The UID in its tags, unless they are a copy. A clone has the tags of its original, but not the instance UUID. */
function taggedUid({ properties, tags }: Vm): string | undefined {
  const isOriginal = (tags[TAGS.adopted] || tags[TAGS.uid]) === textAt(properties['config.instanceUuid']);
  return isOriginal ? tags[TAGS.uid] : undefined;
}

function tagsOf(options: Xml | undefined): Tags {
  const entries = elements(options, 'OptionValue').map(
    (option) => [textAt(option, 'key')!, textAt(option, 'value')] as const,
  );
  return Object.fromEntries(entries.filter(([key]) => [...Object.values(TAGS), METADATA].includes(key)));
}

function instanceOf({ ref: vm, properties, tags }: Vm): Instance {
  const [power, connection] = [
    textAt(properties['runtime.powerState']),
    textAt(properties['runtime.connectionState']),
  ];
  const resting: ProviderState = tags[TAGS.started] || power === 'suspended' ? 'stopped' : 'neverStarted';
  return {
    id: vm['#text'],
    uid: tags[TAGS.uid]!,
    name: tags[TAGS.name]!,
    state: power === 'poweredOn' ? 'running' : resting,
    poweredOff: (power === 'poweredOff' && connection === 'connected') || undefined,
    detail: connection === 'connected' ? power! : `${power}, and ${connection}`,
    addresses: usableAddresses([textAt(properties['guest.ipAddress'])]),
    staticAddress: staticAddressOf(textAt(properties['config.instanceUuid'])!, tags[METADATA]),
    providerId: `vsphere://${textAt(properties['config.uuid'])}`,
  };
}
