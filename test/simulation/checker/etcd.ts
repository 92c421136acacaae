import { isServer } from '../../../model/machine/roles';
import { DAY, kernel, NO_FRAME, SECOND } from '../kernel';
import type { Host } from '../world/host';
import type { Cluster } from '../world/kubernetes/cluster';
import { CERTIFICATE_LIFE_MS } from '../world/kubernetes/control-plane';
import type { ControlPlane } from '../world/kubernetes/control-plane/control-plane';
import type { Member } from '../world/kubernetes/control-plane/etcd';
import type { Server } from '../world/kubernetes/control-plane/server';
import { labelOf } from '../world/records';
import type { Ledger } from './ledger';
import { names } from './leftovers';
import { has } from './requests';

/** Tenure's last look at the members is this old at most when its call lands, unless it was frozen in between. */
const LOOK_MS = 15 * SECOND;

export function checkEtcd(ledger: Ledger) {
  checkQuorum(ledger);
  checkMembersLeft(ledger);
  checkFounders(ledger);
  checkRenewals(ledger);
}

/** Tenure takes no member away that the quorum needs, unless the whole cluster goes or it is told to give up on etcd. */
function checkQuorum(ledger: Ledger) {
  const { world, requests } = ledger;
  const condemned = new WeakSet<Server>();
  /** When a member of each has last gone down, in played time. */
  const weakenedAt = new WeakMap<ControlPlane, number>();
  const violate = ({ cluster }: ControlPlane, { host }: Member, what: string, rule = 'quorum is kept') =>
    world.violate(rule, `Tenure ${what}.`, cluster.name, host.name, host.tags?.name);

  const watch = (plane: ControlPlane) => {
    let up: Member[] = [];
    plane.on('changed', () => {
      if (up.some(({ isUp }) => !isUp)) weakenedAt.set(plane, kernel.played);
      up = plane.etcd.voters.filter(({ isUp }) => isUp);
    });
    plane.refresh();
  };
  world.on('controlPlaneAdded', (plane) => kernel.after(0, () => watch(plane), NO_FRAME));
  const wasJustWeakened = (plane: ControlPlane) => ledger.isInRace(weakenedAt.get(plane) ?? -Infinity);

  const wasJustFrozen = () =>
    world.tenure.services.some(({ process }) => kernel.now - process.frozenUntil < LOOK_MS);

  /** Returns the host's server if etcd has a quorum, and would have none without it. */
  function vitalServerOn(host: Host) {
    const server = world.controlPlanes.servers.get(host);
    if (!server?.isMember) return undefined;
    const { etcd } = server.plane!;
    const isCondemned = ({ host }: Member) => condemned.has(world.controlPlanes.servers.get(host)!);
    const isVital = !etcd.hasQuorumWithout((member) => member === server.member || isCondemned(member));
    return isVital && etcd.hasQuorumWithout(isCondemned) ? (server as Required<Server>) : undefined;
  }

  function endsWithCluster({ cluster, etcd, isManaged }: ControlPlane) {
    const isFounded = !isManaged || world.records.clusters.get(cluster.name)?.founding?.foundedAt;
    if (!isFounded && etcd.members.length === 1) return true;
    const isTenures = ({ uid, isUp }: Member) =>
      uid && (!isUp || ledger.entries.get(uid)?.state !== 'deleted');
    const deletes = [
      ...requests.find('DELETE clusters', cluster.name),
      ...requests.find('cancel cluster', cluster.name),
    ];
    return deletes.length > 0 && etcd.voters.every((member) => member.isLost || isTenures(member));
  }

  function isAskedWith(host: Host, option: 'abandon' | 'force') {
    const entry = ledger.of(host);
    const asked = [...(entry ? ledger.deletesOf(entry) : []), ...ledger.orphanDeletesOf(host)];
    return asked.some((request) => has(request, option));
  }

  function isReplaced(host: Host) {
    const entry = ledger.of(host);
    return (
      ledger.isStillRestoring(host) ||
      Boolean(entry?.record.deletion?.forRestore && ledger.restoresOf(entry)[0])
    );
  }

  /** The hosts that Tenure has condemned while they had no vote. They run on until their platform gets to them. */
  const withoutVote = new WeakMap<Host, Server>();

  /** Such a host may become a server only afterwards, and its end is no reboot. */
  const going = new WeakSet<Host>();
  world.on('hostCleaned', (host) => going.delete(host));

  world.on('hostCondemned', (host, by) => {
    going.add(host);
    const { plane, member } = (by === 'tenure' && vitalServerOn(host)) || {};
    const own = world.controlPlanes.servers.get(host);
    if (own) condemned.add(own);
    if (isReplaced(host)) return;
    if (by !== 'tenure' || !own || isAskedWith(host, 'abandon') || wasJustFrozen()) return;
    // A host that was out of reach when its whole cluster was deleted is cleaned when it returns.
    const entry = ledger.of(host);
    if (entry?.state === 'deleted' && entry.record.deletion?.withCluster) return;
    const isOrphan = ledger.orphanDeletesOf(host).length > 0;
    if (isOrphan && own.plane && !ledger.isKnownToBeIn(own.plane.cluster, host)) return;
    if (!own.isMember || own.member!.isLearner) withoutVote.set(host, own);
    if (own.plane && !endsWithCluster(own.plane)) checkApiServers(own, own.plane);
    if (!plane || !member || endsWithCluster(plane)) return;
    violate(plane, member, `destroys ${host}, whose ${member} the quorum needs`);
  });

  /** Its member, if it has had one, is gone by now. */
  function checkApiServers(own: Server, { servers, cluster }: ControlPlane) {
    const others = [...servers].filter((server) => server !== own && !condemned.has(server));
    if (!own.roles.runsApiServer || !own.kubelet?.node || !own.host.isReachable) return;
    if (others.some(({ roles }) => roles.runsApiServer) || !others.some(({ isMember }) => isMember)) return;
    if (isAskedWith(own.host, 'force')) return;
    const message = `Tenure destroys ${own.host}, which has the last API server.`;
    world.violate('no collateral damage', message, cluster.name, own.nodeName);
  }

  function checkLateVote(host: Host) {
    const { plane, member, isMember } = withoutVote.get(host) ?? {};
    if (!withoutVote.delete(host) || !plane || !isMember || member!.isLearner) return;
    if (plane.etcd.voters.length > 2 || endsWithCluster(plane) || isAskedWith(host, 'abandon')) return;
    violate(plane, member!, `destroys ${host}, whose ${member} has meanwhile become the second voter`);
  }

  world.on('hostCleaned', checkLateVote);
  world.on('hostStopping', (host, by) => {
    checkLateVote(host);
    const { plane, member } = (by === 'tenure' && vitalServerOn(host)) || {};
    if (going.has(host) && isReplaced(host)) return;
    if (!plane || !member || wasJustWeakened(plane) || (going.has(host) && endsWithCluster(plane))) return;
    violate(plane, member, `reboots ${host}, whose ${member} the quorum needs`);
  });

  world.on('memberRemoving', (plane, member, by, refusal) => {
    if (by !== 'tenure' || member.isLost) return;
    const { host } = member;
    if (
      refusal &&
      plane.etcd.hasQuorum &&
      plane.cluster.distribution === 'kubeadm' &&
      !wasJustWeakened(plane)
    ) {
      violate(plane, member, `asks to remove the ${member}, and only etcd's own check saves the quorum`);
    }
    const { record, state } = ledger.entries.get(member.uid!) ?? {};
    const isLeaving = record && (record.deletion || record.status.phase !== 'Running' || state !== 'live');
    if (isLeaving || ledger.orphanDeletesOf(host).length > 0 || ledger.isInRace(ledger.restoredAt)) return;
    violate(plane, member, `removes the ${member}, whose host is to stay`, 'no collateral damage');
  });
}

