import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Client, type ClientChannel, type ServerHostKeyAlgorithm } from 'ssh2';
import { LIMITS, messageOf, PermanentError, quote } from '..';
import type { SshHost } from './schema';

/** Tenure could not log in, because the host is off or has the wrong key. Nothing was run on it. */
export class NoSession extends Error {
  constructor(
    message: string,
    /** Set if a retry will not help. */
    readonly permanent: boolean,
  ) {
    super(message);
  }
}

export interface Login {
  host: SshHost;
  privateKey: string;
  timeoutMs: number;
}

const SCRIPT_TIMEOUT_MS = 300_000;
/** This is enough for the end of a log in base64. */
const OUTPUT_LENGTH = 2 * Math.max(LIMITS.logBytes, LIMITS.hostFileBytes);
/** The script prints this first. If it is missing, sudo or the account's own rules kept the script from running. */
const BEGUN = 'tenure-begins';

/** Runs one action of `host.sh` as root, and returns the lines that it prints. */
export async function runOnHost(
  login: Login,
  action: string,
  variables: Record<string, string>,
): Promise<string[]> {
  const library = await Promise.all(
    ['host.sh', 'clean.sh'].map((file) => readFile(join(__dirname, file), 'utf8')),
  );
  // Everything goes through standard input, so that no secret shows in a list of processes. The script does nothing
  // until its last line has arrived.
  const assignments = Object.entries(variables).map(([name, value]) => `${name}=${quote(value)}`);
  const script = [`echo ${BEGUN}`, ...assignments, ...library, `{ ${action} </dev/null; }\n`].join('\n');

  const client = await connect(login);
  const timer = setTimeout(() => client.destroy(), SCRIPT_TIMEOUT_MS);
  try {
    const channel = await new Promise<ClientChannel>((resolve, reject) => {
      client.exec(login.host.user === 'root' ? 'sh -s' : 'sudo -n sh -s', (error, opened) =>
        error ? reject(error) : resolve(opened),
      );
    });
    let [output, errors] = ['', ''];
    channel
      .setEncoding('utf8')
      .on('data', (text: string) => (output = (output + text).slice(-OUTPUT_LENGTH)));
    channel.stderr.setEncoding('utf8').on('data', (text: string) => (errors = (errors + text).slice(-500)));
    channel.end(script);
    const [status] = (await once(channel, 'close')) as [number | null | undefined];

    if (status === 0) {
      return output
        .split('\n')
        .flatMap((line) => (line.startsWith('tenure: ') ? [line.slice('tenure: '.length)] : []));
    }
    if (typeof status !== 'number') throw new Error(`The connection to host ${login.host.name} was lost.`);
    const message = `On host ${login.host.name}, ${action} ended with status ${status}:`;
    if (output.includes(BEGUN)) throw new Error(`${message} ${errors.trim()}`);
    throw new PermanentError('ProviderRejected', `${message} ${(errors + output).trim().slice(-500)}`);
  } finally {
    clearTimeout(timer);
    client.end();
  }
}

function connect({ host, privateKey, timeoutMs }: Login): Promise<Client> {
  const [type = '', key] = host.hostKey.split(/ +/);
  const client = new Client();
  let wrongHostKey = false;
  return new Promise<Client>((resolve, reject) => {
    client.on('ready', () => resolve(client));
    client.on('error', reject).on('close', () => reject(new Error('it closed the connection')));
    client.connect({
      host: host.address,
      port: host.port,
      username: host.user,
      privateKey,
      readyTimeout: timeoutMs,
      keepaliveInterval: timeoutMs,
      // A host has keys of several types, and must show the one that is known.
      algorithms: {
        serverHostKey: (type === 'ssh-rsa'
          ? ['rsa-sha2-512', 'rsa-sha2-256']
          : [type]) as ServerHostKeyAlgorithm[],
      },
      hostVerifier: (shown: Buffer) => !(wrongHostKey = shown.toString('base64') !== key),
    });
  }).catch((error: unknown) => {
    client.destroy();
    const cause = wrongHostKey ? 'its host key is not the one in the configuration' : messageOf(error);
    const permanent = wrongHostKey || /authentication methods|privateKey|host key/i.test(cause);
    throw new NoSession(`Cannot log in to host ${host.name} at ${host.address}: ${cause}.`, permanent);
  });
}
