import type { KubeObject } from '../../kubernetes/objects';
import {
  type AdoptRequest,
  type DiscoveredInstance,
  type Instance,
  type InstanceRequest,
  nameTaken,
  NoLog,
  NOT_FOUND,
  type NotFound,
  type Provider,
  type ProviderContext,
  type ProviderState,
  staticAddressIn,
  usableAddresses,
} from '..';
import { assertUnattached } from './disks';
import type { Flavour } from './flavours';
import { annotatedAddress, isAdopted, ownerOf, WITHOUT_OWNER, withOwner } from './labels';
import { LABELS, Namespace, type Resource, type Vm } from './namespace';
import { type Launcher, NEVER_STARTED, objectsFor, prefixOf, secretNameOf, type Vmi } from './objects';
import type { KubeVirtFields, KubeVirtOptions } from './schema';

interface Part {
  resource: Resource;
  object: KubeObject;
}

/** The keys are a VM's `printableStatus`. Any other status means that it is starting. */
const STATES: Record<string, ProviderState> = {
  Stopped: 'stopped',
  Stopping: 'stopped',
  Paused: 'stopped',
  DataVolumeError: 'failed',
  CrashLoopBackOff: 'failed',
};

const CONSOLE_CONTAINER = 'guest-console-log';
const CONSOLE_LINES = 1_000;

const idOf = ({ metadata }: Vm): string => `${metadata.name}:${metadata.uid.slice(0, 8)}`;
const nameIn = (id: string): string => id.split(':')[0]!;

/** KubeVirt and Harvester. A VM is made halted, so that one that arrives late never boots. */
export class KubeVirtProvider implements Provider<KubeVirtFields> {
  readonly readLagMs = 0;
  private readonly namespace: Namespace;
  private readonly installation: string;

  constructor(
    settings: KubeVirtOptions,
    context: ProviderContext,
    private readonly flavour: Flavour,
  ) {
    this.namespace = new Namespace(settings, context);
    this.installation = context.installation;
  }

  async accountId(): Promise<string> {
    return `namespace ${this.namespace.name} (${await this.namespace.uid()})`;
  }

  async create(request: InstanceRequest<KubeVirtFields>): Promise<string> {
    const { namespace, flavour, installation } = this;
    const { name, uid } = request;
    const objects = await objectsFor(request, { namespace, flavour, installation });
    // The Secret is created first, so that any VM that a retry finds is complete.
    await namespace.create('secrets', objects.secret);
    // If the name is taken, Harvester's webhook answers before the API server does, and its answer is not a 409.
    const vm =
      (await namespace.find<Vm>('virtualmachines', name)) ??
      (await namespace.create<Vm>('virtualmachines', objects.vm));
    if (!vm) throw new Error(`A VM named ${name} has just appeared.`);
    if (this.uidOf(vm) === uid) return idOf(vm);
    throw nameTaken(name, `the namespace ${namespace.name}`, this.uidOf(vm));
  }

  async start({ uid, id, name }: Instance): Promise<void> {
    const vm = await this.findVm(uid, id);
    if (!vm || stateOf(vm) !== 'neverStarted') return;
    const secret = await this.namespace.find('secrets', secretNameOf(name, uid));
    const ownerReferences = [
      { apiVersion: 'kubevirt.io/v1', kind: 'VirtualMachine', name, uid: vm.metadata.uid },
    ];
    if (secret) await this.namespace.patch('secrets', secret, { metadata: { ownerReferences } });
    await this.namespace.patch('virtualmachines', vm, {
      metadata: { annotations: { [NEVER_STARTED]: null } },
      spec: { runStrategy: 'RerunOnFailure' },
    });
  }

  async get(uid: string, id: string): Promise<Instance | NotFound> {
    const vm = await this.findVm(uid, id);
    if (vm) {
      return this.instanceOf(vm, await this.namespace.find<Vmi>('virtualmachineinstances', vm.metadata.name));
    }
    const parts = await this.leftOf(uid, nameIn(id));
    return parts.length > 0 ? { ...this.leftoverOf(parts), id } : NOT_FOUND;
  }

