import { createHash } from 'node:crypto';
import {
  type AdoptRequest,
  type CallKind,
  DeletionProtected,
  type DiscoveredInstance,
  type Instance,
  type InstanceRequest,
  LIMITS,
  messageOf,
  milliseconds,
  NoCapacity,
  NOT_FOUND,
  type NotFound,
  PermanentError,
  type Provider,
  type ProviderContext,
  ReplyTooLarge,
} from '..';
import { elements, textAt, writeXml, type Xml } from '../xml/document';
import { CODES, Refusal, refused, Rpc } from './rpc';
import { DispatchQueue } from './scheduler';
import type { OpenNebulaFields, OpenNebulaOptions } from './schema';
import { acceptsTerminate } from './states';
import { EMPTY_TAGS, extraTemplate, isId, TAGS } from './template';
import {
  guestAddresses,
  installationOf,
  type ListedVm,
  toDiscovered,
  toInstance,
  toListed,
  withGuestAddresses,
} from './vm';

const ALL_VISIBLE = -2;
const NOT_DONE = -1;
const RECOVER_BY_RETRY = 2;
const UPDATE_BY_MERGE = 1;
const PAGE = 500;
const SMALLEST_PAGE = 50;
const PAGE_OVERLAP = 20;
const MOST_FRUITLESS_PAGES = 6;
/** How long the guests' reports are cached. The daemon itself collects them every 30 s. */
const MONITORING_MAX_AGE_MS = { whileAwaited: 5_000, otherwise: 60_000 };

/** The VMs of one page, by ID. */
type Page = Map<string | undefined, ListedVm>;

export class OpenNebulaProvider implements Provider<OpenNebulaFields> {
  readonly readLagMs = 15_000;
  readonly callTimeoutMs: number;
  private readonly rpc: Rpc;
  private readonly page: (...args: number[]) => Promise<Page>;
  private readonly queue: DispatchQueue;
  private pageSize = PAGE;
  private monitoring = { readAt: 0, byId: new Map<string | undefined, string[]>() };

  constructor(
    private readonly settings: OpenNebulaOptions,
    private readonly context: ProviderContext,
  ) {
    this.queue = new DispatchQueue(context.clock);
    this.callTimeoutMs = milliseconds(settings.timeout);
    this.rpc = new Rpc(settings, context);
    this.page = this.rpc.cachedRead('VM_POOL', 'one.vmpool.infoextended', (pool) => {
      const vms = elements(pool, 'VM');
      return new Map(vms.map((vm) => [textAt(vm, 'ID'), toListed(vm)]));
    });
  }

  async accountId(): Promise<string> {
    const user = await this.rpc.read('USER', 'one.user.info', -1);
    // OpenNebula has no ID of its own, but gives each user a random token, which a new installation would
    // not repeat. The zones of a federation share their users, so the endpoint counts too.
    const token = textAt(user, 'TEMPLATE', 'TOKEN_PASSWORD') ?? '';
    const fingerprint = createHash('sha256').update(token).digest('hex').slice(0, 8);
    return `user ${textAt(user, 'NAME')} (${fingerprint}) at ${this.settings.endpoint}`;
  }

  async create(request: InstanceRequest<OpenNebulaFields>): Promise<string> {
    const id = await this.templateId(request.fields.template);
    const template = await this.rpc.read('VMTEMPLATE', 'one.template.info', id);
    const extra = extraTemplate(elements(template, 'TEMPLATE')[0], request, this.context.installation);
    // There is no idempotency token, so the VM is made on hold: a second one would never boot.
    return this.rpc
      .call('create', 'one.template.instantiate', id, request.name, true, extra, false)
      .catch((error: unknown) => {
        const isFull =
          refused(error, CODES.allocation) && messageOf(error).includes('Cannot get IP/MAC lease');
        throw isFull ? new NoCapacity(messageOf(error)) : error;
      });
  }

  start({ id }: Instance): Promise<void> {
    return this.act('create', 'release', id);
  }

