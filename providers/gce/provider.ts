import {
  type AdoptRequest,
  DeletionProtected,
  type DiscoveredInstance,
  type Instance,
  type InstanceNotice,
  type InstanceRequest,
  LIMITS,
  milliseconds,
  nameTaken,
  NOT_FOUND,
  type NotFound,
  pendingWithin,
  PermanentError,
  type Provider,
  type ProviderContext,
  type ProviderState,
  uuidFrom,
} from '..';
import { apiStatusOf, ComputeApi } from './api';
import { type Disk, lastOf, ownerOf, type Vm, withoutOwner, withOwner } from './labels';
import { noticeOn } from './notices';
import { instanceResource, isOwnDisk, LABELS } from './resource';
import type { GceFields, GceOptions } from './schema';

/** Any other status, including TERMINATED, means an instance that exists and does not run. */
const STATES: Record<string, ProviderState> = {
  PENDING: 'starting',
  PROVISIONING: 'starting',
  STAGING: 'starting',
  RUNNING: 'running',
};

/** Google Compute Engine. An instance's ID is `zone/number`; that of a disk left without one is `zone/number/disk`. */
export class GceProvider implements Provider<GceFields> {
  readonly readLagMs: number;
  readonly callTimeoutMs: number;
  private readonly api: ComputeApi;
  private readonly project: string;
  private readonly installation: string;
  /** The request ID for the next attempt of each create whose last operation failed, by UID. */
  private readonly nextRequestIds = new Map<string, string>();
  private listedNotices: InstanceNotice[] = [];

  constructor(
    settings: GceOptions,
    private readonly context: ProviderContext,
  ) {
    this.callTimeoutMs = milliseconds(settings.timeout);
    this.api = new ComputeApi(settings, context);
    this.project = settings.project;
    this.installation = context.installation.toLowerCase().replace(/[^-\w]/g, '-');
    this.readLagMs = milliseconds(settings.readLag);
  }

  async accountId(): Promise<string> {
    const { id, name } = await this.api.call('other', ({ projects }) =>
      projects.get({ project: this.project, fields: 'id,name' }),
    );
    if (!id) throw new Error("Compute Engine's answer names no project.");
    return `Google Cloud project ${name} (${id})`;
  }

  /**
   * A request ID always returns the same operation, even a failed one. So the next attempt uses an ID that is derived
   * from the failure. Every Temporal worker follows the same chain of IDs, in which at most one attempt succeeds.
   */
  async create(request: InstanceRequest<GceFields>): Promise<string> {
    const { project } = this;
    const {
      uid,
      name,
      fields: { zone },
    } = request;
    const requestId = this.nextRequestIds.get(uid) ?? uid;
    const requestBody = instanceResource(request, project, this.installation);
    try {
      const { targetId } = await this.api.operate('create', zone, ({ instances }) =>
        instances.insert({ project, zone, requestId, requestBody }),
      );
      this.nextRequestIds.delete(uid);
      return `${zone}/${targetId}`;
    } catch (error) {
      const { operation, cause = '' } = apiStatusOf(error) ?? {};
      if (error instanceof PermanentError) this.nextRequestIds.delete(uid);
      else if (operation) this.nextRequestIds.set(uid, uuidFrom(operation));
      if (!/already_?exists/i.test(cause)) throw error;

      const occupant = await this.findVm(zone, name);
      if (occupant && this.uidOf(occupant) === uid) return `${zone}/${occupant.id}`;
      if (occupant) throw nameTaken(name, zone, this.uidOf(occupant));
      // The conflict is with a disk of an earlier attempt that failed.
      for (const { initializeParams } of requestBody.disks!) {
        await this.destroyDisk(uid, zone, initializeParams!.diskName!);
      }
      throw error;
    }
  }

  async pendingCreate(since: number): Promise<string | undefined> {
    const lagging = pendingWithin(this.readLagMs, since, this.context.clock);
    if (lagging) return lagging;
    // Without an ID, only a list can show that there is no instance.
    const { unreachable } = await this.vmsWith(this.filter);
    return unreachable[0] && `Compute Engine cannot list ${unreachable.join(', ')}`;
  }

  /** There is nothing to do, because an instance boots as soon as it is created. */
  async start(): Promise<void> {}

  async get(uid: string, id: string): Promise<Instance | NotFound> {
    const [zone = '', number = '', isDisk] = id.split('/');
    if (isDisk) {
      const disk = await this.findDisk(zone, number);
      return disk && this.isLeft(disk) && this.uidOf(disk) === uid ? leftoverOf(disk) : NOT_FOUND;
    }
    const vm = await this.findVm(zone, number);
    if (!vm) return NOT_FOUND;
    if (this.uidOf(vm) === uid) return this.instanceOf(vm);
    throw new Error(`Instance ${id} lacks this machine's labels, so Tenure leaves it alone.`);
  }

