import {
  type AdoptRequest,
  type DiscoveredInstance,
  type Instance,
  type InstanceRequest,
  milliseconds,
  NOT_FOUND,
  type NotFound,
  type Provider,
  type ProviderContext,
  SharedPoll,
} from '..';
import { GuestAddresses } from './addresses';
import { Cloner } from './clone';
import { authorityOf, Cluster, ownRunningTasks, type Session, type Task } from './cluster';
import { failCreate, rejected, says } from './errors';
import { firstStart, markStarted } from './first-start';
import { attachedImages, deleteImage, type Image } from './images';
import { Inventory, isInFlux, strayImages, type Survey } from './inventory';
import { marking, type Marks, mayBeRestored } from './marks';
import { assertPoolExists, missingPrivileges, tokenLacks } from './privileges';
import { holds } from './resources';
import type { ProxmoxFields, ProxmoxOptions } from './schema';
import { isWorkloads, tearDown } from './teardown';
import { conditionOf, OwnVm, pathOf, type Vm } from './vm';
import { disksOf, property } from './vm-config';

/** The cluster's clock may be ahead of ours. */
const CLOCK_ALLOWANCE_MS = 60_000;
/** A node can wait 90 seconds for its containers, and Proxmox waits only 60 by default. */
const SHUTDOWN_SECONDS = 300;

/** Proxmox VE. A clone is made switched off, and is set up when Tenure starts it. */
export class ProxmoxProvider implements Provider<ProxmoxFields> {
  /** A node with a quorum has every change that another has confirmed. */
  readonly readLagMs = 0;
  readonly callTimeoutMs: number;
  private readonly cluster: Cluster;
  private readonly inventory: Inventory;
  private readonly addresses: GuestAddresses;
  private readonly cloner: Cloner;
  private readonly surveys: SharedPoll<Survey>;
  private readonly runningTasks: SharedPoll<Task[]>;
  /** The latest work on each VM, by ID. Two at once would only refuse each other's changes. */
  private readonly turns = new Map<string, Promise<unknown>>();

  constructor(
    private readonly settings: ProxmoxOptions,
    private readonly context: ProviderContext,
  ) {
    this.callTimeoutMs = milliseconds(settings.timeout);
    this.cluster = new Cluster(settings, context);
    this.inventory = new Inventory(settings, context);
    this.addresses = new GuestAddresses(context.clock);
    this.surveys = new SharedPoll(() => this.survey(), context.clock);
    this.runningTasks = new SharedPoll(() => this.cluster.connect().then(ownRunningTasks), context.clock);
    this.cloner = new Cloner(this.cluster, () => this.surveys.next(0), settings, context);
  }

  async accountId(): Promise<string> {
    return `the Proxmox cluster with the authority ${await authorityOf(await this.cluster.connect())}`;
  }

  async create(request: InstanceRequest<ProxmoxFields>): Promise<string> {
    return String(await this.cloner.create(request));
  }

  /** A clone's task names only its template, so this waits for all of the token's that are old enough. */
  async pendingCreate(since: number): Promise<string | undefined> {
    const task = (await this.runningTasks.next(500)).find(
      ({ type, starttime }) =>
        ['qmclone', 'imgcopy'].includes(type) && starttime * 1_000 <= since + CLOCK_ALLOWANCE_MS,
    );
    return task && `the task ${task.type} on ${task.node} is still running`;
  }

  start({ uid, id }: Instance): Promise<void> {
    return this.inTurn(id, async () => {
      const vm = await this.find(await this.cluster.connect('create'), uid, id);
      if (vm && conditionOf(vm.now).state === 'neverStarted') await firstStart(vm).catch(failCreate);
    });
  }

  async get(uid: string, id: string): Promise<Instance | NotFound> {
    const session = await this.cluster.connect();
    const vm = await this.find(session, uid, id);
    if (!vm) {
      const listed = this.instancesIn(await this.surveys.next(0));
      return listed.find((each) => each.uid === uid && each.id === id) ?? NOT_FOUND;
    }
    // Its start has lost its answer. Without the mark, it would count as never started once it is switched off.
    if (vm.now.marks.stage === 'prepared' && vm.now.power === 'running' && !this.turns.has(id)) {
      await markStarted(vm);
    }
    await this.addresses.update(session.api, [vm.now]);
    return this.instanceOf(session, vm.now, vm.now.marks);
  }

  async list(): Promise<Instance[]> {
    const survey = await this.survey();
    await this.addresses.update(survey.session.api, this.ownIn(survey));
    return this.instancesIn(survey);
  }