function checkMembersLeft(ledger: Ledger) {
  const { world } = ledger;
  ledger.on('deleted', (entry) => {
    const { metadata, deletion, spec, footprint } = entry.record;
    if (!isServer(spec.roles) || deletion?.keep || deletion?.nothingSurvives || names(entry, /etcd/)) return;
    if ((spec.adopt && !footprint.adopted) || deletion?.forRestore) return;
    for (const { etcd, cluster } of world.controlPlanes.all) {
      const member = etcd.members.find(
        ({ uid, host }) => uid === metadata.uid && !ledger.isTamperedWith(host),
      );
      // The only member is the cluster itself, which goes with its instance.
      if (!member || (etcd.members.length === 1 && names(entry, /instance|^Host /i))) continue;
      const message = `The ${member} of ${labelOf(entry.record)} is left.`;
      world.violate('nothing is left', message, metadata.name, cluster.name);
    }
  });
}

/** One set of keys never serves two clusters, and never a second one after the first has been in use. */
function checkFounders(ledger: Ledger) {
  const { world } = ledger;
  const byAuthority = new Map<string, { plane: ControlPlane; founder: Host }>();
  /** The clusters that a host has joined after their founder. */
  const joined = new WeakSet<Cluster>();
  world.on('nodeJoined', ({ cluster, host }) => {
    // Before the founding has finished, a person has no credentials with which to add a node.
    const counts = ledger.of(host) ?? world.records.clusters.get(cluster.name)?.founding?.foundedAt;
    if (counts && byAuthority.get(cluster.ca.cert)?.founder !== host) joined.add(cluster);
  });
  world.on('clusterFounded', (plane, founder) => {
    const { name, ca } = plane.cluster;
    const earlier = byAuthority.get(ca.cert);
    byAuthority.set(ca.cert, { plane, founder });
    // After a restore, only the endpoint can tell Tenure of a cluster. A VM without its tags looks gone.
    if (!earlier || ledger.isTamperedWith(earlier.founder)) return;
    if (ledger.restoredAt > -Infinity && !earlier.plane.cluster.api.isServing) return;
    if (earlier.plane.isGone && !joined.has(earlier.plane.cluster)) return;
    const message = `${founder} founds the cluster ${name}, which ${earlier.founder} has founded already.`;
    world.violate('one founder', message, name, founder.name, earlier.founder.name);
  });
}

