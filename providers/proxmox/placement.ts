// Chooses the node for a new VM. It makes no calls.
import { mebibytes, NoCapacity, someOf } from '..';
import { isOnline } from './cluster';
import { rejected } from './errors';
import type { Survey } from './inventory';
import { holds } from './resources';
import type { ProxmoxFields } from './schema';
import type { Vm } from './vm';
import { disksOf, type Drive, drivesOf, isCloudInit, memoryOf, storageOf } from './vm-config';

const MEBIBYTE = 2 ** 20;

/** The memory that a clone will need, while no list shows it yet. */
export interface Reservation {
  uid: string;
  node: string;
  mebibytes: number;
}

export interface Wish {
  fields: ProxmoxFields;
  hasAlternatives?: boolean;
  /** The templates that the fields name, at most one on each node. */
  templates: Vm[];
  /** The storages in which the token may keep cloud-init images. */
  imageStorages: string[];
  /** By node, if the fields name networks. */
  bridges: Map<string, string[]>;
  reservations: Reservation[];
  memoryOvercommit: number;
}

export interface Placement {
  node: string;
  template: Vm;
  /** Proxmox clones to another node only from and to shared storage. Otherwise the clone is made first, and then moved. */
  isDirect: boolean;
  mebibytes: number;
  imageStorage: string;
}

interface Obstacle {
  kind: 'unfit' | 'down' | 'full';
  reason: string;
}

export function place(survey: Survey, wish: Wish): Placement {
  const members = survey.session.members.map(({ name }) => name).sort();
  const nodes = wish.fields.nodes ?? members;
  const unknown = nodes.find((node) => !members.includes(node));
  if (unknown) throw rejected(`The cluster has no node ${unknown}. It has ${someOf(members)}.`);

  const options = nodes.map((node) => ({ node, ...consider(survey, wish, node) }));
  const [best] = options.filter((each) => 'room' in each).sort((one, other) => other.room - one.room);
  if (best) return best;
  const obstacles = options.filter((each) => 'reason' in each);
  const message = `No node can take the VM: ${obstacles.map(({ node, reason }) => `${node} ${reason}`).join('; ')}.`;
  const has = (kind: Obstacle['kind']): boolean => obstacles.some((each) => each.kind === kind);
  if (has('full') || (has('down') && wish.hasAlternatives)) throw new NoCapacity(message);
  throw has('down') ? new Error(message) : rejected(message);
}

function consider(survey: Survey, wish: Wish, node: string): (Placement & { room: number }) | Obstacle {
  const { fields, templates } = wish;
  if (!isOnline(survey.session, node)) return { kind: 'down', reason: 'is offline' };
  if (survey.silent.includes(node)) return { kind: 'down', reason: 'does not answer' };
  const storages = survey.resources.filter((each) => each.type === 'storage' && each.node === node);
  const isShared = (name: string): boolean =>
    storages.some(({ storage, shared }) => storage === name && shared);
  const localVolumes = ({ config }: Vm): Drive[] =>
    drivesOf(config).filter(({ volume }) => volume !== 'none' && !isShared(storageOf(volume)));

  const template =
    templates.find((each) => each.node === node) ??
    templates.find((each) => localVolumes(each).length === 0) ??
    templates[0]!;
  const local = localVolumes(template);
  const isDirect =
    template.node === node || (local.length === 0 && (!fields.storage || isShared(fields.storage)));
  if (
    !isDirect &&
    (fields.linkedClone || local.some(({ isCdrom, volume }) => isCdrom && !isCloudInit(volume)))
  ) {
    return { kind: 'unfit', reason: `cannot reach the template's storage on ${template.node}` };
  }
  if (fields.networks && !wish.bridges.has(node)) return { kind: 'down', reason: 'does not answer' };
  const bridge = fields.networks?.find((each) => !wish.bridges.get(node)?.includes(each.bridge))?.bridge;
  if (bridge) {
    return { kind: 'unfit', reason: `has no bridge or VNet ${bridge} on which the token has SDN.Use` };
  }

  const usable = storages.filter((each) => holds(each, 'iso') && wish.imageStorages.includes(each.storage));
  // A VM with an image on local storage cannot migrate.
  const [image] = usable
    .filter(({ status }) => status === 'available')
    .sort(
      (one, other) => Number(other.shared) - Number(one.shared) || one.storage.localeCompare(other.storage),
    );
  if (!image) {
    return { kind: usable.length > 0 ? 'down' : 'unfit', reason: 'has no storage for the cloud-init image' };
  }

  const obstacle =
    storageObstacle(survey, fields, template, node) ??
    (isDirect ? undefined : storageObstacle(survey, fields, template, template.node));
  if (obstacle) return obstacle;

  const needed = fields.memory ? mebibytes(fields.memory) : memoryOf(template.config);
  const room = freeMemory(survey, wish, node);
  if (room === undefined) {
    return {
      kind: 'down',
      reason: `does not show its memory, for which the token needs Sys.Audit on /nodes/${node}`,
    };
  }
  if (room < needed) {
    return {
      kind: 'full',
      reason: `has ${Math.max(0, Math.floor(room))}Mi of memory left, and it needs ${needed}Mi`,
    };
  }
  return { node, template, isDirect, mebibytes: needed, imageStorage: image.storage, room };
}

