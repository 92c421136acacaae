// The few pages of bbolt's file format, version 2, that a restore reads and writes. etcd keeps its data in that format.

const [MAGIC, FORMAT] = [0xed0cdaed, 2];
const [BRANCH, LEAF, META] = [0x01, 0x02, 0x04];
const [HEADER_BYTES, ELEMENT_BYTES, BUCKET_BYTES] = [16, 16, 16];
/** The flag of an element whose value is a bucket. */
const IS_BUCKET = 0x01;
/** In place of a page with the free list, this makes bbolt work that list out when it opens the file. */
const NO_FREE_LIST = 0xffff_ffff_ffff_ffffn;
/** The offsets of a meta page's fields. */
const AT = { magic: 16, format: 20, pageSize: 24, root: 32, freeList: 48, pages: 56, tx: 64, checksum: 72 };

export interface Meta {
  pageSize: number;
  /** The page that lists the buckets. */
  root: number;
  /** How many pages the file has. */
  pages: number;
  transaction: bigint;
}

/** The keys of a small bucket, as Latin-1, and their values. */
export type Entries = Map<string, Buffer>;
export type ReadPage = (id: number) => Promise<Buffer>;

/** Reads the first meta page. In a snapshot, the second one is a copy that is marked as older. */
export function readMeta(page: Buffer): Meta {
  const isValid =
    page.readUInt32LE(AT.magic) === MAGIC &&
    page.readUInt32LE(AT.format) === FORMAT &&
    page.readBigUInt64LE(AT.checksum) === checksumOf(page);
  if (!isValid) throw new Error('The file has no meta page of bbolt.');
  return {
    pageSize: page.readUInt32LE(AT.pageSize),
    root: Number(page.readBigUInt64LE(AT.root)),
    pages: Number(page.readBigUInt64LE(AT.pages)),
    transaction: page.readBigUInt64LE(AT.tx),
  };
}

/** FNV-1a, with 64 bits. */
function checksumOf(page: Buffer): bigint {
  let hash = 0xcbf29ce484222325n;
  for (const byte of page.subarray(AT.magic, AT.checksum)) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  }
  return hash;
}

/** The first two pages of a file. */
export function metaPages({ pageSize, root, pages, transaction }: Meta): Buffer {
  return Buffer.concat(
    [0n, 1n].map((id) => {
      const page = Buffer.alloc(pageSize);
      page.writeBigUInt64LE(id);
      page.writeUInt16LE(META, 8);
      page.writeUInt32LE(MAGIC, AT.magic);
      page.writeUInt32LE(FORMAT, AT.format);
      page.writeUInt32LE(pageSize, AT.pageSize);
      page.writeBigUInt64LE(BigInt(root), AT.root);
      page.writeBigUInt64LE(NO_FREE_LIST, AT.freeList);
      page.writeBigUInt64LE(BigInt(pages), AT.pages);
      page.writeBigUInt64LE(transaction - id, AT.tx);
      page.writeBigUInt64LE(checksumOf(page), AT.checksum);
      return page;
    }),
  );
}

export async function entriesBelow(page: Buffer, readPage: ReadPage): Promise<Entries> {
  const entries: Entries = new Map();
  const isBranch = page.readUInt16LE(8) === BRANCH;
  for (let index = 0; index < page.readUInt16LE(10); index++) {
    const element = page.subarray(HEADER_BYTES + index * ELEMENT_BYTES);
    if (isBranch) {
      const child = await readPage(Number(element.readBigUInt64LE(8)));
      for (const [key, value] of await entriesBelow(child, readPage)) entries.set(key, value);
    } else {
      const keyAt = element.readUInt32LE(4);
      const valueAt = keyAt + element.readUInt32LE(8);
      const value = element.subarray(valueAt, valueAt + element.readUInt32LE(12));
      entries.set(element.toString('latin1', keyAt, valueAt), value);
    }
  }
  return entries;
}

function leaf(entries: Entries, flags: number): Buffer {
  const sorted = [...entries].sort(([one], [other]) => (one < other ? -1 : 1));
  const head = Buffer.alloc(HEADER_BYTES + sorted.length * ELEMENT_BYTES);
  head.writeUInt16LE(LEAF, 8);
  head.writeUInt16LE(sorted.length, 10);
  let keyAt = head.length;
  for (const [index, [key, value]] of sorted.entries()) {
    const at = HEADER_BYTES + index * ELEMENT_BYTES;
    for (const [field, number] of [flags, keyAt - at, key.length, value.length].entries()) {
      head.writeUInt32LE(number, at + 4 * field);
    }
    keyAt += key.length + value.length;
  }
  return Buffer.concat([head, ...sorted.flatMap(([key, value]) => [Buffer.from(key, 'latin1'), value])]);
}

/** The value of a bucket that is small enough to have no page of its own. */
export const inlineBucket = (entries: Entries): Buffer =>
  Buffer.concat([Buffer.alloc(BUCKET_BYTES), leaf(entries, 0)]);

/** A page that lists these buckets, and overflows into the pages that follow it. */
export function rootPage(buckets: Entries, { root, pageSize }: Meta, pages: number): Buffer {
  const [content, page] = [leaf(buckets, IS_BUCKET), Buffer.alloc(pages * pageSize)];
  if (content.copy(page) < content.length) throw new Error('The database has more buckets than etcd makes.');
  page.writeBigUInt64LE(BigInt(root));
  page.writeUInt32LE(pages - 1, 12);
  return page;
}
