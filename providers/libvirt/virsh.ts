import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { type FileHandle, open, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { codeOf, LIMITS, messageOf, milliseconds, NoCapacity, PermanentError, quote } from '..';
import type { LibvirtOptions } from './schema';

/** A file that a command reads. Without content, it is a file that the command writes. */
interface FileArgument {
  content?: string | Buffer;
}
export type Command = (string | FileArgument)[];

/** libvirtd was reached, and refused the command. */
export class Refusal extends Error {}

/** What one command printed, or the file that it wrote. */
export class Reply {
  constructor(
    private readonly output: string,
    readonly error: Error | undefined,
  ) {}

  /** Throws if the command failed. */
  text(): string {
    if (this.error) throw this.error;
    return this.output;
  }

  lines(): string[] {
    return this.text()
      .split('\n')
      .map((line) => line.trim())
      .filter(Boolean);
  }

  /** A value from output in the form `Name: value`. */
  field(name: string): string | undefined {
    return new RegExp(`^${name}: +(.*)$`, 'm').exec(this.text())?.[1];
  }
}

/** These errors mean that the connection broke, or that libvirtd is busy with the same object. */
const PASSING =
  /end of file while|cannot (write|recv) data|socket is closed|disconnected from|connect to the hypervisor|keepalive|timed out during|state change lock|asynchronous jobs|still being allocated|still in use|exists already|already exists/i;
const CREDENTIALS_REFUSED = /permission denied|host key verification|authentication (failed|unavailable)/i;

/** libvirt's own client, which has every transport and reads the user's SSH and TLS settings. */
export class Virsh {
  constructor(private readonly settings: Pick<LibvirtOptions, 'uri' | 'timeout'>) {}

  /**
   * Runs commands in one process and over one connection. Each runs whether or not the one before it failed, and has
   * a reply of its own. Throws if there was no connection.
   */
  async run<const Commands extends Command[]>(
    ...commands: Commands
  ): Promise<{ [Each in keyof Commands]: Reply }> {
    const files = new Map<FileArgument, FileHandle>();
    try {
      for (const word of commands.flat()) {
        if (typeof word !== 'string') files.set(word, await unlinkedFile(word.content ?? ''));
      }
      const pathOf = (file: FileArgument): string => `/dev/fd/${3 + [...files.keys()].indexOf(file)}`;
      // virsh gives only the last command's status, so a separator on both streams tells their output apart.
      const separator = randomUUID();
      const script = commands
        .map((command) =>
          command.map((word) => (typeof word === 'string' ? quote(word) : pathOf(word))).join(' '),
        )
        .map((line) => `${line}; echo ${separator}; echo --err ${separator};`)
        .join(' ');
      const { stdout, stderr } = await this.spawn(script, [...files.values()]);

      const [outputs, errors] = [stdout.split(separator), stderr.split(`error: ${separator}\n`)];
      if (errors.length <= commands.length) throw this.unreachable(errors.at(-1)!);
      const replies = commands.map(async (command, index) => {
        const written = command.find((word) => typeof word !== 'string' && word.content === undefined);
        const output = written ? await files.get(written as FileArgument)!.readFile('utf8') : outputs[index]!;
        return new Reply(output, errorIn(errors[index]!));
      });
      return (await Promise.all(replies)) as { [Each in keyof Commands]: Reply };
    } finally {
      await Promise.all([...files.values()].map((file) => file.close()));
    }
  }

  private async spawn(script: string, files: FileHandle[]): Promise<{ stdout: string; stderr: string }> {
    const { uri, timeout } = this.settings;
    // In a process group of its own, ssh has no terminal on which to ask for a password, and can be killed together
    // with virsh.
    const child = spawn('virsh', ['--quiet', '--connect', uri, script], {
      detached: true,
      env: { ...process.env, LC_ALL: 'C' },
      stdio: ['ignore', 'pipe', 'pipe', ...files.map(({ fd }) => fd)],
    });
    let cause: string | undefined;
    const giveUp = (why: string): void => {
      if (!cause && child.exitCode === null && child.signalCode === null) {
        process.kill(-child.pid!, 'SIGKILL');
      }
      cause ??= why;
      child.stdout!.destroy();
      child.stderr!.destroy();
    };
    const printed = { stdout: '', stderr: '' };
    for (const stream of ['stdout', 'stderr'] as const) {
      child[stream]!.setEncoding('utf8').on('data', (text: string) => {
        printed[stream] += text;
        if (printed[stream].length > LIMITS.replyBytes) {
          giveUp(`its answer is over ${LIMITS.replyBytes / 2 ** 20} MiB`);
        }
      });
    }
    const timer = setTimeout(() => giveUp(`no answer within ${timeout}`), milliseconds(timeout));
    try {
      await once(child, 'close');
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') throw error;
      throw new PermanentError(
        'ProviderRejected',
        'The program virsh is not on PATH. Install it where Tenure runs: it is in the package libvirt-clients, or libvirt-client.',
      );
    } finally {
      clearTimeout(timer);
    }
    if (cause) throw this.unreachable(cause);
    return printed;
  }

  private unreachable(stderr: string): Error {
    const words = wordsOf(stderr.replace('error: failed to connect to the hypervisor\n', ''));
    const message = `Cannot reach libvirt at ${this.settings.uri.replace(/\?.*/, '')}: ${words || 'virsh ended early'}`;
    return CREDENTIALS_REFUSED.test(words) ? new Refusal(message) : new Error(message);
  }
}

/** The file may hold a join token, so it is unlinked at once and no crash can leave it behind. */
async function unlinkedFile(content: string | Buffer): Promise<FileHandle> {
  const path = join(tmpdir(), `tenure-${randomUUID()}`);
  const file = await open(path, 'wx+', 0o600);
  try {
    await rm(path);
    const bytes = Buffer.from(content);
    await file.write(bytes, 0, bytes.length, 0);
    return file;
  } catch (error) {
    await file.close();
    throw error;
  }
}

function wordsOf(stderr: string): string {
  return stderr
    .split('\n')
    .map((line) => line.replace(/^error: /, '').trim())
    .filter(Boolean)
    .join(': ');
}

function errorIn(stderr: string): Error | undefined {
  if (!/^error: /m.test(stderr)) return undefined;
  return new (PASSING.test(stderr) ? Error : Refusal)(`libvirt says: ${wordsOf(stderr)}`);
}

/** QEMU's words when the host has too little memory, and those of libvirt and the kernel for a full storage pool. */
const NO_ROOM =
  /^libvirt says: .*(Cannot allocate memory|No space left on device|Not enough free space in pool)/is;

/**
 * Makes a refusal permanent. Only a create does this, because a teardown and a watcher can do nothing better than
 * retry.
 */
export function failOnRefusal<Result>(call: Promise<Result>): Promise<Result> {
  return call.catch((error: unknown) => {
    if (NO_ROOM.test(messageOf(error))) throw new NoCapacity(messageOf(error));
    throw error instanceof Refusal ? new PermanentError('ProviderRejected', error.message) : error;
  });
}
