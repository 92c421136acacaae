import {
  type AdoptRequest,
  type CallKind,
  type Claim,
  type ClaimChange,
  type DiscoveredInstance,
  type Instance,
  type InstanceRequest,
  isVacated,
  LIMITS,
  messageOf,
  milliseconds,
  NOT_FOUND,
  type NotFound,
  type Provider,
  type ProviderContext,
  type ProviderState,
  type ScriptState,
} from '..';
import { Allocator } from './allocator';
import { noteOf, Reservations } from './reservations';
import { candidates, type SshFields, type SshHost, type SshOptions } from './schema';
import { NoSession, runOnHost } from './session';

const STATES: Record<Claim['stage'], ProviderState> = {
  claimed: 'neverStarted',
  joining: 'starting',
  joined: 'running',
  failed: 'failed',
  // This is not `terminating`, because the clean-up does not continue by itself and `destroy` has to be called again.
  cleaning: 'stopped',
  quarantined: 'quarantined',
  reserved: 'gone',
  kept: 'gone',
  released: 'gone',
};

/** Several attempts are made, so that one lost packet does not put a host into quarantine. */
const LOGIN_TRIES = 3;

/** Bare metal. An instance is a claim on one of the operator's hosts, and its ID is the host's name. */
export class SshProvider implements Provider<SshFields> {
  readonly readLagMs = 0;
  readonly callTimeoutMs: number;
  private readonly reservations: Reservations;
  private readonly allocator: Allocator;
  private hasReadEachHost = false;
  /** For each host, the last machine that has failed while the host was joining. */
  private readonly failedOn = new Map<string, string>();

  constructor(
    private readonly settings: SshOptions,
    private readonly context: ProviderContext,
  ) {
    this.callTimeoutMs = milliseconds(settings.timeout);
    this.reservations = new Reservations(context.claims, context.name);
    this.allocator = new Allocator(context, this.reservations, (...call) => this.run('create', ...call));
  }

  /** The account never changes, because the claims are stored in Temporal. */
  accountId(): Promise<string> {
    return Promise.resolve('the hosts in the configuration');
  }

  /** Logs in to every host, for `tenure doctor`. */
  async diagnose(): Promise<string> {
    const results = await Promise.allSettled(
      this.settings.hosts.map((host) => this.run('other', host, 'true', {})),
    );
    const faults = results.flatMap((result) =>
      result.status === 'rejected' ? [messageOf(result.reason)] : [],
    );
    if (faults.length > 0) throw new Error(faults.join(' '));
    return `all ${results.length} hosts answer`;
  }

  async create(request: InstanceRequest<SshFields>): Promise<string> {
    const { fields, requiredAddress } = request;
    if (!requiredAddress) return this.allocator.claimOne(candidates(this.settings, fields), request);
    const hosts = await this.hostsAt(fields, requiredAddress);
    if (hosts.length > 0) return this.allocator.claimOne(hosts, request);
    throw new Error(`No host that answers has ${requiredAddress}, which is the cluster's endpoint.`);
  }

  async offersAddress(fields: SshFields, address: string): Promise<boolean> {
    return (await this.hostsAt(fields, address)).length > 0;
  }

  async start({ uid, id }: Instance): Promise<void> {
    if ((await this.claimOf(uid, id))?.stage !== 'claimed') return;
    await this.run('create', this.host(id), 'start', { uid });
    await this.context.claims.change(this.context.name, id, uid, { stage: 'joining', message: '' });
  }

  async get(uid: string, id: string): Promise<Instance | NotFound> {
    const claim = await this.claimOf(uid, id);
    if (!claim) return NOT_FOUND;
    return this.toInstance(claim.stage === 'joining' ? await this.withProgress(claim) : claim);
  }

  async list(): Promise<Instance[]> {
    // This reserves the hosts that an earlier release has given back, before Temporal forgets whose they were.
    if (!this.hasReadEachHost) {
      await Promise.all(this.settings.hosts.map(({ name }) => this.reservations.read(name)));
    }
    this.hasReadEachHost = true;
    const claims = await this.context.claims.list(this.context.name);
    return Promise.all(
      claims
        .filter((claim) => !isVacated(claim))
        .map(async (claim) =>
          this.toInstance((await this.isJoinAwaited(claim)) ? await this.withProgress(claim) : claim),
        ),
    );
  }

