import type { Clock } from '../../../io/clock';
import type { KeyPair, Subject } from '../../../kubernetes/managed/certificates';
import { DAY, kernel, MINUTE } from '../kernel';
import { type Certificate, fromPem, idOfKey, toPem } from './x509';

const AUTHORITY_LIFE_MS = 3_650 * DAY;
const BACKDATE_MS = 5 * MINUTE;

export const makeKey = () => toPem('RSA PRIVATE KEY', { id: kernel.random.uuid() });

/** With the key itself as `issuer`, the certificate is that of an authority. */
export function sign(subject: Subject, key: string, issuer: string, now: number, notAfter: number) {
  const ids = { key: idOfKey(key)!, issuer: idOfKey(issuer)! };
  const certificate: Certificate = { ...subject, ...ids, notBefore: now - BACKDATE_MS, notAfter };
  return toPem('CERTIFICATE', certificate);
}

export function makeAuthority(name: string, now = kernel.now): KeyPair {
  const key = makeKey();
  return { key, cert: sign({ user: name }, key, key, now, now + AUTHORITY_LIFE_MS) };
}

export const newKey = async () => makeKey();

export const publicKeyOf = (key: string) => toPem('PUBLIC KEY', { of: idOfKey(key) });

export const isPair = ({ cert, key }: KeyPair) => fromPem(cert)?.key === idOfKey(key);

export const isInKeySet = (key: string, { keys }: { keys: { kid?: string }[] }) =>
  keys.some(({ kid }) => kid === idOfKey(key));

export const newAuthority = async (name: string, clock: Clock) => makeAuthority(name, clock.now());

export const issueClientCertificate = async (
  authority: KeyPair,
  subject: Subject,
  key: string,
  notAfter: Date,
  clock: Clock,
) => sign(subject, key, authority.key, clock.now(), notAfter.getTime());
