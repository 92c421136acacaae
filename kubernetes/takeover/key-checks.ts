// Checks keys against the running cluster. They are sealed once, and a wrong one would otherwise show only in a restore.
import type { Takeover } from '../../model/cluster/managed/takeover';
import { messageOf } from '../../model/problem';
import { ignoringStatus, KubeApi } from '../api';
import type { FoundKeys } from '../distribution';
import { isInKeySet, isPair, issueClientCertificate, type KeyPair, newKey } from '../managed/certificates';
import { TENURE } from '../managed/credentials';
import { hostAndPort } from '../managed/keys';
import type { KubeObject } from '../objects';
import { expiryOfServer } from './probe';

const AUTHORITIES = {
  serverCa: "the cluster's CA",
  clientCa: "the cluster's CA",
  frontProxyCa: 'the front proxy CA',
  etcdCa: "etcd's CA",
  etcdPeerCa: "etcd's CA",
} as const;

/** The API server publishes there the authorities that it trusts. */
const TRUSTED = '/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication';

const hasCertificate = (bundle: string, { cert }: KeyPair): boolean =>
  bundle
    .replace(/\s/g, '')
    .includes(cert.replace(/\s/g, '').split('-----END')[0]!.split('CERTIFICATE-----').at(-1)!);

/** What is wrong with the keys, as far as their own content and the cluster's API can show. */
export async function keyMismatches(api: KubeApi, keys: FoundKeys): Promise<string[]> {
  const unpaired = Object.entries(AUTHORITIES)
    .filter(([field]) => !isPair(keys[field as keyof typeof AUTHORITIES]))
    .map(([, name]) => `The key of ${name} does not belong to its certificate.`);
  const { data = {} } = (await api.find<{ data?: Record<string, string> }>(TRUSTED)) ?? {};
  const trusted = { clientCa: data['client-ca-file'], frontProxyCa: data['requestheader-client-ca-file'] };
  const untrusted = (['clientCa', 'frontProxyCa'] as const)
    .filter((field) => trusted[field] && !hasCertificate(trusted[field], keys[field]))
    .map((field) => `The API server does not trust the certificate that is given as ${AUTHORITIES[field]}.`);
  // A cluster whose issuer is no URL publishes no keys.
  const keySet = await ignoringStatus([403, 404], api.text('/openid/v1/jwks', {}));
  const isForeign =
    keySet && !isInKeySet(keys.serviceAccountKey, JSON.parse(keySet) as Parameters<typeof isInKeySet>[1]);
  const foreign = isForeign ? ["The service account key is not one that signs the cluster's tokens."] : [];
  return [...new Set(unpaired), ...untrusted, ...foreign];
}

/** Throws unless certificates from these keys open the same cluster at its endpoint, and etcd at one of these addresses. */
export async function proveAccess(
  { clock }: KubeApi,
  keys: FoundKeys,
  { id, endpoint }: Pick<Takeover, 'id' | 'endpoint'>,
  etcdHosts: string[],
): Promise<void> {
  const key = await newKey();
  const issue = (authority: KeyPair): Promise<string> =>
    issueClientCertificate(authority, TENURE, key, new Date(clock.now() + 600_000), clock);
  const server = `https://${hostAndPort(endpoint)}`;
  const tls = { ca: keys.serverCa.cert, cert: await issue(keys.clientCa), key, rejectUnauthorized: true };
  const { metadata } = await new KubeApi({ server, tls }, clock).call<KubeObject>(
    'GET',
    '/api/v1/namespaces/kube-system',
  );
  if (metadata.uid !== id) throw new Error(`Another cluster answers at its endpoint, ${server}.`);

  const access = { ca: keys.etcdCa.cert, cert: await issue(keys.etcdCa), key };
  const answers = await Promise.allSettled(
    etcdHosts.map((host) => expiryOfServer({ host, port: 2379 }, access, clock)),
  );
  if (answers.some(({ status }) => status === 'fulfilled')) return;
  const cause =
    answers[0]?.status === 'rejected' ? messageOf(answers[0].reason) : 'its machines have no address';
  throw new Error(`No etcd member answers at port 2379 with a certificate from etcd's CA: ${cause}`);
}
