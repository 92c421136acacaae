// Makes a machine's VM: it uploads the cloud-init image, and clones the template. The rest is done at the first start.
import { createHash } from 'node:crypto';
import pLimit from 'p-limit';
import { z } from 'zod';
import {
  type InstanceRequest,
  mebibytes,
  type ProviderContext,
  seedImage,
  sourceIsMachine,
  whenDequeued,
} from '..';
import type { Cluster, Session } from './cluster';
import { type Endpoint, path } from './endpoint';
import { failCreate, isOutage, rejected } from './errors';
import { imageAt, imageName } from './images';
import { isInFlux, strayImages, type Survey } from './inventory';
import { type Marks, notesWith } from './marks';
import { place, type Placement, type Reservation, type Wish } from './placement';
import { missingForImages, missingOnVms, tokenLacks } from './privileges';
import { holds } from './resources';
import { type ProxmoxFields, type ProxmoxOptions, vmIdsOf } from './schema';
import { isIdFree, pathOf, type Vm } from './vm';
import { bootDiskOf, type Config, disksOf, drivesOf, isCloudInit, vmConfig } from './vm-config';

type Request = InstanceRequest<ProxmoxFields>;
/** A create that is under way in this process. It gets its node and its ID as it goes. */
type Claim = Reservation & { id?: number };

/** Clones wait for one lock on their storage, and fail if they do not get it in time. */
const CLONES_AT_ONCE = 4;
const EARLIER_CLONE = { pauseMs: 1_000, patienceMs: 60_000 };

const bridges = z.array(z.object({ iface: z.string() }));

export class Cloner {
  private readonly queue = pLimit(CLONES_AT_ONCE);
  private readonly claims = new Set<Claim>();

  constructor(
    private readonly cluster: Cluster,
    /** Returns a survey that begins after the call. */
    private readonly survey: () => Promise<Survey>,
    private readonly settings: ProxmoxOptions,
    private readonly context: ProviderContext,
  ) {}

  create(request: Request): Promise<number> {
    return whenDequeued(this.queue, () => this.findOrClone(request).catch(failCreate), this.context.signal());
  }

  private async findOrClone(request: Request): Promise<number> {
    const { clock, installation } = this.context;
    for (const giveUpAt = clock.monotonic() + EARLIER_CLONE.patienceMs; ;) {
      // A clone that ends while the survey is taken may be missing from it.
      const claimedBefore = [...this.claims];
      const survey = await this.survey();
      const earlier =
        survey.vms.find(({ marks }) => marks?.uid === request.uid && marks.installation === installation) ??
        strayImages(survey).find(
          ({ image, vm }) => image.uid === request.uid && vm && !vm.marks && (isInFlux(vm) || vm.unseen),
        )?.vm;
      if (!earlier) return this.clone(request, survey, claimedBefore);
      if (earlier.marks && !isInFlux(earlier) && !earlier.unseen) return earlier.id;
      if (clock.monotonic() > giveUpAt) {
        throw new Error(
          `An earlier clone to the VM ${earlier.id} on ${earlier.node} has not ended, or cannot be seen.`,
        );
      }
      await clock.sleep(EARLIER_CLONE.pauseMs, this.context.signal());
    }
  }

  private async clone(request: Request, survey: Survey, claimedBefore: Claim[]): Promise<number> {
    const { uid, name, fields } = request;
    const session = await this.cluster.connect('create');
    const { api } = session;
    const wish = await this.wishOf(api, survey, request);
    // Nothing is awaited between the choice and the claim, so that creates at the same time see each other.
    const placement = place(survey, {
      ...wish,
      reservations: [...new Set([...claimedBefore, ...this.claims])],
    });
    const { node, template, isDirect, imageStorage } = placement;
    const claim: Claim = { uid, node, mebibytes: placement.mebibytes };
    this.claims.add(claim);
    try {
      const marks = this.marksFor(request, placement, await this.freeId(session, survey, claim));
      await api.upload(
        path`/nodes/${node}/storage/${imageStorage}/upload`,
        imageName(marks),
        seedImage(request),
      );
      await api.task('POST', `${pathOf(template)}/clone`, {
        newid: marks.vmid,
        name,
        description: notesWith(marks),
        full: Number(!fields.linkedClone),
        storage: fields.storage,
        target: isDirect && node !== template.node ? node : undefined,
        pool: this.settings.resourcePool,
      });
      return marks.vmid;
    } finally {
      this.claims.delete(claim);
    }
  }

  /**
   * Proxmox's own next ID is the same for all callers, and is the one that was freed last. This one follows from the UID.
   * So callers seldom meet, a late call to a deleted VM finds no other, and Proxmox refuses a clone that is repeated.
   */
  private async freeId(session: Session, { resources }: Survey, claim: Claim): Promise<number> {
    const { from, to } = vmIdsOf(this.settings);
    const size = to - from + 1;
    const start = createHash('sha256').update(claim.uid).digest().readUIntBE(0, 6);
    const listed = new Set(resources.map(({ vmid }) => vmid));
    for (let step = 0; step < size; step++) {
      const id = from + ((start + step) % size);
      if (listed.has(id) || [...this.claims].some((other) => other.id === id && other.uid !== claim.uid)) {
        continue;
      }
      claim.id = id;
      if (await isIdFree(session, id)) return id;
      // It may be this machine's own clone, which has begun since the survey.
      if ((await this.survey()).vms.some((vm) => vm.id === id)) {
        throw new Error(`The ID ${id} has just been taken.`);
      }
    }
    throw rejected(`Every ID from ${from} to ${to} is taken. Widen the provider's vmIds.`);
  }

