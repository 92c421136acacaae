// What a control-plane host does once its script runs. Its etcd member votes before it has a Node. Since 1.33, that holds
// for kubeadm too, whose kubelet registers through the host's own API server. In the clusters that Tenure has not
// founded, that feature gate is off, and the Node comes first.
import { kernel, MINUTE, NO_FRAME, SECOND } from '../../../kernel';
import type { Join } from '../join';
import { Kubelet } from '../kubelet';
import { filesWrittenBy, valueIn } from '../user-data';
import type { ControlPlane } from './control-plane';
import { found } from './founding';
import { CONTROL_PLANE_ROLE } from './rancher';
import { startFromSnapshot } from './restoring';
import type { Server } from './server';

/** What goes wrong on a control-plane host that begins its script now. */
export const FLAWS = [
  'wrongKubelet',
  'fails',
  'pullsSlowly',
  'addsLate',
  'memberNeverStarts',
  'memberLags',
  'noNode',
] as const;
export type Flaw = (typeof FLAWS)[number];

/** kubeadm tries this long to add its member. */
const ADDS_FOR_MS = 2 * MINUTE;

export const stepMs = () => kernel.random.spread(20, kernel.random.chance(0.03) ? 30 * SECOND : 600);

export const serverTokenIn = (files: Map<string, string>, distribution: string) =>
  valueIn(
    files.get(`/etc/rancher/${distribution}/config.yaml.d/91-tenure-token.yaml`) ?? '',
    'token',
  )?.replace(/^K10\w+::server:/, '');

export class ServerJoin {
  /** Those of the user data, and the keys. */
  files = new Map<string, string>();

  constructor(
    readonly join: Join,
    readonly server: Server,
    readonly flaw?: Flaw,
  ) {}

  run(planeOf: (join: Join) => ControlPlane | undefined) {
    const { join, server } = this;
    server.receiveKeys(join.script, (keys) => {
      this.files = new Map([...join.files, ...filesWrittenBy(keys)]);
      const secret = this.files.get('/var/lib/tenure/snapshot-secret');
      join.after(stepMs(), () => {
        if (this.flaw === 'fails') join.fail('[ERROR CRI]: container runtime is not running');
        else if (join.address) join.discover(() => this.enter(planeOf(join)));
        else if (secret) {
          server.receiveSnapshot(secret, (content) =>
            join.after(stepMs(), () => startFromSnapshot(this, content)),
          );
        } else found(this);
      });
    });
  }

  /** The script reads the version of CoreDNS from the host's own kubeadm. */
  startKubelet() {
    const { join, server, flaw } = this;
    const { registration, token, version } = join;
    const labels = { ...registration.labels };
    if (labels['tenure/coredns']) labels['tenure/coredns'] = `v1.${Number(version!.split('.')[1]) - 21}.0`;
    if (join.distribution === 'kubeadm') labels[CONTROL_PLANE_ROLE] = '';
    server.kubelet = new Kubelet(server.plane!.cluster, join.host, {
      ...registration,
      labels,
      token,
      isServer: true,
      version: flaw === 'wrongKubelet' ? 'v1.30.0' : version,
    });
  }

  finish() {
    const { join, server } = this;
    server.hasStarted = true;
    server.plane!.refresh();
    if (!server.kubelet) {
      if (this.flaw === 'noNode') return;
      if (join.token && !server.plane!.cluster.api.acceptsJoinToken(join.token)) {
        return join.fail('error execution phase kubelet-wait-bootstrap: timed out waiting for the condition');
      }
      this.startKubelet();
    }
    join.host.endUserData(0);
  }

  private enter(plane: ControlPlane | undefined) {
    const { join, server, files } = this;
    if (!plane || !this.hasKeysOf(plane)) return join.fail('error: the keys are not those of the cluster');
    plane.add(server);
    if (!server.roles.runsEtcd) return this.finish();
    const later = (ms: number, next: () => void) => join.after(ms, next);
    const add = () =>
      later(this.pauseMs('addsLate'), () =>
        addMember(server, { later, flaw: this.flaw, join, next: () => this.finish() }),
      );
    if (join.distribution !== 'kubeadm') return add();
    if (!files.has('/etc/kubernetes/pki/sa.key')) return join.fail('error: sa.key is missing');
    // After it has pulled its images, kubeadm looks for a Node of its name, with the join token.
    later(this.pauseMs('pullsSlowly'), () => {
      if (!plane.cluster.api.acceptsJoinToken(join.token!)) {
        return join.fail('error execution phase kubelet-start: cannot get Node: Unauthorized');
      }
      if (!plane.isManaged) this.startKubelet();
      add();
    });
  }

  private pauseMs(slowWith: Flaw) {
    return this.flaw === slowWith ? kernel.random.spread(10 * SECOND, 90 * SECOND) : stepMs();
  }

  hasKeysOf({ cluster, keys }: ControlPlane) {
    const { files } = this;
    return cluster.distribution === 'kubeadm'
      ? files.get('/etc/kubernetes/pki/etcd/ca.crt')?.trim() === keys.etcdCa.trim()
      : serverTokenIn(files, cluster.distribution) === keys.serverToken;
  }
}

interface Attempt {
  later(ms: number, next: () => void): void;
  next(): void;
  flaw?: Flaw;
  join?: Join;
}

/** Adds a learner, starts it, and promotes it. The pauses grow, so that a wait lets quiet time be skipped. */
function addMember(server: Server, { later, next, flaw, join }: Attempt) {
  const [plane, began] = [server.plane!, kernel.now];
  const { etcd, cluster } = plane;
  const member = server.newMember(cluster.distribution);

  const whenPossible = (obstacle: () => string | undefined, step: () => void) => {
    const why = server.host.isReachable && etcd.hasQuorum ? obstacle() : 'context deadline exceeded';
    const waitedMs = kernel.now - began;
    if (!why) step();
    else if (cluster.distribution === 'kubeadm' && waitedMs > ADDS_FOR_MS) {
      join?.fail(`error execution phase control-plane-join/etcd: ${why}`);
    } else if (!plane.isGone) later(Math.max(SECOND, waitedMs / 2), () => whenPossible(obstacle, step));
  };
  const whyNotPromoted = () => {
    if (!server.isMember) return 'etcdserver: member not found';
    return member.isUp
      ? undefined
      : 'etcdserver: can only promote a learner member which is in sync with leader';
  };
  const promote = () => {
    member.isLearner = false;
    plane.tell(member, 'votes');
    later(stepMs(), next);
  };
  const start = () => {
    member.hasStarted = flaw !== 'memberNeverStarts';
    plane.refresh();
    const ms = flaw === 'memberLags' ? kernel.random.spread(5 * SECOND, 90 * SECOND) : stepMs();
    later(ms, () => whenPossible(whyNotPromoted, promote));
  };
  whenPossible(
    () => etcd.whyCannotAdd(member),
    () => {
      etcd.members.push((server.member = member));
      plane.tell(member, 'is added as a learner');
      later(stepMs(), start);
    },
  );
}

/** An RKE2 or k3s server that starts and finds its member removed drops its data, and joins under a new name. */
export function joinAgain(server: Server) {
  const { host, plane, member } = server;
  if (!member || server.isMember || server.isLost || plane!.cluster.distribution === 'kubeadm') return;
  const { boots } = host;
  const later = (ms: number, next: () => void) =>
    void kernel.after(ms, () => host.isOn && host.boots === boots && !server.isLost && next(), NO_FRAME);
  later(stepMs(), () => addMember(server, { later, next: () => plane!.refresh() }));
}