  destroy(seen: Instance): Promise<void> {
    const { uid, id } = seen;
    return this.inTurn(id, async () => {
      const session = await this.cluster.connect();
      const vm = await this.find(session, uid, id);
      if (!vm) return this.deleteImages(uid, id);
      // The proof was for the state that Tenure has seen. HA, or a person, may have started the VM since.
      const { state, poweredOff } = conditionOf(vm.now);
      const wasInert = seen.state === 'neverStarted' || seen.state === 'leftoverDisk';
      if (wasInert ? state !== 'neverStarted' : seen.poweredOff && !poweredOff) return;
      // A list does not show that a VM was deleted and restored since the last one.
      if (!seen.mayBeRestored && mayBeRestored(vm.now.marks, vm.now.config)) {
        throw new Error(`The VM ${id} may have been restored from a backup since Tenure has read it.`);
      }
      await tearDown(vm);
      await this.deleteImages(uid, id);
    });
  }

  /** The task ends when the guest has shut down, and Proxmox then starts it again, unless the task has timed out. */
  async reboot({ uid, id }: Instance): Promise<void> {
    const vm = await this.find(await this.cluster.connect(), uid, id);
    if (!vm) throw new Error(`The VM ${id} is gone.`);
    const timeout = Math.max(SHUTDOWN_SECONDS, Number(property(vm.now.config.startup, 'down') ?? 0));
    await vm.api.task('POST', `${pathOf(vm.now)}/status/reboot`, { timeout });
  }

  powerOn({ uid, id }: Instance): Promise<void> {
    return this.inTurn(id, async () => {
      const vm = await this.find(await this.cluster.connect('create'), uid, id);
      if (vm?.now.power === 'stopped') await vm.run('POST', 'status/start');
    });
  }

  async discover(id?: string): Promise<DiscoveredInstance[]> {
    const session = await this.cluster.connect();
    const all =
      id === undefined
        ? (await this.inventory.survey(session, true)).vms
        : [await this.inventory.read(session, id)];
    const vms = all.flatMap((vm) => (vm && vm.config.template !== '1' ? vm : []));
    await this.addresses.update(session.api, vms, true);
    return vms.map((vm) => ({
      ...this.factsOf(session, vm),
      name: vm.config.name ?? '',
      systemUuid: property(vm.config.smbios1, 'uuid'),
      owner: vm.marks && { uid: vm.marks.uid, isOurs: this.isOurs(vm.marks) },
    }));
  }

  adopt({ id, uid, name }: AdoptRequest): Promise<void> {
    return this.inTurn(id, async () => {
      const session = await this.cluster.connect();
      const vm = await this.inventory.read(session, id);
      if (!vm) throw rejected(`Proxmox has no VM ${id}.`);
      const { config } = vm;
      if (vm.marks?.uid === uid && this.isOurs(vm.marks)) return;
      if (vm.marks) throw rejected(`The VM ${id} belongs to another machine.`);
      const slots = disksOf(config).flatMap((disk) => (isWorkloads(disk) ? [] : disk.slot));
      const marks: Marks = {
        installation: this.context.installation,
        uid,
        name,
        vmid: vm.id,
        stage: 'started',
        generation: config.vmgenid,
        slots,
      };
      await session.api
        .put(`${pathOf(vm)}/config`, { ...marking(marks, config), digest: config.digest })
        .catch(failCreate);
    });
  }

  release(uid: string, id: string): Promise<void> {
    return this.inTurn(id, async () => {
      const session = await this.cluster.connect();
      const vm = await this.inventory.read(session, id);
      if (vm?.marks?.uid !== uid || !this.isOurs(vm.marks)) return;
      await session.api.put(`${pathOf(vm)}/config`, {
        ...marking(undefined, vm.config),
        digest: vm.config.digest,
      });
    });
  }

  async otherInstallations(): Promise<string[]> {
    return (await this.survey()).vms.flatMap(({ marks }) =>
      marks && !this.isOurs(marks) ? marks.installation : [],
    );
  }

