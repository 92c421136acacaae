import type { z } from 'zod';
import type { ProviderContext } from '..';
import { isOnline, type Session } from './cluster';
import { type Endpoint, path } from './endpoint';
import { isOutage } from './errors';
import { attachedImages, type Image, imagesIn } from './images';
import { marksOn, siteOf, stampIn } from './marks';
import { assertSeesAllVms } from './privileges';
import { guests, holds, type Resource, resources } from './resources';
import { type ProxmoxOptions, vmIdsOf } from './schema';
import { isElsewhere, isIdFree, pathOf, powerOf, readVm, type Vm } from './vm';
import { type Config, tagsIn, vmConfig } from './vm-config';

const VM_ID = /^[1-9]\d{2,8}$/;

type Guest = z.output<typeof guests>[number] & { node: string };

export interface Survey {
  session: Session;
  resources: Resource[];
  vms: (Vm & { bytesOfMemory: number })[];
  /** The cloud-init images of this installation. */
  images: Image[];
  /** The nodes that could not be asked about their VMs. */
  silent: string[];
}

/** While a VM is cloned, restored or destroyed, its configuration holds nothing but such a lock. */
export const isInFlux = ({ config }: Pick<Vm, 'config'>): boolean =>
  ['clone', 'create', 'destroyed'].includes(config.lock ?? '');

/**
 * Reads the cluster. A survey takes three calls, and one for each node and each storage of ISO images. It reads a VM's
 * configuration only when it first sees the VM, and when the VM has changed.
 */
export class Inventory {
  private configs = new Map<number, Pick<Vm, 'config' | 'marks'> & { version: string }>();
  private readonly nodeOf = new Map<number, string>();
  /** By storage. While one cannot be read, it still has the images that it last had. */
  private images = new Map<string, Image[]>();

  constructor(
    private readonly settings: ProxmoxOptions,
    private readonly context: ProviderContext,
  ) {}

  /** Returns nothing only if no VM in the whole cluster has this ID. */
  async read(session: Session, given: string): Promise<Vm | undefined> {
    // An adoption's ID is whatever a person has typed.
    if (!VM_ID.test(given)) return undefined;
    const id = Number(given);
    const vm = await this.locate(session, id);
    // A list does not show a change to the notes.
    if (vm?.config.digest !== this.configs.get(id)?.config.digest) this.configs.delete(id);
    return vm;
  }

  private async locate(session: Session, id: number): Promise<Vm | undefined> {
    const { api } = session;
    const readAt = (node: string): Promise<Vm | undefined> =>
      readVm(api, { id, node }, this.context.installation).catch((error: unknown) => {
        if (!isElsewhere(error)) throw error;
        return undefined;
      });
    const last = this.nodeOf.get(id);
    const stayed = last !== undefined && isOnline(session, last) && (await readAt(last));
    if (stayed) return stayed;

    const listed = (await api.get(resources, '/cluster/resources', { type: 'vm' })).find(
      ({ vmid }) => vmid === id,
    );
    if (listed && listed.type !== 'qemu') return undefined;
    if (listed && !isOnline(session, listed.node)) {
      throw new Error(`The VM ${id} is on the node ${listed.node}, which is offline.`);
    }
    const vm = listed && (await readAt(listed.node));
    if (vm) this.nodeOf.set(id, vm.node);
    else this.nodeOf.delete(id);
    if (vm || (await isIdFree(session, id))) return vm;
    throw new Error(
      listed
        ? `The VM ${id} is moving to another node.`
        : `The VM ${id} exists, but Proxmox does not show it to the token, which needs VM.Audit on /vms/${id}.`,
    );
  }

  /** With `readsAll`, it also reads the configurations of VMs that show no sign of Tenure. */
  async survey(session: Session, readsAll = false): Promise<Survey> {
    const { api } = session;
    const [all] = await Promise.all([api.get(resources, '/cluster/resources'), assertSeesAllVms(api)]);
    if (!all.some(({ type }) => type === 'node')) {
      throw new Error('Proxmox lists nothing, not even its nodes.');
    }
    const listed = all.filter(({ type }) => type === 'qemu');
    const [{ live, outages }, images] = await Promise.all([
      this.askNodes(session, listed),
      this.listImages(session, all),
    ]);

    const { from, to } = vmIdsOf(this.settings);
    const withImages = new Set(images.map(({ vmid }) => vmid));
    const mayBeMarked = ({ vmid, tags }: Guest): boolean =>
      (vmid >= from && vmid <= to) ||
      withImages.has(vmid) ||
      Boolean(this.configs.get(vmid)?.marks) ||
      tagsIn(tags).some(stampIn);
    const vms = await Promise.all(
      listed.map(async (resource) => {
        const guest = live.get(resource.vmid);
        const vm = guest
          ? await this.seen(api, resource, guest, !guest.template && (readsAll || mayBeMarked(guest)))
          : this.unseen(
              isOnline(session, resource.node) ? resource : { ...resource, status: 'unknown' },
              outages.get(resource.node) ?? 'it is moving or going',
            );
        return { ...vm, bytesOfMemory: (guest ?? resource).maxmem };
      }),
    );
    this.nodeOf.clear();
    for (const { id, node } of vms) this.nodeOf.set(id, node);
    this.configs = new Map([...this.configs].filter(([id]) => this.nodeOf.has(id)));
    return { session, resources: all, vms, images, silent: [...outages.keys()] };
  }

