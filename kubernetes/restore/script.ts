// The shell lines with which the first host of a restored control plane takes the snapshot, and gives it to etcd.
import { quote } from '../../io/shell';
import type { Join } from '../join/request';
import { HANDOVER_FOLDER, listenFor } from '../managed/handover';
import { firstMemberAt, memberFiles } from './first-member';

const SNAPSHOT = `${HANDOVER_FOLDER}/snapshot.db`;
const SECRET = `${HANDOVER_FOLDER}/snapshot-secret`;
const LONGEST_TRANSFER_S = 3_600;

/** The host names this in its handshake once it has its keys. */
export const SNAPSHOT_HINT = 'snapshot';

/** This file comes with the keys. So unlike the secret for those, the one for the snapshot is in no user data. */
export const snapshotSecretFile = (secret: Buffer): Join['files'][number] => ({
  path: SECRET,
  content: secret.toString('hex'),
});

/** The host listens again until it has a file that ends with its own checksum, as every etcd snapshot does. */
export function receiveSnapshot(): string[] {
  const [content, checksum] = [
    `head -c -32 ${SNAPSHOT} | sha256sum | cut -c1-64`,
    `tail -c 32 ${SNAPSHOT} | od -An -v -tx1 | tr -d ' \\n'`,
  ];
  return [
    ...listenFor('the snapshot', SNAPSHOT, {
      secret: `"$(cat ${SECRET})"`,
      hint: SNAPSHOT_HINT,
      isWhole: `[ "$(${content})" = "$(${checksum})" ]`,
      seconds: LONGEST_TRANSFER_S,
    }),
    `rm ${SECRET}`,
  ];
}

/** Where etcd keeps its data, and its write-ahead log if that has a folder of its own. */
export interface EtcdFolders {
  dataDir: string;
  walDir?: string;
}

/** For kubeadm, whose etcd then finds the data folder of a member that has run before. */
export function placeDatabase({ dataDir, walDir }: EtcdFolders, revision: number): string[] {
  const member = quote(`${dataDir}/member`);
  const wal = walDir ? quote(walDir) : `${member}/wal`;
  const placeOf = (path: string): string =>
    path.startsWith('wal/') ? wal + path.slice('wal'.length) : `${member}/${path}`;
  return [
    ...(walDir ? [member, wal] : [member]).map(
      (folder) =>
        `[ -z "$(ls -A ${folder} 2>/dev/null)" ] || { echo 'error: the host has the data of another etcd in' ${folder}; exit 1; }`,
    ),
    `(umask 077; mkdir -p ${member}/snap ${wal})`,
    ...Object.entries(memberFiles(firstMemberAt(revision))).map(
      ([path, bytes]) => `(umask 077; echo ${bytes.toString('base64')} | base64 -d >${placeOf(path)})`,
    ),
    `truncate -s -32 ${SNAPSHOT}`,
    `mv ${SNAPSHOT} ${member}/snap/db`,
  ];
}

/**
 * For RKE2 and k3s. The reset takes the cluster's keys out of the snapshot, with the server token. It refuses to run with
 * a `server`, which a bare-metal host that once joined by hand still has in its own config.yaml.
 */
export function resetFromSnapshot(program: string): string[] {
  return [
    `${program} server --cluster-reset --cluster-reset-restore-path=${SNAPSHOT} --etcd-s3=false --server=`,
    `rm ${SNAPSHOT}`,
  ];
}
