import { createHash } from 'node:crypto';
import { kernel } from '../../../kernel';
import { Link } from '../../../kernel/link';
import { type HttpRequest, httpServers } from '../../../substitutes/http';
import type { TlsServer } from '../../../substitutes/tls';
import type { Host } from '../../host';
import type { Kubelet } from '../kubelet';
import type { ControlPlane } from './control-plane';
import { Member } from './etcd';
import { serveEtcd } from './etcd-api';

export const etcdOrigin = (address: string) => `https://${address}:2379`;

export interface Roles {
  runsApiServer: boolean;
  runsEtcd: boolean;
}

/** What runs on a control-plane host beside its kubelet. It answers at etcd's port, where it first takes its keys. */
export class Server implements TlsServer {
  readonly link = new Link();
  /** It has one from the moment at which it first changes the cluster. */
  plane?: ControlPlane;
  /** The last one that it has had. */
  member?: Member;
  kubelet?: Kubelet;
  /** Its join has come far enough for its API server to run. */
  hasStarted = false;
  /** Its host has been destroyed or cleaned, or its certificates have expired. */
  isLost = false;
  certifiedAt = kernel.now;
  /** It has started from a snapshot. */
  hasRestored = false;
  private handover?: { secret: string; digest?: string; next(script: string): void };

  constructor(
    readonly host: Host,
    readonly nodeName: string,
    readonly roles: Roles,
  ) {}

  get isMember() {
    return this.member !== undefined && this.plane!.etcd.members.includes(this.member);
  }

  /** An API server beside an etcd member uses only that one. */
  get servesApi() {
    const { roles, member } = this;
    if (!roles.runsApiServer || !this.hasStarted || this.isLost || !this.host.isReachable) return false;
    return !roles.runsEtcd || (this.isMember && member!.isUp && !member!.isLearner);
  }

  /** Whether it would serve the API once its faults have ended, or its join. */
  get mayServeApi() {
    return this.roles.runsApiServer && !this.isLost && (!this.member || this.isMember);
  }

  /** RKE2 and k3s add eight random digits to the name. */
  newMember(distribution: string) {
    const suffix = distribution === 'kubeadm' ? '' : `-${kernel.random.uuid().slice(0, 8)}`;
    return new Member(this.nodeName + suffix, this.host);
  }

  /** Listens as the script says, and calls `next` with the script that writes the keys. */
  receiveKeys(script: string, next: (script: string) => void) {
    const [, digest, secret] = /= '(\w{64}) {2}-'[^]*? -psk (\w+)/.exec(script) ?? [];
    if (!digest || !secret) return next('');
    this.handover = { secret, digest, next };
    this.listen();
  }

  receiveSnapshot(secret: string, next: (content: string) => void) {
    this.handover = { secret, next };
    this.listen();
  }

  /** Call it whenever its port may have opened or closed. */
  listen() {
    const { host, link } = this;
    if (host.userDataState !== 'running') this.handover = undefined;
    const isOpen = !this.isLost && (this.handover ?? (this.isMember && this.member!.isUp));
    const state = !host.isReachable ? 'silent' : isOpen ? 'up' : 'refusing';
    if (state !== link.state) link.set(state);
    if (this.isLost || !host.isOn) return;
    for (const address of host.addresses) httpServers.set(etcdOrigin(address), this);
  }

  accept(preSharedKey?: Buffer) {
    const { handover } = this;
    if (!handover || preSharedKey?.toString('hex') !== handover.secret) throw new Error('handshake failure');
    return (script: string) => {
      const isWhole = handover.digest
        ? createHash('sha256').update(script).digest('hex') === handover.digest
        : script;
      if (this.handover !== handover || !isWhole) return;
      this.handover = undefined;
      this.listen();
      handover.next(script);
    };
  }

  serve(request: HttpRequest) {
    if (!this.isMember) throw new Error('handshake failure');
    return serveEtcd(this.plane!, this.member!, request);
  }
}
