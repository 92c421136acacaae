// Destroys a VM. Its configuration goes last, so that it names whatever is left if a step fails.
import { z } from 'zod';
import { DeletionProtected } from '..';
import { type Parameters, path } from './endpoint';
import { says } from './errors';
import { attachedImages, deleteImage, volumes } from './images';
import { type Marks, notesWith } from './marks';
import { assertSeesVolumes } from './privileges';
import { isLeftAlone, type OwnVm, pathOf } from './vm';
import { disksOf, type Drive, drivesOf, isCloudInit, storageOf, unusedOf, vmConfig } from './vm-config';

const snapshots = z.array(z.object({ name: z.string(), snaptime: z.number().default(0) }));

/** Proxmox names the disks that it makes `vm-ID-disk-N`. A storage driver gives its volumes other names. */
export const isWorkloads = ({ volume }: Drive): boolean => /vm-\d+-(?!disk-\d)[^/]*$/.test(volume);

const isOwn = ({ slots, detached }: Marks, drive: Drive): boolean =>
  detached?.includes(drive.volume) || (slots.includes(drive.slot) && !isWorkloads(drive));

/** Takes as many steps as the VM's state allows. */
export async function tearDown(vm: OwnVm): Promise<void> {
  const { id, config, marks } = vm.now;
  const isProtected = config.protection === '1';
  if (isProtected && !marks.setup?.inheritsProtection) {
    throw new DeletionProtected(
      `Its option Protection is set. Turn it off with: qm set ${id} --protection 0`,
    );
  }
  // Only root may override a lock. It ends with the backup or the migration that holds it.
  if (config.lock && config.lock !== 'suspended') return;
  if (isProtected) await vm.change({ protection: 0 });
  if (config.lock) await vm.change({ delete: 'vmstate' });

  // For an HA resource, the call only leaves a request. It is needed even if the VM is off, or HA would start it.
  const isOff = (): boolean => vm.now.power === 'stopped' && isLeftAlone(vm.now);
  if (!isOff() && vm.now.ha !== 'request_stop') await vm.run('POST', 'status/stop');
  if (!isOff()) return;

  await deleteSnapshots(vm);
  await letOthersGo(vm);
  await freeOwnDisks(vm);
  for (const image of attachedImages(vm.now)) await deleteImage(vm.api, image);
  // The call takes no digest, so this is the last look at whose the VM is, and at what it would take along.
  await vm.refresh();
  assertNoOthers(vm);
  await vm.api.task('DELETE', pathOf(vm.now), { purge: 1 });
}

/**
 * A destroy frees each volume in the configuration that Proxmox counts as the VM's, whoever has attached it. Such a
 * volume stays there as an unused one when it is detached, and to delete that entry frees it too. But the entry can be
 * pointed at a disk of the machine's own, and then nothing refers to the volume any more.
 */
async function letOthersGo(vm: OwnVm): Promise<void> {
  const { marks } = vm.now;
  const others = disksOf(vm.now.config).filter((disk) => !isOwn(marks, disk));
  // Any change also applies those that were pending, which can bring more volumes to light.
  await vm.change({ onboot: 0, delete: others.map(({ slot }) => slot).join() || undefined });
  const { config } = vm.now;
  const own = [...disksOf(config), ...unusedOf(config)].find((drive) => isOwn(marks, drive));
  const unused = unusedOf(config).filter((drive) => !isOwn(marks, drive));
  if (own && unused.length > 0) {
    await vm.change(Object.fromEntries(unused.map(({ slot }) => [slot, own.volume])));
  }
  assertNoOthers(vm);
}

function assertNoOthers({ now: { config, marks } }: OwnVm): void {
  const other = [...disksOf(config), ...unusedOf(config)].find((drive) => !isOwn(marks, drive));
  if (!other) return;
  throw new DeletionProtected(
    `Proxmox would delete the volume ${other.volume} with it, which is not the machine's. Reassign that to another VM, or remove it.`,
  );
}