function storageObstacle(
  { resources }: Survey,
  fields: ProxmoxFields,
  template: Vm,
  node: string,
): Obstacle | undefined {
  const needs = new Map<string, number>();
  for (const disk of disksOf(template.config)) {
    const name = fields.storage ?? storageOf(disk.volume);
    needs.set(name, (needs.get(name) ?? 0) + (fields.linkedClone ? 0 : disk.mebibytes));
  }
  for (const [name, needed] of needs) {
    const storage = resources.find(
      (each) => holds(each, 'images') && each.node === node && each.storage === name,
    );
    const which = `storage ${name} on ${node}`;
    if (!storage) {
      return { kind: 'unfit', reason: `finds no ${which} for disks on which the token has Datastore.Audit` };
    }
    if (storage.status !== 'available') return { kind: 'down', reason: `cannot reach the ${which}` };
    if (storage.maxdisk - storage.disk < needed * MEBIBYTE) {
      return { kind: 'full', reason: `finds less than ${Math.ceil(needed)}Mi free in the ${which}` };
    }
  }
  return undefined;
}

/**
 * In mebibytes. A guest takes its memory only as it uses it, so what the guests were promised counts if it is more than
 * what is in use. A machine that is switched off keeps its share.
 */
function freeMemory(
  { resources, vms }: Survey,
  { reservations, memoryOvercommit }: Wish,
  node: string,
): number | undefined {
  const { maxmem, mem = 0 } = resources.find((each) => each.type === 'node' && each.node === node) ?? {};
  if (!maxmem) return undefined;
  const sum = (amounts: number[]): number => amounts.reduce((total, amount) => total + amount, 0);
  const here = vms.filter((vm) => vm.node === node);
  const running = sum([
    ...here.filter(({ power }) => power !== 'stopped').map(({ bytesOfMemory }) => bytesOfMemory),
    ...resources
      .filter((each) => each.type === 'lxc' && each.node === node && each.status === 'running')
      .map((each) => each.maxmem),
  ]);
  const resting = here.filter(({ power, marks }) => power === 'stopped' && marks && !marks.setup);
  const coming = [
    ...vms.flatMap(({ marks }) => (marks?.setup?.node === node ? marks.setup.reserved : [])),
    ...reservations
      .filter((each) => each.node === node && !vms.some(({ marks }) => marks?.uid === each.uid))
      .map((each) => each.mebibytes),
  ];
  const taken = Math.max(running, mem) + sum(resting.map(({ bytesOfMemory }) => bytesOfMemory));
  return (maxmem * memoryOvercommit - taken) / MEBIBYTE - sum(coming);
}
