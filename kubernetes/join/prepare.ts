import { isManaged } from '../../model/cluster/managed/state';
import type { MachineRef } from '../../model/machine/ref';
import { isServer, usesJoinToken } from '../../model/machine/roles';
import type { MachineSpec } from '../../model/machine/schema';
import type { ClusterClients } from '../cluster-client';
import { distributionOf } from '../distributions';
import type { ClusterCredentials } from '../managed/credentials';
import { type Handover, handoverFor, handoverOfGivenKeys, receiveKeys } from '../managed/handover';
import { receiveSnapshot, snapshotSecretFile } from '../restore/script';
import { joinAddress, joinCa } from './address';
import type { Join, JoinRequest } from './request';
import { readToken } from './token';

interface Sources {
  clusters: ClusterClients;
  credentials: ClusterCredentials;
}

/** What a machine's provider says of its user data. */
interface Delivery {
  privateUserData?: boolean;
}

/**
 * Whether the machine waits for Tenure to send it the cluster's keys. Keys that a user has given may go with a join that
 * only the host ever holds. A managed cluster's never do, so that a founder which starts late cannot use them.
 */
export function needsHandover({ cluster, roles }: MachineRef, { privateUserData }: Delivery): boolean {
  return isServer(roles) && (isManaged(cluster!.spec) || !privateUserData);
}

/** Gathers everything that the machine needs to join or to found its cluster. The result holds secrets, so it must never leave the activity. */
export async function prepareJoin(
  ref: MachineRef,
  node: MachineSpec['node'],
  sources: Sources,
  delivery: Delivery = {},
  isTakenBack: (version: string) => Promise<boolean> = async () => false,
): Promise<Join> {
  const { clusters } = sources;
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
    restores: ref.restores,
    secret: (reference) => clusters.secrets.lines(reference),
  };
  if (!isServer(roles)) return distribution.join(request, api);

  // A machine that was begun before an upgrade was taken back must not give the cluster that version again.
  if (isManaged(cluster) && !founds && distribution.configure && !(await isTakenBack(request.version))) {
    await distribution.configure(api, cluster, request.version);
  }
  const { files, script } = await (founds ? distribution.found(request) : distribution.join(request, api));
  return needsHandover(ref, delivery)
    ? {
        files,
        script: [
          ...receiveKeys(await handoverOf(ref, sources)),
          ...(ref.restores ? receiveSnapshot() : []),
          script,
        ].join('\n'),
      }
    : { files: [...files, ...(await distribution.givenKeyFiles(request))], script };
}

/** A kubelet would otherwise choose by the default route, which a static network may lack, and prefers IPv4. */
function withNodeIp(node: MachineSpec['node'], { staticAddress }: MachineRef): MachineSpec['node'] {
  if (!staticAddress || node?.joinConfig?.['node-ip']) return node;
  return { ...node, kubeletArgs: { 'node-ip': staticAddress.address, ...node?.kubeletArgs } };
}

export async function snapshotSecretOf(
  { uid, cluster }: MachineRef,
  { credentials }: Pick<Sources, 'credentials'>,
): Promise<Buffer> {
  return handoverFor(`${uid}/snapshot`, await credentials.keysOf(cluster!.id), []).secret;
}

/** The keys that a control-plane machine gets, and the secret that protects them on the way. */
export async function handoverOf(ref: MachineRef, { clusters, credentials }: Sources): Promise<Handover> {
  const { uid, founds = false } = ref;
  const { id, spec: cluster } = ref.cluster!;
  const distribution = distributionOf(cluster);
  if (isManaged(cluster)) {
    const keys = await credentials.keysOf(id);
    if (!ref.restores) return handoverFor(uid, keys, distribution.keyFiles(keys, founds));
    // The snapshot has whatever a founder would add to the keys of any other host.
    const secret = snapshotSecretFile(await snapshotSecretOf(ref, { credentials }));
    return handoverFor(uid, keys, [...distribution.keyFiles(keys, false), secret]);
  }
  const { kubeconfig } = await clusters.of(ref).api();
  const files = await distribution.givenKeyFiles({
    cluster,
    ca: await joinCa(cluster, kubeconfig, clusters.secrets),
    secret: (reference) => clusters.secrets.lines(reference),
  });
  return handoverOfGivenKeys(uid, id, files);
}