  async get(uid: string, id: string): Promise<Instance | NotFound> {
    const vm = await this.readVm(id);
    if (vm === undefined) return NOT_FOUND;
    const instance = withGuestAddresses(toInstance(vm), guestAddresses(elements(vm, 'MONITORING')[0]));
    if (this.isOurs(vm) && instance.uid === uid) return instance;
    if (instance.state === 'gone') return NOT_FOUND;
    throw new Error(
      `VM ${id} exists at ${this.settings.endpoint}, but without this machine's tags, so Tenure leaves it alone. Either the provider now points at another installation, or the VM's ${TAGS.installation} or ${TAGS.uid} was changed.`,
    );
  }

  async list(): Promise<Instance[]> {
    const vms = [...(await this.allVms()).values()];
    this.queue.observe(vms.map(({ instance }) => instance));
    const instances = vms
      .filter(({ installation }) => installation === this.context.installation)
      .map(({ instance }) => this.queue.withShortage(instance));
    await this.renewMonitoring(instances);
    return instances.map((each) => this.withReport(each));
  }

  async otherInstallations(): Promise<string[]> {
    return [...(await this.allVms()).values()]
      .flatMap(({ installation }) => installation ?? [])
      .filter((tag) => tag !== this.context.installation);
  }

  reboot({ id }: Instance): Promise<void> {
    return this.act('other', 'reboot', id);
  }

  powerOn({ id }: Instance): Promise<void> {
    return this.act('create', 'resume', id);
  }

  async discover(id?: string): Promise<DiscoveredInstance[]> {
    const { installation } = this.context;
    if (id === undefined) {
      const vms = [...(await this.allVms()).values()];
      await this.renewMonitoring(vms.map(({ instance }) => instance));
      return vms.map((vm) => toDiscovered({ ...vm, instance: this.withReport(vm.instance) }, installation));
    }
    const vm = isId(id) ? await this.readVm(id) : undefined;
    if (!vm) return [];
    const listed = toListed(vm);
    const instance = withGuestAddresses(listed.instance, guestAddresses(elements(vm, 'MONITORING')[0]));
    return instance.state === 'gone' ? [] : [toDiscovered({ ...listed, instance }, installation)];
  }

  async adopt({ id, uid, name }: AdoptRequest): Promise<void> {
    const tags = { [TAGS.installation]: this.context.installation, [TAGS.uid]: uid, [TAGS.name]: name };
    await this.rpc.call('create', 'one.vm.update', Number(id), writeXml('TEMPLATE', tags), UPDATE_BY_MERGE);
  }

  /** The tags are emptied. Only replacing the whole user template removes one, which would undo an edit made meanwhile. */
  async release(uid: string, id: string): Promise<void> {
    const vm = await this.readVm(id);
    if (!vm || !this.isOurs(vm) || toInstance(vm).uid !== uid) return;
    await this.rpc.call('other', 'one.vm.update', Number(id), EMPTY_TAGS, UPDATE_BY_MERGE);
  }

  async destroy({ id, detail }: Instance): Promise<void> {
    const state = detail.split(':')[0]!;
    if (state === 'EPILOG_FAILURE' && (await this.retryEpilog(id))) return;
    // Tenure never calls `recover` with delete, which can leave the VM running on its host.
    if (!acceptsTerminate(state)) return;
    await this.act('other', 'terminate-hard', id).catch(async (error: unknown) => {
      // The daemon refuses an action on a locked VM in the same words as one that the user has no right to.
      const vm = refused(error, CODES.authorization)
        ? await this.rpc.read('VM', 'one.vm.info', Number(id))
        : undefined;
      if (!Number(textAt(vm, 'LOCK', 'LOCKED'))) throw error;
      throw new DeletionProtected(
        `VM ${id} is locked, and OpenNebula will not delete it. Unlock it: onevm unlock ${id}`,
      );
    });
  }

  /**
   * Retries a failed epilog. A terminate would try once more and then mark the VM DONE, even if its disks remain. By
   * default, only an administrator may retry.
   */
  private retryEpilog(id: string): Promise<boolean> {
    return this.rpc.call('other', 'one.vm.recover', Number(id), RECOVER_BY_RETRY).then(
      () => true,
      (error: unknown) => {
        if (error instanceof Refusal) return false;
        throw error;
      },
    );
  }

  private readVm(id: string): Promise<Xml | undefined> {
    return this.rpc.read('VM', 'one.vm.info', Number(id)).catch((error: unknown) => {
      if (refused(error, CODES.noSuchObject)) return undefined;
      if (!refused(error, CODES.authorization)) throw error;
      throw new Refusal(
        CODES.authorization,
        `${messageOf(error)} The VM may have been given to another user.`,
      );
    });
  }

