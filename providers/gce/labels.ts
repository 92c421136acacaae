// Reads and writes the labels by which an instance or a disk belongs to a machine.
import type { compute_v1 } from '@googleapis/compute/build/v1';
import { type AdoptRequest, PermanentError } from '..';
import { isOwnDisk, LABELS } from './resource';

export type Vm = compute_v1.Schema$Instance;
export type Disk = compute_v1.Schema$Disk;
type Labels = Record<string, string>;

const LONGEST_VALUE = 63;

export const lastOf = (link: string | null | undefined): string => link?.split('/').at(-1) ?? '';

/** The machine that its labels name, unless they are a copy. "Create similar" copies them, but not the name or the ID. */
export function ownerOf({
  id,
  name,
  labels,
}: Vm | Disk): { uid: string; name: string; installation: string } | undefined {
  const [uid, machine, installation] = [LABELS.uid, LABELS.name, LABELS.installation].map(
    (key) => labels?.[key],
  );
  if (!uid || !machine || !installation) return undefined;
  const adopted = labels![LABELS.adopted];
  const isOriginal = adopted ? adopted === id : name === machine || isOwnDisk(name!, machine, uid);
  return isOriginal ? { uid, name: machine.replaceAll('_', '.'), installation } : undefined;
}

export function withoutOwner({ labels }: Vm | Disk): Labels {
  const own: string[] = Object.values(LABELS);
  return Object.fromEntries(Object.entries(labels ?? {}).filter(([key]) => !own.includes(key)));
}

/** A label cannot hold a dot, and a machine's name cannot hold an underscore, so one stands for the other. */
export function withOwner(resource: Vm | Disk, { uid, name }: AdoptRequest, installation: string): Labels {
  if (name.length > LONGEST_VALUE) {
    throw new PermanentError(
      'InvalidSpec',
      `Compute Engine cannot label an instance with a name of more than ${LONGEST_VALUE} characters, such as ${name}.`,
    );
  }
  return {
    ...resource.labels,
    [LABELS.installation]: installation,
    [LABELS.uid]: uid,
    [LABELS.name]: name.replaceAll('.', '_'),
    [LABELS.adopted]: resource.id!,
  };
}