  /**
   * A zone that cannot be listed is left out, so that it does not block machines in other zones. Its own instances are
   * then looked up one by one.
   */
  async list(): Promise<Instance[]> {
    // The disks are listed last, so that a disk whose instance is deleted in between is still seen.
    const { vms } = await this.vmsWith(this.filter);
    this.listedNotices = vms.flatMap((vm) => {
      const notice = noticeOn(vm);
      return notice ? { id: this.instanceOf(vm).id, ...notice } : [];
    });
    const { scopes } = await this.api.everywhere(({ disks }, pageToken) =>
      disks.aggregatedList({
        project: this.project,
        filter: this.filter,
        returnPartialSuccess: true,
        pageToken,
      }),
    );
    return [
      ...vms.filter((vm) => this.uidOf(vm)).map((vm) => this.instanceOf(vm)),
      ...scopes
        .flatMap(({ disks }) => disks ?? [])
        .filter((disk) => this.isLeft(disk))
        .map(leftoverOf),
    ];
  }

  async notices(): Promise<InstanceNotice[]> {
    return this.listedNotices;
  }

  async otherInstallations(): Promise<string[]> {
    const { vms } = await this.vmsWith(`labels.${LABELS.installation}:*`);
    return vms
      .flatMap(({ labels }) => labels?.[LABELS.installation] ?? [])
      .filter((tag) => tag !== this.installation);
  }

  private get filter(): string {
    return `labels.${LABELS.installation} = "${this.installation}"`;
  }

  private async vmsWith(filter: string | undefined): Promise<{ vms: Vm[]; unreachable: string[] }> {
    // Each instance comes with its user data, so a page of the default 500 could be over the limit on a reply.
    const { scopes, unreachable } = await this.api.everywhere(({ instances }, pageToken) =>
      instances.aggregatedList({
        project: this.project,
        filter,
        returnPartialSuccess: true,
        maxResults: 100,
        pageToken,
      }),
    );
    return { vms: scopes.flatMap(({ instances }) => instances ?? []), unreachable };
  }

  async destroy({ uid, id, name }: Instance): Promise<void> {
    const [zone = '', number = '', isDisk] = id.split('/');
    if (isDisk) return this.destroyDisk(uid, zone, number);
    const vm = await this.findVm(zone, number);
    if (!vm || this.uidOf(vm) !== uid) return;
    if (vm.deletionProtection) {
      throw new DeletionProtected(
        `Its deletionProtection is on: gcloud compute instances update ${vm.name} --zone ${zone} --no-deletion-protection`,
      );
    }

    // The instance is addressed by its number, so that a newer instance of the same name is never hit.
    const where = { project: this.project, zone, instance: number };
    for (const { autoDelete, source, deviceName, type } of vm.disks ?? []) {
      if (!autoDelete || type === 'SCRATCH' || isOwnDisk(lastOf(source), name, uid)) continue;
      const adopted = vm.labels![LABELS.adopted] && (await this.findDisk(zone, lastOf(source)));
      if (adopted && this.uidOf(adopted) === uid) continue;
      await this.api.operate('other', zone, ({ instances }) =>
        instances.setDiskAutoDelete({ ...where, deviceName: deviceName!, autoDelete: false }),
      );
    }
    await this.api.unlessMissing(this.api.operate('other', zone, ({ instances }) => instances.delete(where)));
  }

  /** Compute Engine has no graceful restart. */
  async reboot({ id }: Instance): Promise<void> {
    const [zone = '', instance] = id.split('/');
    await this.api.operate('other', zone, ({ instances }) =>
      instances.reset({ project: this.project, zone, instance }),
    );
  }

  async powerOn({ id }: Instance): Promise<void> {
    const [zone = '', instance] = id.split('/');
    await this.api.operate('create', zone, ({ instances }) =>
      instances.start({ project: this.project, zone, instance }),
    );
  }

  /** It also takes `zone/name` as an ID. */
  async discover(id?: string): Promise<DiscoveredInstance[]> {
    const [, zone, reference] = /^([-\w]+)\/([-\w]+)$/.exec(id ?? '') ?? [];
    const vms =
      id === undefined
        ? (await this.vmsWith(undefined)).vms
        : [zone && (await this.findVm(zone, reference!))];
    return vms.flatMap((vm) => {
      if (!vm) return [];
      const owner = ownerOf(vm);
      const isOurs = owner?.installation === this.installation;
      return { ...this.instanceOf(vm), name: vm.name!, owner: owner && { uid: owner.uid, isOurs } };
    });
  }

