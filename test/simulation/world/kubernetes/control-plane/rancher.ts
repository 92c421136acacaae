// How RKE2 and k3s look after their etcd, after `pkg/etcd` in the source of k3s.
import { conditionOf, type Node } from '../../../../../kubernetes/objects';
import { kernel, MINUTE, SECOND } from '../../../kernel';
import { type HttpRequest, type HttpServer, httpServers } from '../../../substitutes/http';
import type { Agent } from '../../host';
import type { ControlPlane } from './control-plane';
import type { Member } from './etcd';
import { json, listed } from './etcd-api';
import type { Server } from './server';

export const ETCD_ROLE = 'node-role.kubernetes.io/etcd';
export const CONTROL_PLANE_ROLE = 'node-role.kubernetes.io/control-plane';

/** A learner that makes no progress for this long is removed. */
const LONGEST_STALL_MS = 5 * MINUTE;

/** The supervisor gives a server the same keys that kubeadm keeps in these files. */
function bootstrapData(files: Record<string, string>) {
  const authorities = {
    Server: 'ca',
    Client: 'ca',
    RequestHeader: 'front-proxy-ca',
    ETCDServer: 'etcd/ca',
    ETCDPeer: 'etcd/ca',
  };
  const entry = (file: string) => ({ Content: btoa(files[`/etc/kubernetes/pki/${file}`] ?? '') });
  const pairs = Object.entries(authorities).flatMap(([name, file]) => [
    [`${name}CA`, entry(`${file}.crt`)],
    [`${name}CAKey`, entry(`${file}.key`)],
  ]);
  return { ...Object.fromEntries(pairs), ServiceKey: entry('sa.key') };
}

/** Starts the supervisor, and returns what answers at the API's port. In k3s that is the supervisor too. */
export function withSupervisor(plane: ControlPlane): HttpServer {
  const { api, distribution, joinAddress } = plane.cluster;
  const bootstrapPath = `/v1-${distribution}/server-bootstrap`;
  function info({ headers, path }: HttpRequest) {
    if (headers.authorization !== `Basic ${btoa(`server:${plane.keys.serverToken}`)}`) return json({}, 401);
    if (path === bootstrapPath) return json(bootstrapData(plane.keys.files ?? {}));
    return json({ members: api.hasQuorum ? plane.etcd.members.map(listed) : [{ name: 'self' }] });
  }
  if (distribution === 'k3s') {
    return {
      link: api.link,
      serve: (request) =>
        ['/db/info', bootstrapPath].includes(request.path) ? info(request) : api.serve(request),
    };
  }
  httpServers.set(`https://${joinAddress}`, { link: plane.supervisorLink, serve: info });
  return api;
}

export function runRancherControllers(plane: ControlPlane) {
  const { cluster, etcd } = plane;
  const { objects } = cluster.api;
  const [NAME, ADDRESS, REMOVE, REMOVED] = ['node-name', 'node-address', 'remove', 'removed-node-name'].map(
    (key) => `etcd.${cluster.distribution}.cattle.io/${key}`,
  ) as [string, string, string, string];
  const annotate = ({ metadata }: Node, annotations: object) =>
    objects.patch('nodes', metadata.name, { metadata: { annotations } });
  /** Who has asked for each removal, by the UID of the Node. */
  const askers = new Map<string, Agent>();
  /** The deleted Nodes whose members etcd has not let go yet. */
  let deleted: Node[] = [];
  const watchedLearners = new WeakSet<Member>();
  let isWoken = false;

  /** Each server keeps its own Node's labels and annotations. The condition is left out while all is well. */
  function describe({ kubelet, roles, member, isMember }: Server) {
    const node = kubelet?.node;
    if (!node) return;
    const { labels = {}, annotations = {}, name } = node.metadata;
    const wanted = [
      ...(roles.runsEtcd ? [ETCD_ROLE] : []),
      ...(roles.runsApiServer ? [CONTROL_PLANE_ROLE] : []),
    ];
    if (kubelet.isInTouch && wanted.some((role) => !labels[role])) {
      objects.patch('nodes', name, {
        metadata: { labels: Object.fromEntries(wanted.map((role) => [role, 'true'])) },
      });
    }
    if (!member) return;
    if (isMember && member.isUp && annotations[NAME] !== member.name) {
      annotate(node, { [NAME]: member.name, [ADDRESS]: member.address });
    }
    const reason = !isMember
      ? 'NotAMember'
      : member.isLearner
        ? 'MemberIsLearner'
        : member.isUp
          ? undefined
          : 'Unhealthy';
    if (conditionOf(node, 'EtcdIsVoter')?.reason === reason) return;
    const others = node.status!.conditions!.filter(({ type }) => type !== 'EtcdIsVoter');
    const conditions = reason ? [...others, { type: 'EtcdIsVoter', status: 'False', reason }] : others;
    objects.patch('nodes', name, { status: { conditions } });
  }

  /** Returns whether etcd is without the member that the Node names. */
  function removePeer({ metadata: { uid, annotations = {} } }: Node) {
    const member = etcd.members.find(
      ({ name, address, hasStarted }) =>
        hasStarted && name === annotations[NAME] && address === annotations[ADDRESS],
    );
    return !member || !plane.removeMember(member, askers.get(uid) ?? 'person');
  }

  function serveRemoval(node: Node) {
    const { annotations = {} } = node.metadata;
    if (annotations[REMOVE] === undefined || !annotations[NAME]) return;
    if (annotations[REMOVED]) {
      if (annotations[NAME] !== annotations[REMOVED]) annotate(node, { [REMOVED]: null, [REMOVE]: 'false' });
    } else if (annotations[REMOVE] === 'true' && removePeer(node)) {
      annotate(node, { [REMOVED]: annotations[NAME], [NAME]: null, [ADDRESS]: null });
    }
  }

  function watchLearner(member: Member) {
    watchedLearners.add(member);
    cluster.after(LONGEST_STALL_MS, () => {
      watchedLearners.delete(member);
      if (member.isLearner && !member.isUp && etcd.members.includes(member)) {
        plane.removeMember(member, 'fault');
      }
    });
  }

  function sync() {
    isWoken = false;
    for (const server of plane.servers) describe(server);
    for (const node of objects.list('nodes')) if (node.metadata.labels?.[ETCD_ROLE]) serveRemoval(node);
    deleted = deleted.filter((node) => !removePeer(node));
    for (const member of etcd.members) {
      if (member.isLearner && !watchedLearners.has(member)) watchLearner(member);
    }
  }

  function wake() {
    if (isWoken) return;
    isWoken = true;
    cluster.after(kernel.random.spread(10, kernel.random.chance(0.05) ? 15 * SECOND : 300), sync);
  }

  plane.on('changed', wake);
  objects.on('nodes', ({ type, object, before }) => {
    const { uid, name, labels, annotations } = object.metadata;
    if (!labels?.[ETCD_ROLE] && !cluster.kubeletsNamed(name).some(({ isServer }) => isServer)) return;
    const isAsked = annotations?.[REMOVE] === 'true' && before?.metadata.annotations?.[REMOVE] !== 'true';
    if (isAsked || type === 'DELETED') askers.set(uid, cluster.author);
    if (type === 'DELETED' && annotations?.[NAME]) deleted.push(object);
    wake();
  });
}
