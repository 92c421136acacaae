import type { MachineSpec } from '../../model/machine';
import type { MachineRef } from '../../model/machine-ref';
import { isManaged } from '../../model/managed/state';
import { isServer, usesJoinToken } from '../../model/roles';
import type { ClusterClients } from '../cluster-client';
import { distributionOf } from '../distributions';
import type { ClusterCredentials } from '../managed/credentials';
import { type Handover, handoverFor, receiveKeys } from '../managed/handover';
import { joinAddress, joinCa } from './address';
import type { Join, JoinRequest } from './request';
import { readToken } from './token';

/** Gathers everything that the machine needs to join or to found its cluster. The result holds secrets, so it must never leave the activity. */
export async function prepareJoin(
  ref: MachineRef,
  node: MachineSpec['node'],
  { clusters, credentials }: { clusters: ClusterClients; credentials: ClusterCredentials },
): Promise<Join> {
  const { name, uid, roles = [], founds } = ref;
  const cluster = ref.cluster!.spec;
  const distribution = distributionOf(cluster);
  // The founder has no API server to ask yet.
  const api = await (founds ? clusters.of(ref).api() : clusters.of(ref).apiFor(ref));
  const request: JoinRequest = {
    name,
    uid,
    roles,
    node: withNodeIp(node, ref),
    cluster,
    address: joinAddress(cluster, api.kubeconfig),
    ca: await joinCa(cluster, api.kubeconfig, clusters.secrets),
    version: ref.version ?? (await api.call<{ gitVersion: string }>('GET', '/version')).gitVersion,
    token: !founds && usesJoinToken(cluster, roles) ? await readToken(api, uid) : undefined,
    secret: (reference) => clusters.secrets.lines(reference),
  };
  if (!isManaged(cluster) || !isServer(roles)) return distribution.join(request, api);

  if (!founds) await distribution.configure?.(api, cluster, request.version);
  const { files, script } = await (founds ? distribution.found(request) : distribution.join(request, api));
  return { files, script: [...receiveKeys(await handoverOf(ref, credentials)), script].join('\n') };
}

/** A kubelet would otherwise choose by the default route, which a static network may lack, and prefers IPv4. */
function withNodeIp(node: MachineSpec['node'], { staticAddress }: MachineRef): MachineSpec['node'] {
  if (!staticAddress || node?.joinConfig?.['node-ip']) return node;
  return { ...node, kubeletArgs: { 'node-ip': staticAddress.address, ...node?.kubeletArgs } };
}

/** The keys that a control-plane machine of a managed cluster gets, and the secret that protects them on the way. */
export async function handoverOf(
  { uid, cluster, founds = false }: MachineRef,
  credentials: ClusterCredentials,
): Promise<Handover> {
  const keys = await credentials.keysOf(cluster!.id);
  return handoverFor(uid, keys, distributionOf(cluster!.spec).keyFiles(keys, founds));
}
