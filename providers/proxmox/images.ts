// A machine's cloud-init image. It is uploaded before the clone, and its name has the machine's UID and the VM's ID. So
// it is also the record of a clone that has no marks yet.
import { z } from 'zod';
import { type Endpoint, path } from './endpoint';
import { type Marks, type Stamp, stampFor, stampIn } from './marks';
import { type Config, drivesOf, storageOf } from './vm-config';

export interface Image extends Stamp {
  volume: string;
  /** A node that can reach it. */
  node: string;
  /** The name of its machine. */
  name: string;
}

export const volumes = z.array(z.object({ volid: z.string() }));

export const imageName = (marks: Marks): string => `${stampFor(marks)}_${marks.name}.iso`;

export function imageAt(node: string, volume: string): Image | undefined {
  const [, file = '', name = ''] = /^[^:]+:iso\/(tenure_.*_(.*))\.iso$/.exec(volume) ?? [];
  const stamp = stampIn(file);
  return stamp && { ...stamp, volume, node, name };
}

/** Those that were made for this VM, by any of its owners. A copy of a VM has the image of its original. */
export function attachedImages({ id, node, config }: { id: number; node: string; config: Config }): Image[] {
  return drivesOf(config)
    .flatMap(({ volume }) => imageAt(node, volume) ?? [])
    .filter(({ vmid }) => vmid === id);
}

export async function imagesIn(api: Endpoint, node: string, storage: string): Promise<Image[]> {
  const all = await api.get(volumes, path`/nodes/${node}/storage/${storage}/content`, { content: 'iso' });
  return all.flatMap(({ volid }) => imageAt(node, volid) ?? []);
}

export function deleteImage(api: Endpoint, { node, volume }: Image): Promise<void> {
  return api.task('DELETE', path`/nodes/${node}/storage/${storageOf(volume)}/content/${volume}`);
}
