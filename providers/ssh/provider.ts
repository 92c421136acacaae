import { setTimeout as sleep } from 'node:timers/promises';
import {
  type AdoptRequest,
  type CallKind,
  type Claim,
  type ClaimChange,
  type DiscoveredInstance,
  type Instance,
  type InstanceRequest,
  LIMITS,
  messageOf,
  milliseconds,
  NoCapacity,
  NOT_FOUND,
  type NotFound,
  PermanentError,
  type Provider,
  type ProviderContext,
  type ProviderState,
  someOf,
} from '..';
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
};

/** Several attempts are made, so that one lost packet does not put a host into quarantine. */
const LOGIN_TRIES = 3;

/** Bare metal. An instance is a claim on one of the operator's hosts, and its ID is the host's name. */
export class SshProvider implements Provider<SshFields> {
  readonly readLagMs = 0;
  readonly callTimeoutMs: number;

  constructor(
    private readonly settings: SshOptions,
    private readonly context: ProviderContext,
  ) {
    this.callTimeoutMs = milliseconds(settings.timeout);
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

  async create({
    uid,
    name,
    fields,
    userData = '',
    hasAlternatives,
  }: InstanceRequest<SshFields>): Promise<string> {
    const { claims, name: provider } = this.context;
    const hosts = candidates(this.settings, fields);
    const claimed = await Promise.all(hosts.map((host) => claims.read(provider, host.name)));
    const own = hosts.filter((_, index) => claimed[index]?.machine.uid === uid);
    const problems: { message: string; permanent: boolean }[] = [];

    for (const host of own.length > 0 ? own : hosts.filter((_, index) => !claimed[index])) {
      try {
        // The host is inspected before it is claimed, so that a host that is off is skipped rather than quarantined.
        let [refusal] = await this.run('create', host, 'inspect', { uid });
        if (!refusal) {
          if (
            !(await claims.take({
              provider,
              host: host.name,
              machine: { name, uid },
              stage: 'claimed',
              message: '',
            }))
          ) {
            continue;
          }
          [refusal] = await this.run('create', host, 'prepare', { uid, script: userData });
          if (!refusal) return host.name;
          await claims.change(provider, host.name, uid, null);
        }
        // Another machine may have claimed the host in the meantime.
        if (await claims.read(provider, host.name)) continue;
        problems.push({ message: `Host ${host.name} cannot be used: ${refusal}.`, permanent: true });
      } catch (error) {
        if (!(error instanceof NoSession) || (await claims.read(provider, host.name))?.machine.uid === uid) {
          throw error;
        }
        problems.push(error);
      }
    }

    const causes = problems.map(({ message }) => message).slice(0, 3);
    if (problems.length === hosts.length && problems.every(({ permanent }) => permanent)) {
      throw new PermanentError(
        'ProviderRejected',
        causes.join(' ') || "None of the provider's hosts matches spec.instance.",
      );
    }
    // A host may be free again soon, so a machine that has nowhere else to go waits for it.
    throw new (hasAlternatives ? NoCapacity : Error)(
      [`No host is free among ${someOf(hosts.map((host) => host.name))}.`, ...causes].join(' '),
    );
  }

  async start({ uid, id }: Instance): Promise<void> {
    if ((await this.claimOf(uid, id))?.stage !== 'claimed') return;
    await this.run('create', this.host(id), 'start', { uid });
    await this.context.claims.change(this.context.name, id, uid, { stage: 'joining', message: '' });
  }

  async get(uid: string, id: string): Promise<Instance | NotFound> {
    const claim = await this.claimOf(uid, id);
    return claim ? this.toInstance(claim) : NOT_FOUND;
  }

  async list(): Promise<Instance[]> {
    return Promise.all(
      (await this.context.claims.list(this.context.name)).map((claim) => this.toInstance(claim)),
    );
  }

  async destroy({ uid, id }: Instance): Promise<void> {
    const claim = await this.claimOf(uid, id);
    if (!claim) return;
    const note = (change: ClaimChange): Promise<void> =>
      this.context.claims.change(this.context.name, id, uid, change);
    const quarantined = claim.stage === 'quarantined';
    const host = this.host(id);
    if (!quarantined && claim.stage !== 'cleaning') await note({ stage: 'cleaning', message: '' });

    for (let tries = quarantined ? LOGIN_TRIES : 1; ; tries++) {
      try {
        const [outcome, ...findings] = await this.run('other', host, 'clean', { uid });
        if (!outcome) return await note(null);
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
        await sleep(1_000);
      }
    }
  }

  async reboot({ uid, id }: Instance): Promise<void> {
    await this.run('other', this.host(id), 'restart', { uid });
  }

  discover(id?: string): Promise<DiscoveredInstance[]> {
    const hosts = this.settings.hosts.filter(({ name }) => name === (id ?? name));
    return Promise.all(hosts.map((host) => this.identify(host)));
  }

  /** The claim comes first, so that no other machine can get the host. */
  async adopt({ id, uid, name }: AdoptRequest): Promise<void> {
    const { claims, name: provider } = this.context;
    if (await claims.take({ provider, host: id, machine: { name, uid }, stage: 'joined', message: '' })) {
      await this.run('create', this.host(id), 'adopt', { uid });
    }
  }

  async release(uid: string, id: string): Promise<void> {
    if (!(await this.claimOf(uid, id))) return;
    await this.run('other', this.host(id), 'release', { uid });
    await this.context.claims.change(this.context.name, id, uid, null);
  }

  /** A host that does not answer is shown as stopped, so that it hides no other. */
  private async identify(host: SshHost): Promise<DiscoveredInstance> {
    const claim = await this.context.claims.read(this.context.name, host.name);
    const owner = claim && { uid: claim.machine.uid, isOurs: true };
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

  /** A host has no console that Tenure can read, so this is the output of its user data and its join. */
  async log({ uid, id }: Instance): Promise<string> {
    const [base64 = ''] = await this.run('other', this.host(id), 'output', {
      uid,
      bytes: String(LIMITS.logBytes),
    });
    return Buffer.from(base64, 'base64').toString();
  }

  private async claimOf(uid: string, id: string): Promise<Claim | undefined> {
    const claim = await this.context.claims.read(this.context.name, id);
    return claim?.machine.uid === uid ? claim : undefined;
  }

  /** It logs in only to a host whose script is still running. */
  private async toInstance(claim: Claim): Promise<Instance> {
    const { host: id, machine } = claim;
    const { stage, message } = claim.stage === 'joining' ? await this.progress(claim) : claim;
    const address = this.settings.hosts.find(({ name }) => name === id)?.address;
    const words = stage === 'joining' ? 'running its script' : stage === 'cleaning' ? 'being cleaned' : stage;
    return {
      id,
      ...machine,
      state: STATES[stage],
      detail: message || words,
      addresses: address ? [address] : [],
      scriptFailed: stage === 'failed' || undefined,
    };
  }

  private async progress({
    provider,
    host,
    machine: { uid },
  }: Claim): Promise<Pick<Claim, 'stage' | 'message'>> {
    try {
      const [word = 'running'] = await this.run('other', this.host(host), 'progress', { uid });
      if (word === 'running') return { stage: 'joining', message: '' };
      const outcome =
        word === 'done'
          ? ({ stage: 'joined', message: '' } as const)
          : ({ stage: 'failed', message: word } as const);
      await this.context.claims.change(provider, host, uid, outcome);
      return outcome;
    } catch (error) {
      // One host that does not answer must not hide all the others.
      return { stage: 'joining', message: `not answering (${messageOf(error)})` };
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
