// Says whose a VM is. Proxmox gives an ID out again, so the ID alone never does.
//
// The marks are a line in the VM's notes, because the notes are all that the call to clone can set. A short form, the
// stamp, is also a tag, which the cluster still lists while the VM's node is down. Both have the VM's ID, so those of
// a copy do not count.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import { type Parameters, parseJson } from './endpoint';
import { hardware } from './schema';
import { bootDiskOf, type Config, disksOf, isFirmware, tagsIn } from './vm-config';

/** What is left to do after the clone. It is kept with the VM, so that any process can do it. */
const setup = z.object({
  ...hardware,
  /** The node that was chosen, and the memory in mebibytes that the VM is to have there. */
  node: z.string(),
  reserved: z.number(),
  imageStorage: z.string().regex(/^[\w.-]+$/),
  imageSlot: z.string().regex(/^(ide|sata|scsi)\d+$/),
  /** The clone has its template's protection flag, which nobody has meant for it. */
  inheritsProtection: z.boolean(),
});
export type Setup = z.output<typeof setup>;

const marks = z.object({
  installation: z.string(),
  uid: z.string(),
  name: z.string(),
  vmid: z.int(),
  stage: z.enum(['cloned', 'prepared', 'started']),
  /** The VM's `vmgenid`, which Proxmox renews when it restores a backup or rolls back to a snapshot. */
  generation: z.string().optional(),
  /** The slots of the disks that go with the machine, and those of its volumes that a teardown has detached. */
  slots: z.array(z.string()),
  detached: z.array(z.string()).optional(),
  staticAddress: z.string().nullish(),
  labels: z.record(z.string(), z.string()).optional(),
  setup: setup.optional(),
});
export type Marks = z.output<typeof marks>;

export interface Stamp {
  uid: string;
  /** A digest of the installation's tag, which may have characters that Proxmox refuses. */
  site: string;
  vmid: number;
}

const HEADING = 'This VM is a machine of Tenure, which knows it by the next line and by its tag.';
const LINE = /^[ \t]*tenure: (\{.*\})[ \t\r]*$/m;
const STAMP = /^tenure_([0-9a-f-]{36})_([0-9a-f]{12})_(\d+)(?:_|$)/;
/** The notes hold 8,192 characters, and people write there too. */
const LONGEST_LABELS = 4_000;

export const siteOf = (installation: string): string =>
  createHash('sha256').update(installation).digest('hex').slice(0, 12);

export const stampFor = ({ uid, installation, vmid }: Marks): string =>
  `tenure_${uid}_${siteOf(installation)}_${vmid}`;

export function stampIn(text: string): Stamp | undefined {
  const [, uid, site, vmid] = STAMP.exec(text) ?? [];
  return uid && site ? { uid, site, vmid: Number(vmid) } : undefined;
}

/** Returns the marks that a VM has, of any installation. If its notes are lost or out of reach, its tag stands in. */
export function marksOn(vmid: number, config: Config, installation: string): Marks | undefined {
  if (config.template === '1') return undefined;
  const noted = marks.safeParse(parseJson(LINE.exec(config.description ?? '')?.[1] ?? '')).data;
  if (noted?.vmid === vmid) return noted;
  const stamp = tagsIn(config.tags)
    .map(stampIn)
    .find((each) => each?.vmid === vmid);
  const boot = bootDiskOf(config)?.slot;
  return (
    stamp && {
      installation: stamp.site === siteOf(installation) ? installation : stamp.site,
      uid: stamp.uid,
      name: config.name ?? '',
      vmid,
      stage: 'started',
      slots: disksOf(config).flatMap((disk) => (disk.slot === boot || isFirmware(disk) ? disk.slot : [])),
    }
  );
}

/** A backup has the marks too. A VM that has booted and shows no generation could be from one. */
export const mayBeRestored = ({ generation, stage }: Marks, { vmgenid }: Config): boolean =>
  generation && generation !== '0' ? generation !== vmgenid : stage === 'started';

/** The notes are shown as Markdown, so a label's text has only characters that mean nothing there or to a parser. */
const oneLine = (value: unknown): string =>
  JSON.stringify(value ?? null).replace(
    /[^ -~]|[<>&`]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

/** Returns the notes with these marks, or with none, in the place of any that they have. */
export function notesWith(given: Marks | undefined, notes = ''): string {
  const others = notes.replace(HEADING, '').replace(LINE, '').trimEnd();
  if (!given) return others;
  const labels = oneLine(given.labels).length <= LONGEST_LABELS ? given.labels : undefined;
  return [others, HEADING, `    tenure: ${oneLine({ ...given, labels })}`].filter(Boolean).join('\n\n');
}

/** The change that gives a VM these marks, or takes all off. It keeps other people's notes and tags. */
export function marking(given: Marks | undefined, config: Config): Parameters {
  const tags = [...tagsIn(config.tags).filter((tag) => !stampIn(tag)), ...(given ? [stampFor(given)] : [])];
  const wanted = Object.entries({ description: notesWith(given, config.description), tags: tags.join(';') });
  const emptied = wanted.filter(([key, value]) => !value && config[key]).map(([key]) => key);
  return { ...Object.fromEntries(wanted.filter(([, value]) => value)), delete: emptied.join() || undefined };
}
