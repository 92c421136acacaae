// A machine's domain as XML: what Tenure defines, and what it reads back.
import { type InstanceRequest, macOf, mebibytes } from '..';
import { attributesOf, elements, parseXml, textAt, writeXml, type Xml } from '../xml/document';
import type { Attachment, LibvirtFields, LibvirtOptions } from './schema';

export const TAGS_NAMESPACE = 'urn:tenure:machine';
/** The namespace of the element that a domain has until its first start is complete. */
export const NEVER_STARTED_NAMESPACE = 'urn:tenure:held';
const NO_ADDRESS = 'none';
const AGENT_CHANNEL = 'org.qemu.guest_agent.0';

export interface Domain {
  uuid: string;
  name: string;
  usesKvm: boolean;
  /**
   * Only a domain that Tenure has created or adopted, or a copy of one, has these tags. An adopted one has its own UUID
   * as `adopted`, and the sources of its own disks as JSON in `disks`. `address` is a created one's static address, or
   * `none`.
   */
  tags: Partial<Record<'installation' | 'pool' | 'uid' | 'name' | 'adopted' | 'disks' | 'address', string>>;
  neverStarted: boolean;
  macs: string[];
  agentConnected: boolean;
  /** The files of its disks and of their backing chains. A disk that is given as a volume is there by its name. */
  sources: string[];
  /** The files of the disks that it can write to and does not share, without their backing chains. */
  writable: string[];
}

/** The UID in its tags, unless they are a copy. A clone has the tags of its original, but not the UUID. */
export function taggedUid({ uuid, tags }: Domain): string | undefined {
  return (tags.adopted ?? tags.uid) === uuid ? tags.uid : undefined;
}

/** A domain that was adopted, or that an earlier release has created, has no such tag. */
export function taggedAddress(domain: Domain): string | null | undefined {
  const { address } = domain.tags;
  return address === NO_ADDRESS || !taggedUid(domain) ? null : address;
}

/** What a new domain runs on: `kvm` where the hypervisor has that, and otherwise `qemu`, which is emulation. */
export interface Capabilities {
  type: string;
  arch: string;
}

export function capabilitiesIn(xml: string, { emulation }: Pick<LibvirtOptions, 'emulation'>): Capabilities {
  const [root] = elements(parseXml(xml), 'domainCapabilities');
  return { type: emulation ? 'qemu' : textAt(root, 'domain')!, arch: textAt(root, 'arch')! };
}

export function domainIn(xml: string): Domain {
  const [root] = elements(parseXml(xml, { attributes: true }), 'domain');
  const [uuid, name] = [textAt(root, 'uuid'), textAt(root, 'name')];
  if (!uuid || !name) throw new Error("libvirt's answer describes no domain.");
  const tags = elements(root, 'metadata', 'machine').find(
    (each) => textAt(each, '@xmlns:tenure') === TAGS_NAMESPACE,
  );
  const sourceOf = (disk: Xml): string[] =>
    ['@file', '@dev', '@volume'].flatMap((attribute) => textAt(disk, 'source', attribute) ?? []);
  const sourcesOf = (disk: Xml): string[] => [
    ...sourceOf(disk),
    ...elements(disk, 'backingStore').flatMap(sourcesOf),
  ];
  const isWritable = (disk: Xml): boolean =>
    ['readonly', 'shareable'].every((flag) => elements(disk, flag).length === 0);
  return {
    uuid,
    name,
    usesKvm: textAt(root, '@type') === 'kvm',
    tags: attributesOf(tags),
    neverStarted: elements(root, 'metadata', 'held').length > 0,
    macs: elements(root, 'devices', 'interface').flatMap((each) => textAt(each, 'mac', '@address') ?? []),
    agentConnected: elements(root, 'devices', 'channel', 'target').some(
      (target) => textAt(target, '@name') === AGENT_CHANNEL && textAt(target, '@state') === 'connected',
    ),
    sources: elements(root, 'devices', 'disk').flatMap(sourcesOf),
    writable: elements(root, 'devices', 'disk').filter(isWritable).flatMap(sourceOf),
  };
}

