// The disk from which cloud-init's NoCloud source reads: an ISO 9660 file system with the label "cidata" (ECMA-119).
// Its file names are lower-case and have hyphens, so they are also given in a Joliet folder.
import type { InstanceRequest } from './interface';
import { networkConfig } from './network-config';

const SECTOR = 2048;
/** The first sectors of an image. The files follow. */
const AT = { descriptors: 16, pathTables: 19, folders: 23, files: 25 };

/** Where an image has its network configuration, if it has one. The metadata before it always fits one sector. */
export const NETWORK_CONFIG_AT = { offset: (AT.files + 1) * SECTOR, length: SECTOR };

interface Extent {
  sector: number;
  bytes: number;
}

interface Naming {
  descriptorType: number;
  escapes: string;
  text(text: string): Buffer;
  file(name: string): string;
}

const NAMINGS: Naming[] = [
  {
    descriptorType: 1,
    escapes: '',
    text: (text) => Buffer.from(text, 'ascii'),
    file: (name) => `${name.toUpperCase()}.;1`,
  },
  {
    descriptorType: 2,
    escapes: '%/E',
    text: (text) => Buffer.from(text, 'utf16le').swap16(),
    file: (name) => name,
  },
];

/** The same instance always gets the same bytes. */
export function seedImage({
  uid,
  name,
  userData,
  staticAddress,
}: Pick<InstanceRequest, 'uid' | 'name' | 'userData' | 'staticAddress'>): Buffer {
  // A folder's entries are sorted by name.
  const files = {
    'meta-data': Buffer.from(JSON.stringify({ 'instance-id': uid, 'local-hostname': name })),
    ...(staticAddress && { 'network-config': Buffer.from(networkConfig(uid, staticAddress)) }),
    'user-data': Buffer.from(userData || '#cloud-config\n'),
  };
  let sectors = AT.files;
  const placed = Object.entries(files).map(([file, content]) => {
    const extent = { sector: sectors, bytes: content.length };
    sectors += Math.ceil(content.length / SECTOR);
    return { file, content, extent };
  });
  // Readers that look ahead for other file systems give up on a very short disk.
  sectors += 150;

  const image = Buffer.alloc(sectors * SECTOR);
  const put = (sector: number, ...parts: Buffer[]): void =>
    void Buffer.concat(parts).copy(image, sector * SECTOR);
  for (const [index, naming] of NAMINGS.entries()) {
    const root = { sector: AT.folders + index, bytes: SECTOR };
    const pathTables = AT.pathTables + 2 * index;
    put(AT.descriptors + index, volumeDescriptor(naming, sectors, root, pathTables));
    put(pathTables, Buffer.of(1, 0), bothOrders(root.sector, 4).subarray(0, 4), Buffer.of(1, 0));
    put(pathTables + 1, Buffer.of(1, 0), bothOrders(root.sector, 4).subarray(4), Buffer.of(0, 1));
    put(
      root.sector,
      // These two entries stand for "." and "..".
      ...[0, 1].map((self) => entry(Buffer.of(self), root, true)),
      ...placed.map(({ file, extent }) => entry(naming.text(naming.file(file)), extent, false)),
    );
  }
  put(AT.descriptors + NAMINGS.length, descriptorHeader(255));
  for (const { content, extent } of placed) put(extent.sector, content);
  return image;
}

const descriptorHeader = (type: number): Buffer => Buffer.from([type, ...Buffer.from('CD001'), 1]);

function volumeDescriptor(naming: Naming, sectors: number, root: Extent, pathTables: number): Buffer {
  const descriptor = Buffer.alloc(SECTOR);
  descriptorHeader(naming.descriptorType).copy(descriptor);
  descriptor.fill(naming.text(' '), 8, 72).fill(naming.text(' '), 190, 812);
  naming.text('cidata').copy(descriptor, 40);
  bothOrders(sectors, 4).copy(descriptor, 80);
  descriptor.write(naming.escapes, 88);
  // The number of volumes, this volume's number, the size of a block, and the size of a path table.
  Buffer.concat([bothOrders(1, 2), bothOrders(1, 2), bothOrders(SECTOR, 2), bothOrders(10, 4)]).copy(
    descriptor,
    120,
  );
  descriptor.writeUInt32LE(pathTables, 140);
  descriptor.writeUInt32BE(pathTables + 1, 148);
  entry(Buffer.of(0), root, true).copy(descriptor, 156);
  // Four dates that are not given, and the version of the file structure.
  descriptor.fill(`${'0'.repeat(16)}\0`, 813, 881);
  descriptor[881] = 1;
  return descriptor;
}

function entry(name: Buffer, { sector, bytes }: Extent, isFolder: boolean): Buffer {
  const record = Buffer.alloc(2 * Math.ceil((33 + name.length) / 2));
  Buffer.concat([
    Buffer.of(record.length, 0),
    bothOrders(sector, 4),
    bothOrders(bytes, 4),
    // The first of January 1970.
    Buffer.of(70, 1, 1, 0, 0, 0, 0),
    Buffer.of(isFolder ? 2 : 0, 0, 0),
    bothOrders(1, 2),
    Buffer.of(name.length),
    name,
  ]).copy(record);
  return record;
}

/** A number in little-endian order, and then again in big-endian order. */
function bothOrders(value: number, bytes: number): Buffer {
  const both = Buffer.alloc(2 * bytes);
  both.writeUIntLE(value, 0, bytes);
  both.writeUIntBE(value, bytes, bytes);
  return both;
}