  private async act(kind: CallKind, action: string, id: string): Promise<void> {
    await this.rpc.call(kind, 'one.vm.action', action, Number(id)).catch((error: unknown) => {
      // The VM has changed its state since it was read. The next poll shows the new one.
      if (refused(error, CODES.refusedAction) && /wrong state|not available for state/i.test(String(error))) {
        return;
      }
      throw refused(error, CODES.noSuchObject) ? new Error(`VM ${id} is not visible at the moment.`) : error;
    });
  }

  /** Lists do not include the addresses that guests report, so those are read separately. */
  private async renewMonitoring(instances: Instance[]): Promise<void> {
    const unleased = instances.filter(
      ({ state, addresses }) => state === 'running' && addresses.length === 0,
    );
    const awaited = unleased.some((each) => this.withReport(each).addresses.length === 0);
    const maxAgeMs = MONITORING_MAX_AGE_MS[awaited ? 'whileAwaited' : 'otherwise'];
    if (unleased.length === 0 || this.context.clock.now() - this.monitoring.readAt < maxAgeMs) return;
    const byId = await this.rpc.read('MONITORING_DATA', 'one.vmpool.monitoring', ALL_VISIBLE, 0).then(
      (data) =>
        new Map(elements(data, 'MONITORING').map((each) => [textAt(each, 'ID'), guestAddresses(each)])),
      // If this call fails, some addresses stay unknown. The list must still succeed, because teardowns depend on it.
      () => this.monitoring.byId,
    );
    this.monitoring = { readAt: this.context.clock.now(), byId };
  }

  private withReport(instance: Instance): Instance {
    return withGuestAddresses(instance, this.monitoring.byId.get(instance.id) ?? []);
  }

  private isOurs(vm: Xml): boolean {
    return installationOf(vm) === this.context.installation;
  }

  private async templateId(reference: string | number): Promise<number> {
    if (isId(reference)) return Number(reference);
    const pool = await this.rpc.read('VMTEMPLATE_POOL', 'one.templatepool.info', ALL_VISIBLE, -1, -1);
    const ids = elements(pool, 'VMTEMPLATE')
      .filter((each) => textAt(each, 'NAME') === reference)
      .map((each) => textAt(each, 'ID'));
    if (ids.length === 1) return Number(ids[0]);
    throw new PermanentError(
      'ProviderRejected',
      ids.length === 0
        ? `OpenNebula has no template named "${reference}" that this user may use. Correct spec.instance.template.`
        : `OpenNebula has several templates named "${reference}" (IDs ${ids.join(', ')}). Give one's ID as spec.instance.template.`,
    );
  }

  /**
   * Pages are addressed by offset, so a VM that is deleted between two pages shifts another out of both. A page
   * therefore counts only if it overlaps the one before. If it does not, the next attempt starts further back.
   */
  private async allVms(): Promise<Page> {
    const all: Page = new Map();
    for (let [offset, fruitless, pages] = [0, 0, 0]; pages < LIMITS.pages; pages++) {
      const size = this.pageSize;
      const page = await this.page(ALL_VISIBLE, offset, -size, NOT_DONE).catch((error: unknown) => {
        // A page can be too large, because each VM's document includes its user data.
        if (!(error instanceof ReplyTooLarge) || size <= SMALLEST_PAGE) throw error;
        this.pageSize = Math.max(SMALLEST_PAGE, Math.floor(size / 4));
      });
      if (!page) continue;
      const known = [...page.keys()].filter((id) => all.has(id)).length;
      const overlaps = offset === 0 || known > 0;
      if (overlaps) for (const [id, vm] of page) all.set(id, vm);
      if (overlaps && page.size < size) return all;
      // Going back yields one or two pages with nothing new. More of them mean that the server ignores the offset.
      fruitless = overlaps && known < page.size ? 0 : fruitless + 1;
      if (fruitless > MOST_FRUITLESS_PAGES) break;
      offset = overlaps ? offset + size - PAGE_OVERLAP : Math.max(0, offset - Math.floor(size / 2));
    }
    throw new Error(
      `${this.settings.endpoint} does not page its list of VMs as OpenNebula does: it seems to ignore the offset.`,
    );
  }
}
