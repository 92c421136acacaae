import type { MachineSpec } from '../../model/machine';
import type { MachineRef } from '../../model/machine-ref';
import { usesJoinToken } from '../../model/roles';
import type { ClusterClients } from '../cluster-client';
import { distributionOf } from '../distributions';
import { joinAddress, joinCa } from './address';
import type { Join, JoinRequest } from './request';
import { readToken } from './token';

/** Gathers everything that the machine needs to join. The result holds secrets, so it must never leave the activity. */
export async function prepareJoin(
  ref: MachineRef,
  node: MachineSpec['node'],
  clusters: ClusterClients,
): Promise<Join> {
  const { name, uid, roles = [] } = ref;
  const cluster = ref.cluster!.spec;
  const api = await clusters.of(ref).apiFor(ref);
  const request: JoinRequest = {
    name,
    uid,
    roles,
    node,
    cluster,
    address: joinAddress(cluster, api.kubeconfig),
    ca: await joinCa(cluster, api.kubeconfig, clusters.secrets),
    version: (await api.call<{ gitVersion: string }>('GET', '/version')).gitVersion,
    token: usesJoinToken(cluster, roles) ? await readToken(api, uid) : undefined,
    secret: (reference) => clusters.secrets.lines(reference),
  };
  return distributionOf(cluster).join(request, api);
}
