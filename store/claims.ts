import type { Client } from '@temporalio/client';
import { SharedPoll } from '../io/shared-poll';
import type { Claim, ClaimChange } from '../model/claim';
import type { HostClaims } from '../providers/interface';
import { claimRequest } from '../workflows/messages/definitions';
import { workflowId } from '../workflows/messages/names';
import { openRun, type ReusePolicy, startUnlessTaken } from './executions';
import { Updates } from './updates';
import { allVisible, openOfType } from './visibility';

const LISTED_PAUSE_MS = 300;

/**
 * Records which machine has which host. The workflow ID is the lock, because Temporal allows only one open workflow
 * with an ID.
 */
export class ClaimStore implements HostClaims {
  private readonly updates: Updates;
  private readonly listed = new SharedPoll(() => this.list());

  constructor(private readonly client: Client) {
    this.updates = new Updates(client);
  }

  /**
   * Returns false if another machine has the host. It returns true only once {@link list} shows the claim, because a
   * rollback that never got the host's name has no other way to find it.
   */
  async take(claim: Claim): Promise<boolean> {
    const isSame = ({ provider, host, machine }: Claim): boolean =>
      provider === claim.provider && host === claim.host && machine.uid === claim.machine.uid;
    for (;;) {
      const existing = await this.read(claim.provider, claim.host);
      if (existing && !isSame(existing)) return false;
      const isOwn = existing !== undefined || (await this.start(claim, 'ALLOW_DUPLICATE'));
      if (isOwn && (await this.listed.next(LISTED_PAUSE_MS)).some(isSame)) return true;
    }
  }

  async read(provider: string, host: string): Promise<Claim | undefined> {
    const run = await openRun(this.client, workflowId.host(provider, host), (memo, policy) =>
      this.start(memo.claim as Claim, policy),
    );
    return run?.memo?.claim as Claim | undefined;
  }

  /** Lags a moment behind {@link read}. */
  async list(provider?: string): Promise<Claim[]> {
    const claims = (await allVisible(this.client, openOfType('host'))).map(({ memo }) => memo.claim as Claim);
    return claims.filter((claim) => (provider ?? claim.provider) === claim.provider);
  }

  /** Moves this machine's claim to a later stage, or ends it. Another machine's claim is left alone. */
  async change(provider: string, host: string, uid: string, change: ClaimChange): Promise<void> {
    while (!(await this.updates.send(workflowId.host(provider, host), claimRequest, uid, change))) {
      if (!(await this.read(provider, host))) return;
    }
  }

  start(claim: Claim, workflowIdReusePolicy: ReusePolicy): Promise<boolean> {
    return startUnlessTaken(this.client, 'host', {
      workflowId: workflowId.host(claim.provider, claim.host),
      workflowIdReusePolicy,
      args: [claim],
      memo: { claim },
      staticSummary: `Holds the host ${claim.host} for machine ${claim.machine.name}`,
    });
  }
}