/**
 * Only a destroy frees a disk that has snapshots, and it only warns if it cannot. So the snapshots go first. That is
 * forced, because a volume that has vanished since would otherwise leave a lock that only root can lift.
 */
async function deleteSnapshots(vm: OwnVm): Promise<void> {
  const at = pathOf(vm.now);
  const all = (await vm.api.get(snapshots, `${at}/snapshot`)).filter(({ name }) => name !== 'current');
  for (const { name } of all.sort((one, other) => other.snaptime - one.snaptime)) {
    const then = await vm.api.get(vmConfig, `${at}/config`, { snapshot: name });
    // Proxmox would rewrite such a file, while another VM may have it open.
    const lent = disksOf(then).find(({ volume }) => volume.endsWith('.qcow2') && !isNamedFor(vm, volume));
    if (lent) {
      throw new DeletionProtected(
        `Its snapshot ${name} includes ${lent.volume}, which another VM may be using. Once none does, run: qm delsnapshot ${vm.now.id} ${name}`,
      );
    }
    if (then.vmstate) await vm.change(noting(vm, [then.vmstate]));
    await vm.api.task('DELETE', at + path`/snapshot/${name}`, { force: 1 });
    await vm.refresh();
  }
}

/** The change that records these volumes as the machine's, for when no slot says so any more. */
function noting({ now: { marks } }: OwnVm, own: string[]): Parameters {
  const detached = [...new Set([...(marks.detached ?? []), ...own])];
  return { description: notesWith({ ...marks, detached }) };
}

/** A destroy only warns about a volume that it cannot free, and then nothing would lead to that volume. */
async function freeOwnDisks(vm: OwnVm): Promise<void> {
  const drives = drivesOf(vm.now.config).filter((drive) =>
    drive.isCdrom ? isCloudInit(drive.volume) : isOwn(vm.now.marks, drive),
  );
  if (drives.length > 0) {
    const own = drives.map(({ volume }) => volume);
    await vm.change({ ...noting(vm, own), delete: drives.map(({ slot }) => slot).join() });
  }
  for (const drive of unusedOf(vm.now.config).filter((each) => isOwn(vm.now.marks, each))) {
    await free(vm, drive);
  }

  // Proxmox forgets a snapshot's memory and a cloud-init drive even if it could not free them.
  const { detached = [] } = vm.now.marks;
  for (const storage of new Set(detached.filter((volume) => isNamedFor(vm, volume)).map(storageOf))) {
    for (const volume of await volumesOf(vm, storage)) {
      if (!isCloudInit(volume) && !detached.some((each) => isSame(each, volume))) continue;
      assertNoOthers(vm);
      await vm.change({ ...noting(vm, [volume]), unused0: volume });
      await free(vm, { slot: 'unused0', volume });
    }
  }
}

async function free(vm: OwnVm, { slot, volume }: Pick<Drive, 'slot' | 'volume'>): Promise<void> {
  try {
    await vm.run('POST', 'config', { delete: slot, digest: vm.now.config.digest });
  } catch (error) {
    if ((await volumesOf(vm, storageOf(volume))).some((each) => isSame(each, volume))) throw error;
    await vm.refresh();
  }
}

/** Those that have the VM's ID in their name. */
async function volumesOf({ api, now: { node, id } }: OwnVm, storage: string): Promise<string[]> {
  await assertSeesVolumes(api, storage);
  const all = await api
    .get(volumes, path`/nodes/${node}/storage/${storage}/content`, { content: 'images', vmid: id })
    .catch((error: unknown) => {
      if (!says(error, /storage '[^']*' does not exist/)) throw error;
      return [];
    });
  return all.map(({ volid }) => volid);
}

const fileOf = (volume: string): string => volume.split(/[:/]/).at(-1)!;

const isNamedFor = (vm: OwnVm, volume: string): boolean =>
  !volume.startsWith('/') && fileOf(volume).startsWith(`vm-${vm.now.id}-`);

/** A linked clone's volume is written with its base or without. */
const isSame = (one: string, other: string): boolean =>
  storageOf(one) === storageOf(other) && fileOf(one) === fileOf(other);
