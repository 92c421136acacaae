// Hands a cluster's keys to a new control-plane host, so that they are never in its user data.
//
// The host's join begins by listening for one TLS connection, which a secret of that machine authenticates in both
// directions. Tenure connects and sends the keys. The user data has only that secret and a digest of what is to come.
// Tenure stops connecting once the host has its keys, and from then on the secret opens nothing.
import { createHash, createHmac, scrypt } from 'node:crypto';
import { once } from 'node:events';
import { connect, type TLSSocket } from 'node:tls';
import { promisify } from 'node:util';
import type { Clock } from '../../io/clock';
import { writeFileCommand } from '../join/render';
import type { Join } from '../join/request';
import { writeMissingFiles } from '../takeover/host-files';
import type { ClusterKeys } from './keys';

/** A firewall already opens etcd's port on control-plane hosts to some callers, and etcd is not running yet. */
export const HANDOVER_PORT = 2379;

/** This cipher suite needs the secret and no certificate. Recorded traffic stays unreadable for someone who learns the secret. */
const CIPHER = 'ECDHE-PSK-AES128-CBC-SHA256';
const IDENTITY = 'tenure';
const TIMEOUT_MS = 10_000;
/** The clean-up of a bare-metal host empties this folder. */
export const HANDOVER_FOLDER = '/var/lib/tenure';

export interface Handover {
  secret: Buffer;
  /** A script that writes the key files. */
  payload: string;
}

function payloadOf(files: Join['files'], hostFiles: Join['files'] = []): string {
  const lines = [
    ...files.map(writeFileCommand),
    ...writeMissingFiles(hostFiles, `${HANDOVER_FOLDER}/host-files`),
  ];
  return `set -eu\n${lines.join('\n')}\n`;
}

export function handoverFor(machineUid: string, keys: ClusterKeys, files: Join['files']): Handover {
  return {
    secret: createHmac('sha256', keys.handoverSeed).update(machineUid).digest(),
    payload: payloadOf(files, keys.hostFiles),
  };
}

/**
 * For a cluster that Tenure has not founded, and so has no seed for. The secret is derived from the keys themselves.
 *
 * A person may have chosen the server token, and the secret or the digest could then confirm a guess at it. So both
 * depend on a slow hash, whose salt has the cluster's random ID, which is in no user data.
 */
export async function handoverOfGivenKeys(
  machineUid: string,
  clusterId: string,
  files: Join['files'],
): Promise<Handover> {
  const payload = payloadOf(files);
  const derived = (await promisify(scrypt)(payload, `${clusterId}/${machineUid}`, 64)) as Buffer;
  return { secret: derived.subarray(0, 32), payload: `${payload}# ${derived.toString('hex', 32)}\n` };
}

/** The shell lines with which the host receives its keys. It listens again until it has got exactly the expected ones. */
export function receiveKeys({ secret, payload }: Handover): string[] {
  const digest = createHash('sha256').update(payload).digest('hex');
  const file = `${HANDOVER_FOLDER}/keys`;
  const isWhole = `[ "$(sha256sum <${file})" = '${digest}  -' ]`;
  return [
    "command -v openssl >/dev/null || { echo 'error: the host needs openssl to receive the keys of its cluster'; exit 1; }",
    `mkdir -p ${HANDOVER_FOLDER}`,
    ...listenFor("the cluster's keys", file, { secret: secret.toString('hex'), isWhole, seconds: 120 }),
    `sh ${file}`,
    `rm ${file}`,
  ];
}

/** Shell lines that write what one connection sends to a file, until the test `isWhole` passes. Callers are told the `hint`. */
export function listenFor(
  what: string,
  file: string,
  { secret, hint, isWhole, seconds }: { secret: string; hint?: string; isWhole: string; seconds: number },
): string[] {
  const input = `${file}-input`;
  const options = `-quiet -naccept 1 -accept ${HANDOVER_PORT} -nocert -tls1_2 -cipher ${CIPHER} -psk_identity ${IDENTITY}${hint ? ` -psk_hint ${hint}` : ''}`;
  return [
    // openssl hangs up when its input ends, so its input is a named pipe that nothing writes to.
    `(umask 077; rm -f ${file} ${input}; touch ${file}; mkfifo ${input})`,
    `echo "Waiting for Tenure to send ${what} to port ${HANDOVER_PORT}."`,
    `until ${isWhole}; do`,
    `  timeout ${seconds} openssl s_server ${options} -psk ${secret} <>${input} >${file} || sleep 1`,
    'done',
    `rm ${input}`,
  ];
}

/** Returns whether the host has taken the payload at one of its addresses. */
export function offerKeys(addresses: string[], handover: Handover, clock: Clock): Promise<boolean> {
  return Promise.any(addresses.map((address) => sendKeys(address, handover, clock))).then(
    () => true,
    () => false,
  );
}

/** Whether the host still listens, which it does only until it has its keys. It is sent nothing. */
export function waitsForKeys(addresses: string[], { secret }: Handover, clock: Clock): Promise<boolean> {
  return offerKeys(addresses, { secret, payload: '' }, clock);
}

/** Resolves when the host has closed the connection. */
async function sendKeys(address: string, { secret, payload }: Handover, clock: Clock): Promise<void> {
  const socket = await connectWith(address, () => secret, clock);
  try {
    await once(socket.resume().end(payload), 'close', { signal: clock.timeout(TIMEOUT_MS) });
  } finally {
    socket.destroy();
  }
}

/** Rejects if the host is not listening, or does not have the secret. */
export async function connectWith(
  address: string,
  secretFor: (hint: string | null) => Buffer,
  clock: Clock,
): Promise<TLSSocket> {
  const socket = connect({
    host: address,
    port: HANDOVER_PORT,
    ciphers: CIPHER,
    maxVersion: 'TLSv1.2',
    pskCallback: (hint) => ({ psk: secretFor(hint), identity: IDENTITY }),
    // There is no certificate to check. The only allowed cipher suite proves that the host has the secret.
    checkServerIdentity: () => undefined,
  });
  try {
    await once(socket, 'secureConnect', { signal: clock.timeout(TIMEOUT_MS) });
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  }
}