  async destroy({ uid, id }: Instance): Promise<void> {
    const claim = await this.claimOf(uid, id);
    if (!claim) return;
    const note = (change: NonNullable<ClaimChange>): Promise<void> =>
      this.context.claims.change(this.context.name, id, uid, { ...change, tenant: claim.tenant });
    const quarantined = claim.stage === 'quarantined';
    const host = this.host(id);
    if (!quarantined && claim.stage !== 'cleaning') await note({ stage: 'cleaning', message: '' });

    for (let tries = quarantined ? LOGIN_TRIES : 1; ; tries++) {
      try {
        const [outcome, ...findings] = await this.run('other', host, 'clean', {
          uid,
          note: noteOf(claim, 'reserved'),
        });
        if (!outcome) return await note({ stage: 'reserved', message: '' });
        if (outcome === 'foreign') {
          return await note({
            stage: 'quarantined',
            message: `It does not carry this machine's UID, so Tenure will not clean it, and ${findings[0]}. Clean it by hand.`,
          });
        }
        const message = `After its clean-up, host ${id} still has ${findings.join(', ')}.`;
        await note({ stage: quarantined ? 'quarantined' : 'cleaning', message });
        if (quarantined) return;
        throw new Error(message);
      } catch (error) {
        if (!(error instanceof NoSession)) throw error;
        if (tries === LOGIN_TRIES) {
          return note({ stage: 'quarantined', message: `${error.message} It is cleaned when it answers.` });
        }
        await this.context.clock.sleep(1_000);
      }
    }
  }

  async reboot({ uid, id }: Instance): Promise<void> {
    await this.run('other', this.host(id), 'restart', { uid });
  }

  async startScript({ uid, id }: Instance, job: string, script: string): Promise<void> {
    await this.run('create', this.host(id), 'start_job', { uid, job, script });
  }

  async scriptState({ uid, id }: Instance, job: string): Promise<ScriptState> {
    const [word = 'running'] = await this.run('other', this.host(id), 'job_progress', { uid, job });
    return word === 'notStarted' || word === 'running' || word === 'done'
      ? { state: word, detail: '' }
      : { state: 'failed', detail: word };
  }

  async readFiles({ uid, id }: Instance, paths: string[]): Promise<string[]> {
    const files = await this.run('other', this.host(id), 'read_files', { uid, paths: paths.join('\n') });
    return files.map((base64) => Buffer.from(base64, 'base64').toString());
  }

  discover(id?: string): Promise<DiscoveredInstance[]> {
    const hosts = this.settings.hosts.filter(({ name }) => name === (id ?? name));
    return Promise.all(hosts.map((host) => this.identify(host)));
  }

  adopt(request: AdoptRequest): Promise<void> {
    return this.allocator.adopt(this.host(request.id), request);
  }

  async release(uid: string, id: string): Promise<void> {
    const claim = await this.claimOf(uid, id);
    if (!claim) return;
    await this.run('other', this.host(id), 'release', { uid, note: noteOf(claim, 'kept') });
    const { claims, name: provider } = this.context;
    await claims.change(provider, id, uid, { stage: 'kept', message: '', tenant: claim.tenant });
  }

  /** A host can have other addresses than the one at which Tenure logs in, so each is asked. */
  private async hostsAt(fields: SshFields, address: string): Promise<SshHost[]> {
    const hosts = candidates(this.settings, fields);
    const found = await Promise.all(hosts.map((host) => this.identify(host)));
    return hosts.filter((_, index) => {
      const { name, addresses, unreachable } = found[index]!;
      return !unreachable && [name, ...addresses].includes(address);
    });
  }