  /** The cluster's list lags, and shows a dead node's VMs as they were for five minutes. Only a node knows what runs. */
  private async askNodes(
    session: Session,
    listed: Resource[],
  ): Promise<{ live: Map<number, Guest>; outages: Map<string, string> }> {
    const [live, outages] = [new Map<number, Guest>(), new Map<string, string>()];
    const ask = async (node: string): Promise<void> => {
      if (!isOnline(session, node)) {
        return void outages.set(node, `its node ${node} is offline`);
      }
      try {
        for (const each of await session.api.get(guests, path`/nodes/${node}/qemu`)) {
          live.set(each.vmid, { ...each, node });
        }
      } catch (error) {
        if (!isOutage(error)) throw error;
        outages.set(node, `its node ${node} does not answer`);
      }
    };
    await Promise.all([...new Set(listed.map(({ node }) => node))].map(ask));
    return { live, outages };
  }

  private async seen(api: Endpoint, resource: Resource, guest: Guest, needsConfig: boolean): Promise<Vm> {
    const { vmid: id, node, uptime, status } = guest;
    const brief = briefConfig(guest);
    const vm = {
      id,
      node,
      uptime,
      power: powerOf(status, resource.status, guest.lock),
      ha: resource.hastate,
    };
    if (!needsConfig) return { ...vm, config: brief };
    const version = JSON.stringify([guest.name, guest.tags, status, isInFlux({ config: brief })]);
    let known = this.configs.get(id);
    // Nothing in a list shows that a new VM has reached its next stage.
    if (known?.version !== version || isInFlux(known) || (known.marks && known.marks.stage !== 'started')) {
      try {
        const config = await api.get(vmConfig, `${pathOf(vm)}/config`);
        known = { version, config, marks: marksOn(id, config, this.context.installation) };
        this.configs.set(id, known);
      } catch (error) {
        if (!isOutage(error)) throw error;
        return this.unseen({ ...resource, status }, 'its configuration cannot be read');
      }
    }
    const lock = guest.lock ?? (isInFlux(known) ? known.config.lock : undefined);
    return { ...vm, config: { ...known.config, lock }, marks: known.marks };
  }

  private unseen(resource: Resource, reason: string): Vm {
    const { vmid: id, node, status, tags, hastate: ha } = resource;
    const known = this.configs.get(id);
    const isSame = known && known.config.tags === tags;
    const config = isSame ? known.config : briefConfig(resource);
    const marks = isSame ? known.marks : marksOn(id, config, this.context.installation);
    return { id, node, config, marks, power: status, uptime: 0, ha, unseen: reason };
  }

  private async listImages(session: Session, all: Resource[]): Promise<Image[]> {
    const storages = new Map<string, Resource | undefined>();
    for (const each of all.filter((resource) => holds(resource, 'iso'))) {
      const key = each.shared ? each.storage : `${each.node}/${each.storage}`;
      const isUp = each.status === 'available' && isOnline(session, each.node);
      storages.set(key, storages.get(key) ?? (isUp ? each : undefined));
    }
    const site = siteOf(this.context.installation);
    const lists = [...storages].map(async ([key, at]): Promise<[string, Image[]]> => {
      const found = await (at &&
        imagesIn(session.api, at.node, at.storage).catch((error: unknown) => {
          if (!isOutage(error)) throw error;
        }));
      return [key, found ? found.filter((image) => image.site === site) : (this.images.get(key) ?? [])];
    });
    this.images = new Map(await Promise.all(lists));
    return [...this.images.values()].flat();
  }
}

const briefConfig = ({ name, tags, lock, template }: Guest | Resource): Config => ({
  name,
  tags,
  lock,
  template: template ? '1' : undefined,
});

/** The images that no VM accounts for, once for each UID and ID. A VM that was released keeps its image. */
export function strayImages({ vms, images }: Pick<Survey, 'vms' | 'images'>): { image: Image; vm?: Vm }[] {
  const byId = new Map(vms.map((vm) => [vm.id, vm]));
  const distinct = new Map(images.map((image) => [`${image.uid}/${image.vmid}`, image]));
  return [...distinct.values()].flatMap((image) => {
    const vm = byId.get(image.vmid);
    const isInUse =
      vm && (vm.marks?.uid === image.uid || attachedImages(vm).some(({ uid }) => uid === image.uid));
    return isInUse ? [] : { image, vm };
  });
}
