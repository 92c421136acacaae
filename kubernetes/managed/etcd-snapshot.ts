// Reads a snapshot from an etcd member. It uses gRPC, because RKE2 and k3s serve etcd's JSON gateway only on loopback.
import { createHash } from 'node:crypto';
import { Client, credentials } from '@grpc/grpc-js';
import { parse } from 'protobufjs';
import { hostAndPort } from './keys';

export interface EtcdAccess {
  ca: string;
  cert: string;
  key: string;
}

/** The fields of etcd's messages that Tenure uses. */
const MESSAGES = `syntax = "proto3";
  message RangeRequest { bytes key = 1; }
  message SnapshotResponse { bytes blob = 3; }`;

const CLIENT_PORT = 2379;
const QUORUM_TIMEOUT_MS = 10_000;
const SNAPSHOT_TIMEOUT_MS = 1_800_000;
const DIGEST_BYTES = 32;

/** Yields the same bytes that `etcdctl snapshot save` writes. It throws at the end if they are not complete. */
export async function* readSnapshot(host: string, { ca, cert, key }: EtcdAccess): AsyncGenerator<Uint8Array> {
  const { root } = parse(MESSAGES);
  const client = new Client(
    hostAndPort({ host, port: CLIENT_PORT }),
    credentials.createSsl(Buffer.from(ca), Buffer.from(key), Buffer.from(cert)),
    // Every member's certificate has this name, whichever of the host's addresses is used.
    { 'grpc.ssl_target_name_override': 'localhost', 'grpc.enable_http_proxy': 0 },
  );
  const raw = (bytes: Buffer): Buffer => bytes;
  try {
    // A member that is cut off would give an old snapshot. This read succeeds only if it has a quorum.
    const range = Buffer.from(
      root
        .lookupType('RangeRequest')
        .encode({ key: Buffer.from('health') })
        .finish(),
    );
    await new Promise((resolve, reject) =>
      client.makeUnaryRequest(
        '/etcdserverpb.KV/Range',
        raw,
        raw,
        range,
        { deadline: Date.now() + QUORUM_TIMEOUT_MS },
        (error) => (error ? reject(error) : resolve(undefined)),
      ),
    );

    const response = root.lookupType('SnapshotResponse');
    const blobOf = (bytes: Buffer): Uint8Array =>
      (response.decode(bytes) as unknown as { blob: Uint8Array }).blob;
    const stream = client.makeServerStreamRequest(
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
    for await (const blob of stream as AsyncIterable<Uint8Array>) {
      const pending = Buffer.concat([tail, blob]);
      hash.update(pending.subarray(0, -DIGEST_BYTES));
      tail = pending.subarray(-DIGEST_BYTES);
      yield blob;
    }
    if (!hash.digest().equals(tail)) throw new Error('the snapshot does not match its own checksum');
  } finally {
    client.close();
  }
}
