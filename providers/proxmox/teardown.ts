// Destroys a VM. Its configuration goes last, so that it names whatever is left if a step fails.
import { DeletionProtected } from '..';
import { path } from './endpoint';
import { says } from './errors';
import { attachedImages, deleteImage, volumes } from './images';
import { type Marks, notesWith } from './marks';
import { isLeftAlone, type OwnVm, pathOf } from './vm';
import { disksOf, type Drive, storageOf, unusedOf } from './vm-config';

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

/** A destroy only warns about a disk that it cannot free, and then nothing would lead to that disk. */
async function freeOwnDisks(vm: OwnVm): Promise<void> {
  const { marks, config, node, id } = vm.now;
  const disks = disksOf(config).filter((disk) => isOwn(marks, disk));
  if (disks.length > 0) {
    const detached = [...new Set([...(marks.detached ?? []), ...disks.map(({ volume }) => volume)])];
    await vm.change({
      description: notesWith({ ...marks, detached }),
      delete: disks.map(({ slot }) => slot).join(),
    });
  }
  for (const { slot, volume } of unusedOf(vm.now.config).filter((drive) => isOwn(vm.now.marks, drive))) {
    await vm
      .run('POST', 'config', { delete: slot, digest: vm.now.config.digest })
      .catch(async (error: unknown) => {
        // Only the destroy can free a disk that has snapshots.
        if (!says(error, /still in use \(snapshot/)) {
          const left = await vm.api.get(volumes, path`/nodes/${node}/storage/${storageOf(volume)}/content`, {
            vmid: id,
          });
          const file = (volid: string): string | undefined => volid.split(/[:/]/).at(-1);
          if (left.some(({ volid }) => file(volid) === file(volume))) throw error;
        }
        await vm.refresh();
      });
  }
}