  /** Its own disks are those that would be deleted with it now. They are labelled after it, and released before it. */
  async adopt(request: AdoptRequest): Promise<void> {
    const [zone = '', number = ''] = request.id.split('/');
    const vm = await this.findVm(zone, number);
    if (!vm) return;
    await this.setLabels('instances', vm, withOwner(vm, request, this.installation));
    for (const disk of await this.disksOf(vm, ({ autoDelete }) => autoDelete)) {
      await this.setLabels('disks', disk, withOwner(disk, request, this.installation));
    }
  }

  async release(uid: string, id: string): Promise<void> {
    const [zone = '', number = '', isDisk] = id.split('/');
    const vm = isDisk ? undefined : await this.findVm(zone, number);
    if (!vm || this.uidOf(vm) !== uid) return;
    for (const disk of await this.disksOf(vm, () => true)) {
      if (this.uidOf(disk) === uid) await this.setLabels('disks', disk, withoutOwner(disk));
    }
    await this.setLabels('instances', vm, withoutOwner(vm));
  }

  /** The fingerprint makes Compute Engine refuse the call if someone has changed the labels since they were read. */
  private async setLabels(
    collection: 'instances' | 'disks',
    { name, zone: link, labelFingerprint }: Vm | Disk,
    labels: Record<string, string>,
  ): Promise<void> {
    const zone = lastOf(link);
    const request = { project: this.project, zone, requestBody: { labels, labelFingerprint } };
    await this.api.operate('other', zone, ({ instances, disks }) =>
      collection === 'disks'
        ? disks.setLabels({ ...request, resource: name! })
        : instances.setLabels({ ...request, instance: name! }),
    );
  }

  private async disksOf(
    vm: Vm,
    wanted: (attached: NonNullable<Vm['disks']>[number]) => unknown,
  ): Promise<Disk[]> {
    const attached = (vm.disks ?? []).filter((each) => each.source?.includes('/zones/') && wanted(each));
    const disks = await Promise.all(
      attached.map(({ source }) => this.findDisk(lastOf(vm.zone), lastOf(source))),
    );
    return disks.flatMap((disk) => disk ?? []);
  }

  async log({ id }: Instance): Promise<string> {
    const [zone, instance] = id.split('/');
    // A negative start counts from the end.
    const { contents } = await this.api.call('other', ({ instances }) =>
      instances.getSerialPortOutput({
        project: this.project,
        zone,
        instance,
        start: String(-LIMITS.logBytes),
      }),
    );
    return contents ?? '';
  }

  private async destroyDisk(uid: string, zone: string, reference: string): Promise<void> {
    const disk = await this.findDisk(zone, reference);
    if (!disk || !this.isLeft(disk) || this.uidOf(disk) !== uid) return;
    await this.api.unlessMissing(
      this.api.operate('other', zone, ({ disks }) =>
        disks.delete({ project: this.project, zone, disk: disk.id! }),
      ),
    );
  }

  private findVm(zone: string, instance: string): Promise<Vm | undefined> {
    return this.api.unlessMissing(
      this.api.call('other', ({ instances }) => instances.get({ project: this.project, zone, instance })),
    );
  }

  private findDisk(zone: string, disk: string): Promise<Disk | undefined> {
    return this.api.unlessMissing(
      this.api.call('other', ({ disks }) => disks.get({ project: this.project, zone, disk })),
    );
  }

  /** The UID in its labels, if it is this installation's. */
  private uidOf(resource: Vm | Disk): string | undefined {
    const owner = ownerOf(resource);
    return owner?.installation === this.installation ? owner.uid : undefined;
  }

  private isLeft(disk: Disk): boolean {
    return Boolean(this.uidOf(disk)) && !disk.users?.length;
  }

  private instanceOf(vm: Vm): Instance {
    const zone = lastOf(vm.zone);
    const { networkIP, ipv6Address, accessConfigs } = vm.networkInterfaces?.[0] ?? {};
    return {
      id: `${zone}/${vm.id}`,
      uid: this.uidOf(vm)!,
      name: ownerOf(vm)?.name ?? vm.name!,
      state: STATES[vm.status!] ?? 'stopped',
      poweredOff: vm.status === 'TERMINATED' || undefined,
      detail: [vm.status, vm.statusMessage].filter(Boolean).join(': '),
      addresses: [networkIP, accessConfigs?.[0]?.natIP, ipv6Address].flatMap((address) => address || []),
      providerId: `gce://${this.project}/${zone}/${vm.name}`,
    };
  }
}

function leftoverOf(disk: Disk): Instance {
  const [{ id, zone, name }, owner] = [disk, ownerOf(disk)!];
  return {
    id: `${lastOf(zone)}/${id}/disk`,
    uid: owner.uid,
    name: owner.name,
    state: 'leftoverDisk',
    detail: `the disk ${name}, without an instance`,
    addresses: [],
  };
}
