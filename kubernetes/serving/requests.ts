// Judges and approves a kubelet's request for a serving certificate. Kubernetes signs an approved one, and approves none
// itself, because it cannot know which names a host really has.
import ipaddr from 'ipaddr.js';
import type { ClusterSpec } from '../../model/cluster/schema';
import type { KubeApi } from '../api';
import type { CertificateRequest } from '../objects';
import { claimsIn } from './claims';

export const CERTIFICATE_REQUESTS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
export const SERVING_SIGNER = 'kubernetes.io/kubelet-serving';

const NODE_USER = 'system:node:';
const NODE_GROUP = 'system:nodes';
const USAGES = ['digital signature', 'key encipherment', 'server auth'];

export const isPending = ({ metadata, status }: CertificateRequest): boolean =>
  !metadata.deletionTimestamp && !status?.conditions?.length;

/** The Node whose kubelet has sent it. The API server fills these fields in, so no sender can choose them. */
export function senderOf({ spec: { username = '', groups = [] } }: CertificateRequest): string | undefined {
  return username.startsWith(NODE_USER) && groups.includes(NODE_GROUP)
    ? username.slice(NODE_USER.length)
    : undefined;
}

/** One spelling for each address and each DNS name. */
export const canonical = (name: string): string =>
  ipaddr.isValid(name) && /:|^\d+(\.\d+){3}$/.test(name)
    ? ipaddr.process(name).toString()
    : name.toLowerCase();

/** The addresses and DNS names that it asks for. Returns nothing if it asks for more than a kubelet's serving certificate. */
export async function namesIn({ spec }: CertificateRequest): Promise<string[] | undefined> {
  const { signerName, username, usages = [], request } = spec;
  const claims = await claimsIn(Buffer.from(request, 'base64').toString());
  const isOnly = (values: string[], wanted: string | undefined): boolean =>
    values.length === 1 && values[0] === wanted;
  const isPlain =
    claims &&
    signerName === SERVING_SIGNER &&
    usages.includes('server auth') &&
    usages.every((usage) => USAGES.includes(usage)) &&
    isOnly(claims.commonNames, username) &&
    isOnly(claims.organizations, NODE_GROUP) &&
    claims.names.length > 0 &&
    claims.names.every(({ type }) => type === 'dns' || type === 'ip');
  return isPlain ? claims.names.map(({ value }) => canonical(value)) : undefined;
}

/**
 * Whether clients reach the API server or a Service under this name. They trust the authority that signs for kubelets, a
 * user chooses a machine's name, and many platforms report whatever addresses the guest tells them.
 */
export function belongsToCluster(name: string, { network }: ClusterSpec, api: KubeApi): boolean {
  if (name === canonical(new URL(api.kubeconfig.server).hostname.replace(/^\[|\]$/g, ''))) return true;
  if (!ipaddr.isValid(name)) return /^(localhost|kubernetes(\.default)?)$|\.svc(\.|$)/.test(name);
  const address = ipaddr.parse(name);
  return (network?.services.split(',') ?? [])
    .map((range) => ipaddr.parseCIDR(range))
    .some((range) => range[0].kind() === address.kind() && address.match(range));
}

/** It fails with 409 if the request has changed since it was read, as when somebody has denied it. */
export async function approve(api: KubeApi, request: CertificateRequest, message: string): Promise<void> {
  const approved = { type: 'Approved', status: 'True', reason: 'TenureApproved', message };
  await api.call('PUT', `${CERTIFICATE_REQUESTS}/${encodeURIComponent(request.metadata.name)}/approval`, {
    body: {
      ...request,
      apiVersion: 'certificates.k8s.io/v1',
      kind: 'CertificateSigningRequest',
      status: { conditions: [approved] },
    },
  });
}
