// The calls that Tenure makes to an etcd member: those of the JSON gateway, and those of gRPC.
import { PLACEHOLDER_PEER } from '../../../../../kubernetes/restore/first-member';
import { DAY, kernel } from '../../../kernel';
import type { HttpRequest, HttpResponse } from '../../../substitutes/http';
import { whyUntrusted } from '../../../substitutes/x509';
import type { ControlPlane } from './control-plane';
import { Member } from './etcd';
import { takeSnapshot } from './restoring';

export const json = (value: object, status = 200) => ({ status, body: JSON.stringify(value) });

/** etcd leaves out what is empty or false. */
export const listed = ({ id, name, address, hasStarted, isLearner, lacksPeerAddress }: Member) => ({
  ID: id,
  peerURLs: [lacksPeerAddress ? PLACEHOLDER_PEER : `https://${address}:2380`],
  ...(hasStarted && { name, clientURLs: [`https://${address}:2379`] }),
  ...(isLearner && { isLearner }),
});

export function serveEtcd(
  plane: ControlPlane,
  own: Member,
  { path, body, tls = {} }: HttpRequest,
): HttpResponse | Promise<never> {
  const { etcd, keys } = plane;
  const alert = whyUntrusted(tls, keys.etcdCa, kernel.now);
  if (alert) throw new Error(`remote error: tls: ${alert}`);
  if (path === '/certificate') {
    return json({ notAfter: plane.world.controlPlanes.servers.get(own.host)!.certifiedAt + 365 * DAY });
  }
  // RKE2 and k3s serve the gateway only on loopback.
  if (path.startsWith('/v3/') && plane.cluster.distribution !== 'kubeadm') return json({}, 415);
  if (path === '/v3/maintenance/status') {
    return json({ header: { member_id: own.id }, leader: etcd.hasQuorum ? etcd.leader!.id : undefined });
  }
  if (own.isLearner) return json({ message: 'etcdserver: rpc not supported for learner' }, 400);
  const asked = JSON.parse(body ?? '{}');
  if (path === '/etcdserverpb.Maintenance/Snapshot') return json(takeSnapshot(plane));
  if (path === '/etcdserverpb.KV/Range' && (asked.serializable || etcd.hasQuorum)) {
    const { objects } = plane.cluster.api;
    const [, key] = /^\/registry\/configmaps\/(.*)/.exec(asked.key ?? '') ?? [];
    const stored = key && JSON.stringify(objects.get('configmaps', key));
    const value = stored && (plane.encryptsConfigMaps ? 'k8s:enc:aescbc:v1:key:' : stored);
    return json({ revision: objects.version, value });
  }
  // Every caller gives up before etcd does.
  if (!etcd.hasQuorum) return new Promise(() => {});

  const member = etcd.members.find(({ id }) => id === (asked.ID ?? asked.targetID));
  switch (path) {
    case '/etcdserverpb.Cluster/MemberAdd': {
      // No host stands behind a learner that Tenure adds.
      const learner = new Member('', own.host, new URL(asked.peerURLs[0]).hostname);
      const message = etcd.whyCannotAdd(learner);
      if (message) return json({ message }, 400);
      etcd.members.push(Object.assign(learner, { uid: undefined, isLost: true, isLearner: asked.isLearner }));
      plane.tell(learner, `at ${learner.address} is added (tenure)`);
      return json({ members: etcd.members.map(listed) });
    }
    case '/v3/kv/range':
      return json({});
    case '/etcdserverpb.Cluster/MemberList':
    case '/v3/cluster/member/list':
      return json({ members: etcd.members.map(listed) });
    case '/v3/maintenance/transfer-leadership':
      if (etcd.leader !== own) return json({ message: 'etcdserver: not leader' }, 400);
      if (!member?.isUp || member.isLearner) {
        return json({ message: 'etcdserver: bad leader transferee' }, 400);
      }
      etcd.leader = member;
      return json({});
    case '/v3/cluster/member/update':
      member!.lacksPeerAddress = asked.peerURLs[0] !== `https://${member!.address}:2380`;
      return json({});
    case '/etcdserverpb.Cluster/MemberRemove':
    case '/v3/cluster/member/remove': {
      const message = member ? plane.removeMember(member, 'tenure') : 'etcdserver: member not found';
      return message ? json({ message }, member ? 503 : 404) : json({ members: etcd.members.map(listed) });
    }
    default:
      return json({ message: 'Not Found' }, 404);
  }
}
