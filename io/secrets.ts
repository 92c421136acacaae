import { join, resolve } from 'node:path';
import { PermanentError } from '../model/errors';
import type { Credential } from '../model/manifests/fields';
import { codeOf } from '../model/problem';
import { type Clock, systemClock } from './clock';
import { FileCache } from './file-cache';

/** Names a credential in a form that can begin a sentence. */
export function nameOf(reference: Credential): string {
  if ('env' in reference) return `The environment variable ${reference.env}`;
  return 'file' in reference ? `The file ${reference.file}` : `The secret ${reference.secret}`;
}

export function textOf(bytes: Uint8Array, reference: Credential): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new PermanentError('ProviderRejected', `${nameOf(reference)} is not UTF-8 text. Save it as UTF-8.`);
  }
}

/** Returns the content of a generated secret, or nothing if the name is not that of one. */
type GeneratedSecrets = (name: string) => Promise<string> | undefined;

/** Looks at a secret anew at each use, so that it can be rotated. */
export class Secrets {
  private readonly files: FileCache;

  constructor(
    private readonly secretsDir: string,
    private readonly baseDir: string,
    /** The commands that a kubeconfig may run to get its credentials. */
    readonly kubeconfigPlugins: string[] = [],
    private readonly generated?: GeneratedSecrets,
    private readonly clock: Clock = systemClock,
  ) {
    this.files = new FileCache(clock);
  }

  /** Returns a copy that also has the secrets which Tenure generates itself. */
  including(generated: GeneratedSecrets): Secrets {
    return new Secrets(this.secretsDir, this.baseDir, this.kubeconfigPlugins, generated, this.clock);
  }

  async bytes(reference: Credential): Promise<Buffer> {
    if ('env' in reference) {
      const value = process.env[reference.env];
      if (!value) {
        throw new PermanentError('ProviderRejected', `${nameOf(reference)} is not set.`);
      }
      return Buffer.from(value);
    }
    const generated = 'secret' in reference ? await this.generated?.(reference.secret) : undefined;
    if (generated !== undefined) return Buffer.from(generated);
    const path =
      'file' in reference ? resolve(this.baseDir, reference.file) : join(this.secretsDir, reference.secret);
    return this.files.read(path).catch((error: unknown) => {
      const cause =
        codeOf(error) === 'ENOENT' ? 'does not exist' : `cannot be read: ${String(codeOf(error))}`;
      throw new PermanentError('ProviderRejected', `${nameOf(reference)} ${cause} (${path}).`);
    });
  }

  async text(reference: Credential): Promise<string> {
    return textOf(await this.bytes(reference), reference);
  }

  /** Reads a script, key or certificate, and converts CRLF line ends to LF. */
  async lines(reference: Credential): Promise<string> {
    return (await this.text(reference)).replaceAll('\r\n', '\n');
  }

  /** Reads a password or token, without the line break that an editor puts after it. */
  async line(reference: Credential): Promise<string> {
    return (await this.text(reference)).trim();
  }
}