  async list(): Promise<Instance[]> {
    const labelSelector = `${LABELS.installation}=${this.installation}`;
    const vms = (await this.namespace.list<Vm>('virtualmachines', { labelSelector })).filter((vm) =>
      this.uidOf(vm),
    );
    const parts = await this.parts(labelSelector);
    // The guest of an adopted VM has no labels, because a change to the VM's template would ask for a restart.
    const guests = await this.guests(vms.some(isAdopted) ? undefined : parts);
    const whole = new Set(vms.map((vm) => this.uidOf(vm)));
    const left = new Map<string, Part[]>();
    for (const part of parts) {
      const uid = this.uidOf(part.object)!;
      if (!whole.has(uid)) left.set(uid, [...(left.get(uid) ?? []), part]);
    }
    return [
      ...vms.map((vm) => this.instanceOf(vm, guests.get(vm.metadata.name))),
      ...[...left.values()].map((each) => this.leftoverOf(each)),
    ];
  }

  async otherInstallations(): Promise<string[]> {
    const labelSelector = `${LABELS.installation},${LABELS.installation}!=${this.installation}`;
    return (await this.namespace.list('virtualmachines', { labelSelector })).map(
      ({ metadata }) => metadata.labels![LABELS.installation]!,
    );
  }

  async destroy({ uid, id }: Instance): Promise<void> {
    const vm = await this.findVm(uid, id);
    if (!vm) {
      const left = (await this.leftOf(uid, nameIn(id))).filter(
        ({ object }) => !object.metadata.deletionTimestamp,
      );
      await assertUnattached(
        this.namespace,
        left.map(({ object }) => object.metadata.name),
      );
      for (const { resource, object } of left) await this.namespace.delete(resource, object);
      return;
    }
    // Only the volumes that Tenure has created or adopted are deleted. Any other belongs to a workload.
    const own = isAdopted(vm) ? (await this.partsOf(uid)).map(({ object }) => object.metadata.name) : [];
    const claims = (vm.spec.template.spec.volumes ?? [])
      .flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? [])
      .filter((claim) => own.includes(claim) || claim.startsWith(prefixOf(vm.metadata.name, uid)));
    const annotations = this.flavour.deletionAnnotations?.(claims);
    if (annotations) await this.namespace.patch('virtualmachines', vm, { metadata: { annotations } });
    await this.namespace.delete('virtualmachines', vm);
  }

  reboot({ id }: Instance): Promise<void> {
    return this.namespace.softReboot(nameIn(id));
  }

  async powerOn({ uid, id }: Instance): Promise<void> {
    const vm = await this.findVm(uid, id);
    if (!vm) return;
    // KubeVirt's own `start` would give a halted VM the strategy Always.
    if (vm.spec.runStrategy !== 'Halted') return this.namespace.start(vm.metadata.name);
    await this.namespace.patch('virtualmachines', vm, { spec: { runStrategy: 'RerunOnFailure' } });
  }

  /** It also takes a VM's name as an ID. */
  async discover(id?: string): Promise<DiscoveredInstance[]> {
    const describe = (vm: Vm, guest: Vmi | undefined): DiscoveredInstance => {
      const owner = ownerOf(vm);
      return {
        ...this.instanceOf(vm, guest),
        name: vm.metadata.name,
        systemUuid: guest?.spec?.domain?.firmware?.uuid,
        owner: owner && { uid: owner.uid, isOurs: owner.installation === this.installation },
      };
    };
    if (id === undefined) {
      const [vms, guests] = await Promise.all([
        this.namespace.list<Vm>('virtualmachines', {}),
        this.guests(),
      ]);
      return vms.map((vm) => describe(vm, guests.get(vm.metadata.name)));
    }
    // A slash would lead to another namespace.
    const vm = id.includes('/') ? undefined : await this.namespace.find<Vm>('virtualmachines', nameIn(id));
    if (!vm || ![idOf(vm), vm.metadata.name].includes(id)) return [];
    const found = describe(vm, await this.namespace.find<Vmi>('virtualmachineinstances', vm.metadata.name));
    return [
      found.staticAddress === undefined
        ? { ...found, staticAddress: await this.readStaticAddress(vm) }
        : found,
    ];
  }

  /** Reads a VM's static address back from its Secret, if it still has that. */
  private async readStaticAddress(vm: Vm): Promise<string | null | undefined> {
    const uid = this.uidOf(vm);
    if (!uid || isAdopted(vm)) return undefined;
    const secret = await this.namespace.find<KubeObject & { data?: { networkdata?: string } }>(
      'secrets',
      secretNameOf(vm.metadata.name, uid),
    );
    return secret && staticAddressIn(uid, Buffer.from(secret.data?.networkdata ?? '', 'base64').toString());
  }

  /** The disks are labelled after the VM and released before it, because a labelled disk without a VM reads as a leftover. */
  async adopt(request: AdoptRequest): Promise<void> {
    const { namespace, installation } = this;
    const vm = await namespace.find<Vm>('virtualmachines', nameIn(request.id));
    if (!vm || idOf(vm) !== request.id) return;
    await namespace.patch('virtualmachines', vm, { metadata: withOwner(vm, request, installation) });
    for (const { resource, name } of this.flavour.ownDisks(vm)) {
      const disk = await namespace.find(resource, name);
      if (disk) await namespace.patch(resource, disk, { metadata: withOwner(disk, request, installation) });
    }
  }

  async release(uid: string, id: string): Promise<void> {
    const { namespace } = this;
    const vm = await namespace.find<Vm>('virtualmachines', nameIn(id));
    if (!vm || this.uidOf(vm) !== uid) return;
    // The template comes first, or a guest that starts meanwhile would get the labels again.
    if (vm.spec.template.metadata?.labels?.[LABELS.uid]) {
      await namespace.patch('virtualmachines', vm, {
        spec: { template: { metadata: { labels: WITHOUT_OWNER.labels } } },
      });
    }
    for (const { resource, object } of await this.partsOf(uid)) {
      await namespace.patch(resource, object, { metadata: WITHOUT_OWNER });
    }
    await namespace.patch('virtualmachines', vm, { metadata: WITHOUT_OWNER });
  }

  /** During a migration a guest has two pods, and the older has the boot's output. */
  async log({ uid, id }: Instance): Promise<string> {
    const vm = await this.findVm(uid, id);
    const guest = vm && isAdopted(vm) && (await this.namespace.find('virtualmachineinstances', nameIn(id)));
    const labelSelector = guest
      ? `kubevirt.io=virt-launcher,kubevirt.io/created-by=${guest.metadata.uid}`
      : `kubevirt.io=virt-launcher,${this.selectorOf(uid)}`;
    const pods = await this.namespace.list<Launcher>('pods', { labelSelector });
    pods.sort((one, other) => one.metadata.creationTimestamp.localeCompare(other.metadata.creationTimestamp));
    const pod = pods.find(({ status }) => status?.phase === 'Running') ?? pods.at(-1);
    if (!pod || pod.status?.phase === 'Pending') return '';
    if (
      ![...pod.spec.containers, ...(pod.spec.initContainers ?? [])].some(
        ({ name }) => name === CONSOLE_CONTAINER,
      )
    ) {
      throw new NoLog(
        "This KubeVirt keeps no log of a guest's console. That needs version 1.1 or later, without disableSerialConsoleLog in its configuration.",
      );
    }
    return this.namespace.log(pod.metadata.name, CONSOLE_CONTAINER, CONSOLE_LINES);
  }

  private async findVm(uid: string, id: string): Promise<Vm | undefined> {
    const vm = await this.namespace.find<Vm>('virtualmachines', nameIn(id));
    if (!vm || idOf(vm) !== id) return undefined;
    if (this.uidOf(vm) === uid) return vm;
    throw new Error(`The VM ${vm.metadata.name} lacks this machine's labels, so Tenure leaves it alone.`);
  }

  /** Returns the parts that remain of a machine whose VM is gone. */
  private async leftOf(uid: string, name: string): Promise<Part[]> {
    const parts = await this.partsOf(uid);
    const vm = parts.length > 0 && (await this.namespace.find('virtualmachines', name));
    return vm && this.uidOf(vm) === uid ? [] : parts;
  }

  private selectorOf(uid: string): string {
    return `${LABELS.installation}=${this.installation},${LABELS.uid}=${uid}`;
  }

  private partsOf(uid: string): Promise<Part[]> {
    return this.parts(this.selectorOf(uid));
  }

  /** Returns guests by name: those among the parts, or else all of the namespace. */
  private async guests(parts?: Part[]): Promise<Map<string, Vmi>> {
    const guests =
      parts?.filter(({ resource }) => resource === 'virtualmachineinstances').map(({ object }) => object) ??
      (await this.namespace.list('virtualmachineinstances', {}));
    return new Map(guests.map((guest) => [guest.metadata.name, guest]));
  }

  private async parts(labelSelector: string): Promise<Part[]> {
    const lists = (['virtualmachineinstances', ...this.flavour.parts] as const).map(async (resource) =>
      (await this.namespace.list(resource, { labelSelector })).map((object) => ({ resource, object })),
    );
    return (await Promise.all(lists)).flat().filter(({ object }) => this.uidOf(object));
  }

  /** The UID in its labels, if it is this installation's. */
  private uidOf(object: KubeObject): string | undefined {
    const owner = ownerOf(object);
    return owner?.installation === this.installation ? owner.uid : undefined;
  }

  private instanceOf(vm: Vm, guest: Vmi | undefined): Instance {
    const state = stateOf(vm, guest);
    const cause = vm.status?.conditions?.findLast(
      ({ type, status, message }) =>
        message && (type === 'Failure' ? status === 'True' : type === 'PodScheduled' && status === 'False'),
    );
    // Older versions keep a guest that has shut itself down. One that has Failed may only be on a host that is cut off.
    const hasEnded = !guest || guest.status?.phase === 'Succeeded';
    // The guest agent also reports interfaces that are the guest's own, such as a CNI's. Those have no name.
    const interfaces = guest?.status?.interfaces?.filter(({ name }) => name) ?? [];
    return {
      id: idOf(vm),
      uid: this.uidOf(vm)!,
      name: ownerOf(vm)?.name ?? vm.metadata.name,
      state,
      poweredOff: (vm.status?.printableStatus === 'Stopped' && hasEnded) || undefined,
      detail: [
        state === 'terminating' ? 'Terminating' : (vm.status?.printableStatus ?? 'new'),
        cause?.message,
      ]
        .filter(Boolean)
        .join(': '),
      addresses: usableAddresses(interfaces.map(({ ipAddress }) => ipAddress)),
      staticAddress: annotatedAddress(vm),
      providerId: this.flavour.providerId(vm),
      // These are the words of Kubernetes' scheduler. A VM is also unschedulable for a moment while its disks are bound.
      noCapacity:
        (cause?.type === 'PodScheduled' && /\d+ (Insufficient|Too many pods)/.test(cause.message!)) ||
        undefined,
    };
  }

  private leftoverOf(parts: Part[]): Instance {
    const { object } = parts[0]!;
    const { name } = ownerOf(object)!;
    return {
      id: `${name}:remains`,
      uid: this.uidOf(object)!,
      name,
      state: 'leftoverDisk',
      detail: `without its VM, but has ${parts.map((part) => `${part.resource}/${part.object.metadata.name}`).join(', ')}`,
      addresses: [],
    };
  }
}

function stateOf({ metadata, spec, status }: Vm, guest?: Vmi): ProviderState {
  if (metadata.deletionTimestamp) return 'terminating';
  if (metadata.annotations?.[NEVER_STARTED] && spec.runStrategy === 'Halted') return 'neverStarted';
  return (
    STATES[status?.printableStatus ?? ''] ?? (guest?.status?.phase === 'Running' ? 'running' : 'starting')
  );
}
