// Turns an etcd snapshot into the database of a new cluster, as it streams past.
//
// `etcdutl snapshot restore --bump-revision --mark-compacted` does the same, but a kubeadm host does not have that
// program, and the reset of RKE2 and k3s does not pass those flags. Without them, the revision goes back, and every
// kubelet and controller keeps a cache of a future that no longer exists.
//
// The snapshot is a bbolt file followed by its SHA-256. Nothing of the cluster's data is changed: a new root page is
// appended, which lists the same buckets, except for a few small ones that are about etcd itself.
import { createHash } from 'node:crypto';
import type { Bytes } from '../../io/sealed-stream';
import {
  type Entries,
  entriesBelow,
  inlineBucket,
  type Meta,
  metaPages,
  readMeta,
  type ReadPage,
  rootPage,
} from './bolt';
import { FIRST_ENTRY, firstMemberAt, memberEntry } from './first-member';

const DIGEST_BYTES = 32;
const SMALLEST_PAGE = 1_024;
/** The root lists a dozen buckets, of which each takes a quarter of a page at most. */
const ROOT_PAGES = 16;
/** These are about the old members. */
const EMPTIED = ['members_removed', 'alarm'];

/**
 * Yields a snapshot that starts as a cluster of one member, at `revision`, with all earlier revisions compacted. It
 * throws at the end if the original does not match its checksum. `open` is called again only for a rare layout.
 */
export async function* asNewCluster(open: () => Promise<Bytes>, revision: number): Bytes {
  const hash = createHash('sha256');
  for await (const chunk of withNewRoot(open, revision)) {
    hash.update(chunk);
    yield chunk;
  }
  yield hash.digest();
}

async function* withNewRoot(open: () => Promise<Bytes>, revision: number): Bytes {
  const source = new Reader(await open());
  try {
    const meta = metaIn(await source.take(SMALLEST_PAGE));
    const { pageSize } = meta;
    await source.take(2 * pageSize - SMALLEST_PAGE);
    const next = { ...meta, root: meta.pages, pages: meta.pages + ROOT_PAGES };
    yield metaPages(next);

    yield* source.stream((meta.root - 2) * pageSize);
    const root = await source.page(pageSize);
    yield root;
    yield* source.stream((meta.pages - meta.root) * pageSize - root.length);
    if (!source.digest().equals(await source.take(DIGEST_BYTES))) {
      throw new Error('It does not match its own checksum.');
    }
    await source.assertEnded();

    const readPage: ReadPage = (id) => pageOf(open, id, pageSize);
    const buckets = await entriesBelow(root, readPage);
    await resetBuckets(buckets, revision, readPage);
    yield rootPage(buckets, next, ROOT_PAGES);
  } finally {
    await source.close();
  }
}

function metaIn(page: Buffer): Meta {
  try {
    return readMeta(page);
  } catch {
    throw new Error('It is not a snapshot of etcd.');
  }
}

async function resetBuckets(buckets: Entries, revision: number, readPage: ReadPage): Promise<void> {
  const stored = buckets.get('meta');
  if (!stored || !buckets.has('key')) throw new Error('It is not a snapshot of etcd.');
  const root = Number(stored.readBigUInt64LE());
  const meta = await entriesBelow(root === 0 ? stored.subarray(16) : await readPage(root), readPage);

  // At its start, etcd raises its revision to that of the last compaction.
  const compacted = meta.get('finishedCompactRev')?.readBigUInt64BE() ?? 0n;
  const next = revision > compacted ? BigInt(revision) : compacted + 1_000_000_000n;
  for (const key of ['scheduledCompactRev', 'finishedCompactRev']) {
    meta.set(key, Buffer.concat([uint64(next), Buffer.from('_'), uint64(0n)]));
  }
  meta.set('consistent_index', uint64(BigInt(FIRST_ENTRY.index)));
  if (meta.has('term')) meta.set('term', uint64(BigInt(FIRST_ENTRY.term)));

  buckets.set('meta', inlineBucket(meta));
  buckets.set('members', inlineBucket(new Map([memberEntry(firstMemberAt(revision))])));
  for (const name of EMPTIED) buckets.set(name, inlineBucket(new Map()));
}

function uint64(value: bigint): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64BE(value);
  return bytes;
}

async function pageOf(open: () => Promise<Bytes>, id: number, pageSize: number): Promise<Buffer> {
  const source = new Reader(await open());
  try {
    for await (const skipped of source.stream(id * pageSize)) void skipped;
    return await source.page(pageSize);
  } finally {
    await source.close();
  }
}

/** Reads a stream by lengths, and hashes what it has handed out. */
class Reader {
  private readonly chunks: AsyncIterator<Uint8Array>;
  private readonly hash = createHash('sha256');
  private rest: Uint8Array = new Uint8Array();

  constructor(source: Bytes) {
    this.chunks = source[Symbol.asyncIterator]();
  }

  async *stream(length: number): Bytes {
    for (let left = length; left > 0;) {
      if (!(await this.hasMore())) throw new Error('It is cut off.');
      const chunk = this.rest.subarray(0, left);
      this.rest = this.rest.subarray(chunk.length);
      left -= chunk.length;
      this.hash.update(chunk);
      yield chunk;
    }
  }

  async take(length: number): Promise<Buffer> {
    const chunks: Uint8Array[] = [];
    for await (const chunk of this.stream(length)) chunks.push(chunk);
    return Buffer.concat(chunks);
  }

  /** Takes a page of a small bucket, with the pages into which it overflows. */
  async page(pageSize: number): Promise<Buffer> {
    const first = await this.take(pageSize);
    const overflow = first.readUInt32LE(12);
    if (overflow > 16 * ROOT_PAGES) throw new Error('Its list of buckets is damaged.');
    return Buffer.concat([first, await this.take(overflow * pageSize)]);
  }

  digest(): Buffer {
    return this.hash.copy().digest();
  }

  async assertEnded(): Promise<void> {
    if (await this.hasMore()) throw new Error('It goes on after its checksum.');
  }

  async close(): Promise<void> {
    await this.chunks.return?.();
  }

  private async hasMore(): Promise<boolean> {
    while (this.rest.length === 0) {
      const next = await this.chunks.next();
      if (next.done) return false;
      this.rest = next.value;
    }
    return true;
  }
}