  async diagnose(): Promise<string> {
    // The call that finds a node needs a privilege too, and the others are to be named with it.
    await this.cluster.connect().catch((error: unknown) => {
      if (!says(error, /Permission check failed/)) throw error;
    });
    const missing = await missingPrivileges(await this.cluster.endpoint(), this.settings);
    if (missing.length > 0) throw new Error(tokenLacks(missing));
    const survey = await this.survey();
    const { isoStorage, resourcePool } = this.settings;
    if (resourcePool) await assertPoolExists(survey.session.api, resourcePool, survey.resources);
    if (isoStorage && !survey.resources.some((each) => each.storage === isoStorage && holds(each, 'iso'))) {
      throw new Error(
        `The isoStorage ${isoStorage} does not exist, or its content does not include ISO images.`,
      );
    }
    const outages = await this.cluster.checkEndpoints(survey.session);
    const { clusterName, members } = survey.session;
    const online = `${members.filter((member) => member.online).length} of ${members.length} nodes online`;
    const summary = `Proxmox ${clusterName}, with ${online}, and ${this.ownIn(survey).length} of this installation's instances`;
    return outages.length > 0 ? `${summary}. ${outages.join(' ')}` : summary;
  }

  private async survey(): Promise<Survey> {
    return this.inventory.survey(await this.cluster.connect());
  }

  private isOurs(marks: Marks | undefined): boolean {
    return marks?.installation === this.context.installation;
  }

  private ownIn({ vms }: Survey): Vm[] {
    return vms.filter(({ marks }) => this.isOurs(marks));
  }

  private instancesIn(survey: Survey): Instance[] {
    const vms = this.ownIn(survey).map((vm) => this.instanceOf(survey.session, vm, vm.marks!));
    return [...vms, ...strayImages(survey).map(leftoverOf)];
  }

  /** Returns nothing if the ID is free, or has gone to another VM. */
  private async find(session: Session, uid: string, id: string): Promise<OwnVm | undefined> {
    const vm = await this.inventory.read(session, id);
    if (!vm) return undefined;
    const { marks, config } = vm;
    if (marks?.uid === uid && this.isOurs(marks)) return new OwnVm(session.api, { ...vm, marks });
    if (!marks && isInFlux(vm)) {
      throw new Error(
        `The VM ${id} on ${vm.node} is locked (${config.lock}), and until that ends nothing shows whose it is.`,
      );
    }
    if ([config.description, config.tags].some((text) => text?.includes(uid)) && config.template === '1') {
      throw new Error(`The VM ${id} is a template now, so Tenure leaves it alone.`);
    }
    if (attachedImages(vm).some((image) => image.uid === uid)) {
      throw new Error(`The VM ${id} no longer has this machine's notes and tag, so Tenure leaves it alone.`);
    }
    return undefined;
  }

  private async deleteImages(uid: string, id: string): Promise<void> {
    const survey = await this.surveys.next(0);
    const stray = strayImages(survey).find(({ image }) => isFor(image, uid, id));
    if (!stray || (stray.vm && (stray.vm.unseen || isInFlux(stray.vm)))) return;
    for (const image of survey.images.filter((each) => isFor(each, uid, id))) {
      await deleteImage(survey.session.api, image);
    }
  }

  private async inTurn(id: string, work: () => Promise<void>): Promise<void> {
    const turn = (this.turns.get(id) ?? Promise.resolve()).then(work, work);
    this.turns.set(id, turn);
    await turn.finally(() => this.turns.get(id) === turn && this.turns.delete(id));
  }

  private instanceOf(session: Session, vm: Vm, marks: Marks): Instance {
    const { uid, name } = marks;
    return {
      ...this.factsOf(session, vm),
      uid,
      name,
      mayBeRestored: mayBeRestored(marks, vm.config) || undefined,
    };
  }

  private factsOf({ clusterName }: Session, vm: Vm): Omit<Instance, 'uid' | 'name'> {
    // Proxmox's own cloud-init support has given an address to many a VM that is adopted.
    const configured = /^([\d.]+)\//.exec(property(vm.config.ipconfig0, 'ip') ?? '')?.[1];
    const given = vm.marks?.staticAddress;
    return {
      id: String(vm.id),
      ...conditionOf(vm),
      addresses: this.addresses.of(vm),
      staticAddress: given === undefined ? configured : given,
      providerId: `proxmox://${this.settings.region ?? clusterName}/${vm.id}`,
    };
  }
}

const isFor = (image: Image, uid: string, id: string): boolean =>
  image.uid === uid && String(image.vmid) === id;

function leftoverOf({ image: { vmid, uid, name, volume }, vm }: { image: Image; vm?: Vm }): Instance {
  const detail = vm?.unseen
    ? `a clone that is out of sight, because ${vm.unseen}`
    : vm && isInFlux(vm)
      ? `a clone on ${vm.node} that is locked (${vm.config.lock})`
      : `only the cloud-init image ${volume}`;
  return { id: String(vmid), uid, name, state: 'leftoverDisk', detail, addresses: [] };
}
