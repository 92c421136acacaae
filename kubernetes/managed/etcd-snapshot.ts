// Reads a snapshot from an etcd member. It uses gRPC, because RKE2 and k3s serve etcd's JSON gateway only on loopback.
import { createHash } from 'node:crypto';
import { Client, type ClientReadableStream, credentials } from '@grpc/grpc-js';
import { parse } from 'protobufjs';
import type { Clock } from '../../io/clock';
import { withTimeout } from '../../io/timeout';
import { hostAndPort } from './keys';

export interface EtcdAccess {
  ca: string;
  cert: string;
  key: string;
}

/** The fields of etcd's messages that Tenure uses. */
const MESSAGES = `syntax = "proto3";
  message RangeRequest { bytes key = 1; bool serializable = 7; }
  message ResponseHeader { int64 revision = 3; }
  message KeyValue { bytes value = 5; }
  message RangeResponse { ResponseHeader header = 1; repeated KeyValue kvs = 2; }
  message SnapshotResponse { bytes blob = 3; }`;

const CLIENT_PORT = 2379;
const SNAPSHOT_TIMEOUT_MS = 1_800_000;
/** A host that loses its power closes no connection, and an upgrade, a restore or a delete may be waiting. */
const STALLED_AFTER_MS = 60_000;
const DIGEST_BYTES = 32;

const raw = (bytes: Buffer): Buffer => bytes;

export function connect(host: string, { ca, cert, key }: EtcdAccess): Client {
  return new Client(
    hostAndPort({ host, port: CLIENT_PORT }),
    credentials.createSsl(Buffer.from(ca), Buffer.from(key), Buffer.from(cert)),
    // Every member's certificate has this name, whichever of the host's addresses is used.
    { 'grpc.ssl_target_name_override': 'localhost', 'grpc.enable_http_proxy': 0 },
  );
}

interface Range {
  header: { revision: unknown };
  kvs: { value: Uint8Array }[];
}

async function readKey(
  host: string,
  access: EtcdAccess,
  key: string,
  { needsQuorum, timeoutMs }: { needsQuorum: boolean; timeoutMs: number },
): Promise<Range> {
  const [{ root }, client] = [parse(MESSAGES), connect(host, access)];
  const range = { key: Buffer.from(key), serializable: !needsQuorum };
  const answer = await new Promise<Buffer>((resolve, reject) =>
    client.makeUnaryRequest(
      '/etcdserverpb.KV/Range',
      raw,
      raw,
      Buffer.from(root.lookupType('RangeRequest').encode(range).finish()),
      { deadline: Date.now() + timeoutMs },
      (error, bytes) => (error ? reject(error) : resolve(bytes!)),
    ),
  ).finally(() => client.close());
  return root.lookupType('RangeResponse').decode(answer) as unknown as Range;
}

/** How far the member's data has come. */
export async function readRevision(
  host: string,
  access: EtcdAccess,
  options: { needsQuorum: boolean; timeoutMs: number },
): Promise<number> {
  return Number((await readKey(host, access, 'health', options)).header.revision);
}

/** What this member has under a key, whether or not it has a quorum. */
export async function readValue(
  host: string,
  access: EtcdAccess,
  key: string,
  timeoutMs: number,
): Promise<Buffer | undefined> {
  const [found] = (await readKey(host, access, key, { needsQuorum: false, timeoutMs })).kvs;
  return found && Buffer.from(found.value);
}

/** Yields the same bytes that `etcdctl snapshot save` writes. It throws at the end if they are not complete. */
export async function* readSnapshot(
  host: string,
  access: EtcdAccess,
  clock: Clock,
): AsyncGenerator<Uint8Array> {
  const [{ root }, client] = [parse(MESSAGES), connect(host, access)];
  let stream: ClientReadableStream<Uint8Array> | undefined;
  try {
    const response = root.lookupType('SnapshotResponse');
    const blobOf = (bytes: Buffer): Uint8Array =>
      (response.decode(bytes) as unknown as { blob: Uint8Array }).blob;
    stream = client.makeServerStreamRequest(
      '/etcdserverpb.Maintenance/Snapshot',
      raw,
      blobOf,
      Buffer.alloc(0),
      {
        deadline: Date.now() + SNAPSHOT_TIMEOUT_MS,
      },
    );
    // The stream ends with the SHA-256 digest of everything before it.
    const hash = createHash('sha256');
    let tail = Buffer.alloc(0);
    for (const blobs = (stream as AsyncIterable<Uint8Array, undefined>)[Symbol.asyncIterator](); ;) {
      const { done, value: blob } = await withTimeout(blobs.next(), STALLED_AFTER_MS, clock);
      if (done) break;
      const pending = Buffer.concat([tail, blob]);
      hash.update(pending.subarray(0, -DIGEST_BYTES));
      tail = pending.subarray(-DIGEST_BYTES);
      yield blob;
    }
    if (!hash.digest().equals(tail)) throw new Error('the snapshot does not match its own checksum');
  } finally {
    // A snapshot that is left half read would keep a transaction open in etcd, which stalls it when its file grows.
    stream?.on('error', () => {}).cancel();
    client.close();
  }
}
