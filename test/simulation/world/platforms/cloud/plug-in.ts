import {
  type AdoptRequest,
  type CallKind,
  defineProvider,
  DeletionProtected,
  type DiscoveredInstance,
  type Instance,
  type InstanceRequest,
  mapping,
  nameTaken,
  NoCapacity,
  NOT_FOUND,
  pendingWithin,
  PermanentError,
  type Proof,
  type Provider,
  type ProviderContext,
  Throttled,
  z,
} from '../../../../../providers';
import { kernel, SECOND } from '../../../kernel';
import type { Cloud } from '.';
import type { Vm, VmFields } from './vm';

export function plugInFor(cloud: Cloud) {
  const text = z.string().optional();
  return defineProvider({
    instance: mapping({ image: text, zone: z.enum(cloud.zones).optional(), size: text, network: text }),
    staticAddresses: true,
    cloudController: cloud.traits.cloudController,
    touches: () => ({}),
    open: (_, context) => new CloudProvider(cloud, context),
  });
}

/** Each method is one call to the cloud. It keeps the rules of docs/how-to/write-a-provider.md, and does no more. */
class CloudProvider implements Provider<VmFields> {
  readonly readLagMs;
  /** A link gives a silent server up after 30 s, and a slow call takes 3 s to get there. */
  readonly callTimeoutMs = 33 * SECOND;
  readonly log?: Provider['log'];

  constructor(
    private readonly cloud: Cloud,
    private readonly context: ProviderContext,
  ) {
    this.readLagMs = cloud.traits.readLagMs;
    if (cloud.traits.keepsConsoles) {
      this.log = (seen) => this.call('log', seen.uid, () => this.existing(seen).host.output);
    }
  }

  accountId() {
    const { cloud } = this;
    // Two clouds have instances with the same IDs, so they must not seem to be one account.
    return this.call(
      'accountId',
      undefined,
      () => `${cloud.name}/${cloud.opensOtherAccount ? 'staging' : 'production'}`,
    );
  }

  create(request: InstanceRequest<VmFields>) {
    return this.call('create', request.uid, () => this.launch(request), 'create');
  }

  async pendingCreate(since: number) {
    return pendingWithin(this.cloud.link.longestLateMs + this.readLagMs, since, this.context.clock);
  }

  start(seen: Instance) {
    const start = () => {
      const vm = this.existing(seen);
      if (vm.state === 'neverStarted') vm.start('tenure');
    };
    return this.call('start', seen.uid, start, 'create');
  }

  get(uid: string, id: string) {
    return this.call('get', uid, () => {
      const vm = this.own(uid, id);
      return vm ? this.instanceOf(vm) : NOT_FOUND;
    });
  }

  list() {
    return this.call('list', undefined, () =>
      this.visible()
        .filter((vm) => this.isOurs(vm) && !this.cloud.skips(vm))
        .map((vm) => this.instanceOf(vm)),
    );
  }

  destroy({ uid, id }: Instance, proof: Proof) {
    return this.call('destroy', uid, () => {
      const vm = this.own(uid, id);
      if (vm?.isLive && vm.isProtected) throw new DeletionProtected(`VM ${id} has deletion protection.`);
      if (kernel.random.chance(this.cloud.faults.failedDeletes)) throw new Error('Internal error.');
      vm?.delete('tenure', proof);
    });
  }

  notices(instances: Instance[]) {
    return this.call('notices', undefined, () =>
      instances.flatMap(({ uid, id }) => {
        const notice = this.own(uid, id)?.notice;
        return notice ? { id, ...notice } : [];
      }),
    );
  }

  reboot(seen: Instance) {
    return this.call('reboot', seen.uid, () => this.existing(seen).reboot('tenure'));
  }

  powerOn(seen: Instance) {
    return this.call('powerOn', seen.uid, () => this.existing(seen).start('tenure'));
  }

  discover(id?: string) {
    return this.call('discover', undefined, () =>
      this.visible()
        .filter(({ host }) => host.id === (id ?? host.id))
        .map((vm): DiscoveredInstance => {
          const { name, systemUuid, tags } = vm.host;
          const owner = tags && { uid: tags.uid, isOurs: this.isOurs(vm) };
          return { ...this.describe(vm, id !== undefined), name, systemUuid, owner };
        }),
    );
  }