/** A machine's certificates never expire while its pool has been idle for the last day. */
function checkRenewals(ledger: Ledger) {
  const { world } = ledger;
  const { records, tenure } = world;
  const wasIdle = new WeakSet<Host>();

  function isIdle(host: Host) {
    const { owner, spec, status, deletion } = records.machines.get(host.tags?.uid ?? '') ?? {};
    const pools = [...records.pools.values()].filter(
      ({ spec: { template } }) => template.cluster === spec?.cluster && isServer(template.roles),
    );
    const cluster = records.clusters.get(spec?.cluster ?? '');
    return (
      status?.phase === 'Running' &&
      !deletion &&
      cluster?.status.waitingFor === '' &&
      tenure.temporal.find('pause')?.status !== 'Running' &&
      pools.some(({ metadata }) => metadata.uid === owner?.uid) &&
      pools.every((pool) => pool.status.settled && !pool.paused)
    );
  }

  world.on('serverJoining', ({ host }) => {
    const { userData } = host;
    const look = () => host.userData === userData && isIdle(host) && wasIdle.add(host);
    kernel.after(CERTIFICATE_LIFE_MS - DAY, look, NO_FRAME);
  });
  world.on('certificatesExpired', ({ host, nodeName, plane }) => {
    if (!wasIdle.delete(host) || !isIdle(host)) return;
    const message = `The certificates of ${nodeName} expire, and nothing has kept Tenure from replacing it.`;
    world.violate('certificates are renewed', message, nodeName, plane!.cluster.name);
  });
}