export interface Placement {
  installation: string;
  pool: string;
  capabilities: Capabilities;
  attachment: Attachment;
  /**
   * These are paths on the hypervisor. Disks are given by path, because AppArmor's helper grants QEMU no access to a
   * disk that is given as a volume.
   */
  paths: { disk: string; seed: string; firmware: string; console?: string };
}

/** The XML is the same each time, so that a repeated create defines the same domain. Its UUID is the machine's UID. */
export function domainXml(
  { uid, name, labels, fields, staticAddress }: InstanceRequest<LibvirtFields>,
  { installation, pool, capabilities, attachment, paths }: Placement,
): string {
  const x86 = capabilities.arch === 'x86_64';
  const efi = fields.efi ?? !x86;
  const disk = (file: string, format: string, dev: string): Record<string, Xml> => ({
    '@type': 'file',
    '@device': 'disk',
    driver: { '@name': 'qemu', '@type': format },
    source: { '@file': file },
    target: { '@dev': dev, '@bus': 'virtio' },
  });
  return writeXml('domain', {
    '@type': capabilities.type,
    name,
    uuid: uid,
    metadata: {
      'tenure:machine': {
        '@xmlns:tenure': TAGS_NAMESPACE,
        'tenure:installation': installation,
        'tenure:pool': pool,
        'tenure:uid': uid,
        'tenure:name': name,
        'tenure:address': staticAddress?.address ?? NO_ADDRESS,
        'tenure:labels': JSON.stringify(labels),
      },
      'tenure-held:held': { '@xmlns:tenure-held': NEVER_STARTED_NAMESPACE },
    },
    memory: { '@unit': 'MiB', '#text': String(mebibytes(fields.memory)) },
    vcpu: String(fields.cpu),
    os: {
      '@firmware': efi ? 'efi' : undefined,
      type: { '@arch': capabilities.arch, '@machine': x86 ? 'q35' : 'virt', '#text': 'hvm' },
      firmware: efi ? { feature: { '@name': 'secure-boot', '@enabled': 'no' } } : undefined,
      nvram: efi ? paths.firmware : undefined,
      // With this, the serial console shows the firmware's message if the disk does not boot.
      bios: efi ? undefined : { '@useserial': 'yes' },
    },
    features: { acpi: '', apic: x86 ? '' : undefined },
    cpu: cpuOf(capabilities),
    devices: {
      // The seed is no CD-ROM, because the kernels of some cloud images have no SATA driver.
      disk: [
        { ...disk(paths.disk, 'qcow2', 'vda'), boot: { '@order': '1' } },
        { ...disk(paths.seed, 'raw', 'vdb'), readonly: '' },
      ],
      interface: {
        '@type': attachment.bridge ? 'bridge' : 'network',
        source: { '@bridge': attachment.bridge, '@network': attachment.network },
        mac: { '@address': macOf(uid) },
        model: { '@type': 'virtio' },
      },
      serial: { '@type': 'pty', log: paths.console && { '@file': paths.console, '@append': 'on' } },
      channel: { '@type': 'unix', target: { '@type': 'virtio', '@name': AGENT_CHANNEL } },
      // The boot loader of some cloud images fails without a display adapter.
      video: x86 ? { model: { '@type': 'vga' } } : undefined,
      rng: { '@model': 'virtio', backend: { '@model': 'random', '#text': '/dev/urandom' } },
    },
  });
}

function cpuOf({ type, arch }: Capabilities): Xml {
  if (type !== 'qemu') return { '@mode': 'host-passthrough' };
  // The oldest model with x86-64-v2, which today's distributions need. Newer instructions are slow to emulate.
  return arch === 'x86_64'
    ? { '@mode': 'custom', '@check': 'none', model: 'Nehalem' }
    : { '@mode': 'maximum' };
}
