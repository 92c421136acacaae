import { execFileSync } from 'node:child_process';
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export function newKey() {
  return String(
    generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'sec1', format: 'pem' }),
  );
}

const openssl = (args: string[], input?: string) =>
  execFileSync('openssl', args, { input, encoding: 'utf8', stdio: 'pipe' });

/** `names` are such as `DNS:web,IP:192.0.2.1`. */
export function newRequest(dir: string, subject: string, names?: string) {
  const keyFile = join(mkdtempSync(join(dir, 'key-')), 'key');
  const key = newKey();
  writeFileSync(keyFile, key);
  const extensions = names ? ['-addext', `subjectAltName=${names}`] : [];
  return {
    key,
    keyFile,
    request: openssl(['req', '-new', '-key', keyFile, '-subj', subject, ...extensions]),
  };
}

/** A certificate authority whose files are in a folder. */
export class Authority {
  readonly certFile: string;
  readonly keyFile: string;

  constructor(
    private readonly dir: string,
    name: string,
  ) {
    [this.certFile, this.keyFile] = [join(dir, `${name}.crt`), join(dir, `${name}.key`)];
    writeFileSync(this.keyFile, newKey());
    openssl([
      'req',
      '-x509',
      '-key',
      this.keyFile,
      '-subj',
      `/CN=${name}`,
      '-days',
      '2',
      '-out',
      this.certFile,
    ]);
  }

  get cert() {
    return readFileSync(this.certFile, 'utf8');
  }

  get key() {
    return readFileSync(this.keyFile, 'utf8');
  }

  issue(subject: string, ...addresses: string[]) {
    const names = (addresses.length > 0 ? addresses : ['127.0.0.1']).map((address) => `IP:${address}`);
    const { key, keyFile, request } = newRequest(this.dir, subject);
    writeFileSync(
      `${keyFile}.ext`,
      `subjectAltName=${names.join()}${subject === '/CN=localhost' ? ',DNS:localhost' : ''}\nextendedKeyUsage=serverAuth,clientAuth\n`,
    );
    const signing = [
      '-CA',
      this.certFile,
      '-CAkey',
      this.keyFile,
      '-set_serial',
      `0x${randomBytes(8).toString('hex')}`,
    ];
    const cert = openssl(['x509', '-req', ...signing, '-days', '2', '-extfile', `${keyFile}.ext`], request);
    writeFileSync(`${keyFile}.crt`, cert);
    return { key, keyFile, cert, certFile: `${keyFile}.crt` };
  }
}
