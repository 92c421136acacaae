// Issues X.509 certificates. Keys and certificates are always in PEM form.
import {
  createPrivateKey,
  createPublicKey,
  generateKeyPair,
  type KeyObject,
  webcrypto,
  X509Certificate,
} from 'node:crypto';
import { promisify } from 'node:util';
import type { Clock } from '../../io/clock';

export interface KeyPair {
  cert: string;
  key: string;
}

export interface Subject {
  user: string;
  group?: string;
}

const CURVES: Record<string, string> = { prime256v1: 'P-256', secp384r1: 'P-384', secp521r1: 'P-521' };
const AUTHORITY_LIFE_MS = 10 * 365 * 86_400_000;
/** A certificate is valid from this long ago, because a host's clock may be behind. */
const BACKDATE_MS = 300_000;

/** The key is in PKCS #1, the only form in which k3s documents its service account key. */
export async function newKey(): Promise<string> {
  const { privateKey } = await promisify(generateKeyPair)('rsa', { modulusLength: 2048 });
  return String(privateKey.export({ type: 'pkcs1', format: 'pem' }));
}

export const publicKeyOf = (key: string): string =>
  String(createPublicKey(key).export({ type: 'spki', format: 'pem' }));

export async function newAuthority(name: string, clock: Clock): Promise<KeyPair> {
  const key = await newKey();
  return { key, cert: await sign({ user: name }, key, new Date(clock.now() + AUTHORITY_LIFE_MS), clock) };
}

export function issueClientCertificate(
  authority: KeyPair,
  subject: Subject,
  key: string,
  notAfter: Date,
  clock: Clock,
): Promise<string> {
  return sign(subject, key, notAfter, clock, authority);
}

/** Whether the certificate is for this key. Anything that cannot be read is not. */
export function isPair({ cert, key }: KeyPair): boolean {
  try {
    return new X509Certificate(cert).checkPrivateKey(createPrivateKey(key));
  } catch {
    return false;
  }
}

/** Whether a JSON Web Key Set has the public half of this key. */
export function isInKeySet(key: string, { keys }: { keys: Record<string, unknown>[] }): boolean {
  try {
    const own = Object.entries(createPublicKey(key).export({ format: 'jwk' }));
    return keys.some((listed) => own.every(([field, value]) => listed[field] === value));
  } catch {
    return false;
  }
}

/** Tenure's own keys are RSA. The authorities that RKE2 and k3s make are ECDSA. */
function algorithmOf({ asymmetricKeyDetails }: KeyObject): {
  name: string;
  hash: string;
  namedCurve?: string;
} {
  const namedCurve = CURVES[asymmetricKeyDetails?.namedCurve ?? ''];
  return { ...(namedCurve ? { name: 'ECDSA', namedCurve } : { name: 'RSASSA-PKCS1-v1_5' }), hash: 'SHA-256' };
}

/** Without an issuer, it makes the self-signed certificate of an authority. */
async function sign(
  { user, group }: Subject,
  key: string,
  notAfter: Date,
  clock: Clock,
  issuer?: KeyPair,
): Promise<string> {
  // Only a process that has a managed cluster pays for loading this.
  const x509 = await import('@peculiar/x509');
  const { keyCertSign, digitalSignature, keyEncipherment } = x509.KeyUsageFlags;
  const publicKey = new x509.PublicKey(publicKeyOf(key));
  const signer = createPrivateKey(issuer?.key ?? key);
  const [algorithm, der] = [algorithmOf(signer), signer.export({ type: 'pkcs8', format: 'der' })];
  const subject = new x509.Name([
    ...(group ? [{ O: [{ utf8String: group }] }] : []),
    { CN: [{ utf8String: user }] },
  ]);
  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer: issuer ? new x509.X509Certificate(issuer.cert).subjectName : subject,
    notBefore: new Date(clock.now() - BACKDATE_MS),
    notAfter,
    publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', der, algorithm, false, ['sign']),
    signingAlgorithm: algorithm,
    extensions: [
      new x509.BasicConstraintsExtension(!issuer, undefined, true),
      new x509.KeyUsagesExtension(digitalSignature | keyEncipherment | (issuer ? 0 : keyCertSign), true),
      issuer
        ? new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth])
        : await x509.SubjectKeyIdentifierExtension.create(publicKey),
    ],
  });
  return `${certificate.toString('pem')}\n`;
}
