import { kernel, SECOND } from '../../../kernel';
import { networkError } from '../../../kernel/link';
import type { SshServer } from '../../../substitutes/ssh-session';
import type { Agent, Host } from '../../host';
import type { BareMetal } from '.';
import { Jobs } from './jobs';

type Variables = Record<string, string>;

const lostConnection = () => networkError('ECONNRESET', 'read');

/** One host, which does what the functions of providers/ssh/host.sh and clean.sh do. */
export class Server implements SshServer {
  /** The UID that it carries. */
  uid?: string;
  /** Says whose data it has. */
  note = '';
  /** It has a kubelet's credentials, whoever has joined it. */
  isNode = false;
  private script = '';
  private readonly jobs;

  constructor(
    private readonly racks: BareMetal,
    readonly host: Host,
  ) {
    this.jobs = new Jobs(racks.world, host);
  }

  get link() {
    return this.racks.link;
  }

  get isReachable() {
    return this.host.isReachable;
  }

  run(action: string, variables: Variables) {
    if (!this.isReachable) throw lostConnection();
    this.racks.called(action, variables.uid);
    return this.actions[action]!(variables);
  }

  private readonly actions: Record<string, (variables: Variables) => string[] | Promise<string[]>> = {
    true: () => [],
    survey: ({ uid }) => [this.note, ...this.inspect(uid!)],
    identify: () => [this.host.name, this.host.systemUuid, this.uid ?? '', this.host.addresses.join(' ')],
    prepare: ({ uid, script }) => this.prepare(uid!, script!),
    start: ({ uid }) => this.start(uid!),
    progress: ({ uid }) => [this.progress(uid!)],
    output: ({ uid }) => (this.uid === uid ? [Buffer.from(this.host.output).toString('base64')] : []),
    adopt: ({ uid }) => this.mark(uid!),
    release: ({ uid, note }) => this.release(uid!, note!),
    restart: ({ uid }) => this.restart(uid!),
    start_job: ({ uid, job, script }) => {
      this.assertCarries(uid!, 'start_job');
      this.jobs.start(job!, script!);
      return [];
    },
    job_progress: ({ uid, job }) => [this.uid === uid ? this.jobs.progress(job!) : this.progress(uid!)],
    read_files: ({ uid, paths }) => paths!.split('\n').map((path) => this.readFile(uid!, path)),
    clean: ({ uid, note }) => this.clean(uid!, note!),
  };

  reboot(by: Agent) {
    this.host.powerOff(by);
    kernel.after(this.racks.transitionMs(), () => this.host.boot(by));
  }

  private inspect(uid: string) {
    if (this.uid === uid) return [];
    if (this.uid) return [`it carries the UID of machine ${this.uid}`];
    return this.isNode
      ? ['it is or was a node that Tenure did not make: it has /etc/kubernetes/kubelet.conf']
      : [];
  }

  private prepare(uid: string, script: string) {
    const refusal = this.inspect(uid);
    if (refusal.length > 0) return refusal;
    if (!this.uid) this.host.userDataState = 'notStarted';
    this.script = script;
    return this.mark(uid);
  }

  private mark(uid: string) {
    if (this.uid && this.uid !== uid) throw this.failure('adopt', 'File exists');
    if (!this.uid) this.host.retag(this.racks.tagsFor(uid), 'tenure');
    Object.assign(this, { uid, note: '' });
    return [];
  }

  private start(uid: string) {
    const { host, script } = this;
    this.assertCarries(uid, 'start');
    if (host.userDataState !== 'notStarted') return [];
    host.userData = script;
    host.startUserData();
    if (!script.includes('echo "the join"')) host.endUserData(0);
    return [];
  }

  private progress(uid: string) {
    const state = this.host.userDataState;
    if (this.uid !== uid) return "the host no longer carries this machine's UID";
    if (state === 'running') return state;
    if (typeof state === 'string') return 'the join was cut short, perhaps by a reboot';
    return state === 0 ? 'done' : `the join ended with status ${state}`;
  }

  private release(uid: string, note: string) {
    if (this.uid !== uid) return [];
    Object.assign(this, { uid: undefined, note });
    this.host.retag(undefined, 'tenure');
    return [];
  }

  private restart(uid: string) {
    this.assertCarries(uid, 'restart');
    kernel.after(SECOND, () => this.reboot('tenure'));
    return [];
  }

  /** The node ends at once. The mark goes last, and stays if the host goes off before then. */
  private async clean(uid: string, note: string) {
    const { host, racks } = this;
    if (this.uid !== uid) return this.inspect(uid).flatMap((found) => ['foreign', found]);
    if (host.tags) {
      host.condemn('tenure');
      host.clean('tenure');
    }
    this.isNode = false;
    const { boots } = host;
    const ms = kernel.random.spread(20, SECOND);
    kernel.stayAwake(ms + 1);
    await kernel.sleep(ms);
    if (!host.isOn || host.boots !== boots) throw lostConnection();
    if (kernel.random.chance(racks.faults.failedDeletes)) {
      return ['left', 'the mount /var/lib/kubelet/pods/a'];
    }
    if (this.uid === uid) Object.assign(this, { uid: undefined, note });
    if (!this.isReachable) throw lostConnection();
    return [];
  }

  private readFile(uid: string, path: string) {
    this.assertCarries(uid, 'read_files');
    const { cluster, keys } = this.racks.world.controlPlanes.servers.get(this.host)?.plane ?? {};
    const isServerCa = path === `/var/lib/rancher/${cluster?.distribution}/server/tls/server-ca.crt`;
    return btoa((isServerCa ? cluster!.ca.cert : keys?.files?.[path]) ?? '');
  }

  private assertCarries(uid: string, action: string) {
    if (this.uid !== uid) throw this.failure(action, "the host does not carry this machine's UID");
  }

  private failure(action: string, message: string) {
    return new Error(`On host ${this.host.name}, ${action} ended with status 1: ${message}`);
  }
}