  /** A host that does not answer is shown as stopped, so that it hides no other. */
  private async identify(host: SshHost): Promise<DiscoveredInstance> {
    const claim = await this.context.claims.read(this.context.name, host.name);
    const owner = claim && !isVacated(claim) ? { uid: claim.machine.uid, isOurs: true } : undefined;
    try {
      const [name, systemUuid, uid, addresses = ''] = await this.run('other', host, 'identify', {});
      // After a restore, a claim can be older than the host's own mark.
      const isOutdated = claim?.stage === 'joined' && uid !== claim.machine.uid;
      return {
        id: host.name,
        name: name || host.name,
        state: 'running',
        detail: 'answering',
        addresses: [...new Set([host.address, ...addresses.split(' ').filter(Boolean)])],
        systemUuid: systemUuid || undefined,
        owner: (!isOutdated && owner) || (uid ? { uid, isOurs: false } : undefined),
        unmarked: (!isOutdated && owner && uid !== owner.uid) || undefined,
      };
    } catch (error) {
      if (!(error instanceof NoSession)) throw error;
      const detail = `not answering (${error.message})`;
      return {
        id: host.name,
        name: host.name,
        state: 'stopped',
        detail,
        addresses: [host.address],
        owner,
        unreachable: true,
      };
    }
  }

  /** A host has no console that Tenure can read, so this is the output of its user data, its join and its last upgrade. */
  async log({ uid, id }: Instance): Promise<string> {
    const [base64 = ''] = await this.run('other', this.host(id), 'output', {
      uid,
      bytes: String(LIMITS.logBytes),
    });
    return Buffer.from(base64, 'base64').toString();
  }

  private async claimOf(uid: string, id: string): Promise<Claim | undefined> {
    const claim = await this.reservations.read(id);
    return claim?.machine.uid === uid && !isVacated(claim) ? claim : undefined;
  }

  /** The script of a Failed machine may never end, and nothing depends on it any more, so no list logs in to ask. */
  private async isJoinAwaited({ stage, host, machine }: Claim): Promise<boolean> {
    if (stage !== 'joining' || this.failedOn.get(host) === machine.uid) return false;
    if (!(await this.context.claims.hasFailed(machine))) return true;
    this.failedOn.set(host, machine.uid);
    return false;
  }

  private toInstance({ host: id, machine, stage, message }: Claim): Instance {
    const address = this.settings.hosts.find(({ name }) => name === id)?.address;
    const words = stage === 'joining' ? 'running its script' : stage === 'cleaning' ? 'being cleaned' : stage;
    return {
      id,
      ...machine,
      state: STATES[stage],
      detail: stage === 'cleaning' && message ? `${words}. ${message}` : message || words,
      addresses: address ? [address] : [],
      scriptFailed: stage === 'failed' || undefined,
    };
  }

  /** Asks the host how far its script has got. */
  private async withProgress(claim: Claim): Promise<Claim> {
    const { provider, host } = claim;
    const { uid } = claim.machine;
    try {
      const [word = 'running'] = await this.run('other', this.host(host), 'progress', { uid });
      if (word === 'running') return { ...claim, message: '' };
      const outcome =
        word === 'done'
          ? ({ stage: 'joined', message: '' } as const)
          : ({ stage: 'failed', message: word } as const);
      await this.context.claims.change(provider, host, uid, outcome);
      return { ...claim, ...outcome };
    } catch (error) {
      // One host that does not answer must not hide all the others.
      return { ...claim, message: `not answering (${messageOf(error)})` };
    }
  }

  private host(name: string): SshHost {
    const host = this.settings.hosts.find((each) => each.name === name);
    if (!host) {
      throw new Error(
        `Host ${name} is no longer in the configuration of provider ${this.context.name}. Put it back until it is cleaned.`,
      );
    }
    return host;
  }

  private async run(
    kind: CallKind,
    host: SshHost,
    action: string,
    variables: Record<string, string>,
  ): Promise<string[]> {
    const login = {
      host,
      privateKey: await this.context.secrets.lines(host.key),
      timeoutMs: milliseconds(this.settings.timeout),
    };
    return this.context.limited(kind, () => runOnHost(login, action, variables));
  }
}