  private async wishOf(
    api: Endpoint,
    survey: Survey,
    { fields, hasAlternatives }: Request,
  ): Promise<Omit<Wish, 'reservations'>> {
    const { isoStorage, memoryOvercommit } = this.settings;
    const visible = survey.resources.filter((each) => holds(each, 'iso')).map(({ storage }) => storage);
    const storages = await Promise.all(
      (isoStorage ? [isoStorage] : [...new Set(visible)]).map(async (name) => ({
        name,
        missing: await missingForImages(api, name),
      })),
    );
    const imageStorages = storages.filter(({ missing }) => missing.length === 0).map(({ name }) => name);
    const missing = await missingOnVms(api, this.settings);
    if (imageStorages.length === 0) {
      missing.push(
        `Datastore.Allocate, Datastore.AllocateTemplate or Datastore.Audit on ${isoStorage ? `/storage/${isoStorage}` : 'each storage for ISO images'}`,
      );
    }
    if (missing.length > 0) throw rejected(tokenLacks(missing));

    const nodes = survey.session.members.filter(
      ({ name, online }) => online && fields.nodes?.includes(name) !== false,
    );
    const networks = (fields.networks ? nodes : []).map(async ({ name }): Promise<[string, string[]][]> => {
      const all = await api
        .get(bridges, path`/nodes/${name}/network`, { type: 'any_bridge' })
        .catch((error: unknown) => {
          if (!isOutage(error)) throw error;
        });
      return all ? [[name, all.map(({ iface }) => iface)]] : [];
    });
    const [templates, ...onNodes] = await Promise.all([templatesFor(api, survey, fields), ...networks]);
    return {
      fields,
      hasAlternatives,
      templates,
      imageStorages,
      bridges: new Map(onNodes.flat()),
      memoryOvercommit,
    };
  }

  private marksFor(request: Request, placement: Placement, vmid: number): Marks {
    const { uid, name, labels, staticAddress, fields } = request;
    const { cpu, memory, diskSize, networks } = fields;
    const { node, template, mebibytes: reserved, imageStorage } = placement;
    return {
      ...{ installation: this.context.installation, uid, name, vmid, labels },
      stage: 'cloned',
      slots: disksOf(template.config).map(({ slot }) => slot),
      staticAddress: staticAddress?.address ?? null,
      setup: {
        ...{ cpu, memory, diskSize, networks, node, reserved, imageStorage },
        imageSlot: imageSlotIn(template.config),
        inheritsProtection: template.config.protection === '1',
      },
    };
  }
}

/** A name can stand for several templates, if each is on a node of its own. */
async function templatesFor(api: Endpoint, { vms }: Survey, fields: ProxmoxFields): Promise<Vm[]> {
  const wanted = String(fields.template);
  const byId = vms.filter(({ id }) => String(id) === wanted);
  const named = byId.length > 0 ? byId : vms.filter(({ config }) => config.name === wanted);
  const templates = named.filter(({ config, unseen }) => config.template === '1' && !unseen);
  if (templates.length === 0) {
    if (named.some(({ marks }) => marks)) throw sourceIsMachine(`The VM ${wanted}`);
    // The cluster forgets the names of the VMs on a node that is down.
    const unseen = named.find((vm) => vm.unseen) ?? vms.find((vm) => vm.unseen && !vm.config.name);
    if (unseen) {
      throw new Error(
        `The template ${wanted} is not in sight, and may be on the node ${unseen.node}, which is down.`,
      );
    }
    throw rejected(
      named.length > 0
        ? `The VM ${wanted} is no template. Convert it with qm template.`
        : `Proxmox has no template ${wanted}.`,
    );
  }
  if (new Set(templates.map(({ node }) => node)).size < templates.length) {
    throw rejected(
      `The templates ${templates.map(({ id }) => id).join(', ')} are all named ${wanted}. Give an ID.`,
    );
  }
  return Promise.all(
    templates.map(async (template) => {
      const config = await api.get(vmConfig, `${pathOf(template)}/config`);
      const disk = bootDiskOf(config);
      if (!disk) throw rejected(`The template ${wanted} has no disk.`);
      if (!config.net0 && !fields.networks) {
        throw rejected(`The template ${wanted} has no net0. Set networks.`);
      }
      if (fields.diskSize && mebibytes(fields.diskSize) < disk.mebibytes) {
        throw rejected(
          `The diskSize ${fields.diskSize} is less than the ${disk.mebibytes}Mi of the template ${wanted}, and a disk cannot shrink.`,
        );
      }
      return { ...template, config };
    }),
  );
}

/** Two images would leave it to chance which one cloud-init reads, so the machine's takes the place of the template's. */
function imageSlotIn(config: Config): string {
  const taken = drivesOf(config).find(({ volume }) => isCloudInit(volume) || imageAt('', volume));
  // A cloud image's kernel may have no driver for IDE, and surely has one for the bus of its disk.
  const buses = bootDiskOf(config)!.slot.startsWith('scsi')
    ? [1, 2, 3, 4, 5, 6].map((index) => `scsi${index}`)
    : [];
  const slot = taken?.slot ?? [...buses, 'ide2', 'ide0', 'sata5', 'sata4'].find((each) => !config[each]);
  if (!slot) {
    throw rejected(`The template ${config.name} has no free slot for a CD-ROM. Give it a cloud-init drive.`);
  }
  return slot;
}
