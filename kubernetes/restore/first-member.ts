// The files with which etcd starts from a restored database as its only member: what `etcdutl snapshot restore` writes
// beside that database, in the formats of etcd 3.4 to 3.6.
//
// The database alone would start too. But its Raft log would begin at the first entry, so a member that joined later
// would be sent that log in place of the database, and would have none of the data.
import { Writer } from 'protobufjs';

/** The first entry of the new log, which counts as applied and compacted, and its term. */
export const FIRST_ENTRY = { index: 1, term: 1 };

/** Only the host knows the address that it will advertise, so the member is given that once it runs. */
export const PLACEHOLDER_PEER = 'https://127.0.0.1:2380';

export interface FirstMember {
  id: number;
  clusterId: number;
}

/** No two restores have the same revision, so neither ID can be that of an old member or cluster. */
export const firstMemberAt = (revision: number): FirstMember => ({ id: revision, clusterId: revision + 1 });

/** Its key and value in the database's bucket `members`. */
export function memberEntry({ id }: FirstMember): [string, Buffer] {
  return [id.toString(16), Buffer.from(JSON.stringify({ id, peerURLs: [PLACEHOLDER_PEER] }))];
}

/** Encodes a protobuf message. Its fields are numbered from 1, and are numbers or bytes. */
function message(...fields: (number | Uint8Array | undefined)[]): Buffer {
  const writer = Writer.create();
  for (const [index, value] of fields.entries()) {
    if (typeof value === 'number') writer.uint32((index + 1) << 3).uint64(value);
    else if (value) writer.uint32(((index + 1) << 3) | 2).bytes(value);
  }
  return Buffer.from(writer.finish());
}

/** Castagnoli's CRC, going on from an earlier one. */
function crc32c(bytes: Uint8Array, earlier = 0): number {
  let crc = ~earlier;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  }
  return ~crc >>> 0;
}

const RECORD = { metadata: 1, state: 3, crc: 4, snapshot: 5 };

/** Each record has the CRC of all data so far, and is padded to eight bytes, which the top byte of its length says. */
function writeAheadLog(records: [type: number, data?: Buffer][]): Buffer {
  let crc = 0;
  return Buffer.concat(
    records.flatMap(([type, data]) => {
      crc = crc32c(data ?? Buffer.alloc(0), crc);
      const record = message(type, crc, data);
      const [length, padding] = [Buffer.alloc(8), Buffer.alloc(-record.length & 7)];
      length.writeUInt32LE(record.length);
      if (padding.length > 0) length[7] = 0x80 | padding.length;
      return [length, record, padding];
    }),
  );
}

/** Up to 3.5, etcd reads its members from its old key-value store, which is part of a Raft snapshot. */
function storeV2({ id }: FirstMember): Buffer {
  const node = (Path: string, content: string | { Path: string }[]): { Path: string } => ({
    Path,
    ...(typeof content === 'string'
      ? { Value: content }
      : { Children: Object.fromEntries(content.map((child) => [child.Path.split('/').at(-1)!, child])) }),
  });
  const member = `/0/members/${id.toString(16)}`;
  const attributes = node(`${member}/raftAttributes`, JSON.stringify({ peerURLs: [PLACEHOLDER_PEER] }));
  const Root = node('/', [node('/0', [node('/0/members', [node(member, [attributes])])]), node('/1', [])]);
  return Buffer.from(JSON.stringify({ Root, CurrentIndex: 1, CurrentVersion: 2 }));
}

/** By their paths below etcd's folder `member`. */
export function memberFiles(member: FirstMember): Record<string, Buffer> {
  const { index, term } = FIRST_ENTRY;
  const voters = message(member.id);
  const snapshot = message(storeV2(member), message(voters, index, term));
  const name = (...numbers: number[]): string =>
    numbers.map((each) => each.toString(16).padStart(16, '0')).join('-');
  return {
    [`snap/${name(term, index)}.snap`]: message(crc32c(snapshot), snapshot),
    [`wal/${name(0, 0)}.wal`]: writeAheadLog([
      [RECORD.crc],
      [RECORD.metadata, message(member.id, member.clusterId)],
      [RECORD.snapshot, message(0, 0)],
      [RECORD.state, message(term, member.id, index)],
      [RECORD.snapshot, message(index, term, voters)],
    ]),
  };
}