  adopt({ id, uid, name }: AdoptRequest) {
    return this.call('adopt', uid, () => {
      const vm = this.find(id);
      if (!vm?.isLive) throw new PermanentError('InstanceGone', `There is no VM ${id}.`);
      if (this.own(uid, id)) return;
      if (vm.host.tags) throw new PermanentError('ProviderRejected', `VM ${id} has an owner.`);
      vm.host.retag({ installation: this.context.installation, uid, name }, 'tenure');
    });
  }

  release(uid: string, id: string) {
    return this.call('release', uid, () => this.own(uid, id)?.host.retag(undefined, 'tenure'));
  }

  otherInstallations() {
    return this.call('otherInstallations', undefined, () =>
      this.visible().flatMap((vm) => (vm.host.tags && !this.isOurs(vm) ? vm.host.tags.installation : [])),
    );
  }

  private call<Result>(
    operation: string,
    uid: string | undefined,
    serve: () => Result,
    kind: CallKind = 'other',
  ) {
    const { cloud } = this;
    return this.context.limited(kind, () =>
      cloud.link.call(() => {
        cloud.called(operation, uid);
        if (kernel.random.chance(cloud.faults.throttled)) throw new Throttled('Request limit exceeded.');
        return serve();
      }),
    );
  }

  private launch({ uid, name, fields, userData, staticAddress }: InstanceRequest<VmFields>) {
    const { cloud } = this;
    const { hasTokens, waitsForRoom } = cloud.traits;
    if (fields.image === 'missing' || cloud.opensOtherAccount) {
      throw new PermanentError('ProviderRejected', 'The account has no such image.');
    }
    if (cloud.tokens.has(uid)) return cloud.tokens.get(uid)!;
    const rival = cloud.rivalFor(name);
    if (rival) {
      const occupant = this.isOurs(rival) ? rival.host.tags!.uid : undefined;
      if (occupant === uid) return rival.host.id;
      throw nameTaken(name, 'the account', occupant);
    }
    if (!waitsForRoom && !cloud.hasRoomFor(fields)) {
      throw new NoCapacity('The zone has no room for this size.');
    }

    const vm = cloud.add(name, fields, 'tenure', staticAddress?.address);
    Object.assign(vm.host, { tags: { installation: this.context.installation, uid, name }, userData });
    vm.visibleAt = kernel.now + kernel.random.between(0, this.readLagMs);
    kernel.changed();
    if (hasTokens) {
      cloud.tokens.set(uid, vm.host.id);
      vm.start('tenure');
    }
    return vm.host.id;
  }

  private isVisible({ visibleAt, goneAt }: Vm) {
    const { opensOtherAccount, traits } = this.cloud;
    return !opensOtherAccount && kernel.now >= visibleAt && kernel.now < goneAt + traits.showsGoneMs;
  }

  private isOurs({ host }: Vm) {
    return host.tags?.installation === this.context.installation;
  }

  private visible() {
    return [...this.cloud.vms.values()].filter((vm) => this.isVisible(vm));
  }

  private find(id: string) {
    const vm = this.cloud.vms.get(id) ?? this.cloud.deleted.get(id);
    return vm && this.isVisible(vm) ? vm : undefined;
  }

  private own(uid: string, id: string) {
    const vm = this.find(id);
    return vm && this.isOurs(vm) && vm.host.tags!.uid === uid ? vm : undefined;
  }

  private existing({ uid, id }: Instance) {
    const vm = this.own(uid, id);
    if (!vm) throw new Error(`There is no VM ${id}.`);
    return vm;
  }

  private instanceOf(vm: Vm): Instance {
    const { uid, name } = vm.host.tags!;
    return { ...this.describe(vm, false), uid, name, noCapacity: vm.isWaitingForRoom || undefined };
  }

  private describe({ host, state, staticAddress, isOutOfSight }: Vm, isInFull: boolean) {
    const { lacksGuestAgent, hidesStaticAddresses } = this.cloud.traits;
    const isUnknown = isOutOfSight && state === 'running';
    const showsAddresses = host.boots > 0 && !host.isDestroyed && !(staticAddress && lacksGuestAgent);
    return {
      id: host.id,
      state: isUnknown ? ('stopped' as const) : state,
      detail: isUnknown ? 'unknown' : state,
      addresses: showsAddresses ? [...host.addresses] : [],
      staticAddress: hidesStaticAddresses && !isInFull ? undefined : (staticAddress ?? null),
      providerId: host.providerId,
      poweredOff: state === 'stopped' || undefined,
    };
  }
}
