import type { Client } from '@temporalio/client';
import type { Claim, ClaimChange } from '../model/claim';
import type { HostClaims } from '../providers/interface';
import { claimRequest } from '../workflows/messages/definitions';
import { workflowId } from '../workflows/messages/names';
import { openRun, type ReusePolicy, startUnlessTaken } from './executions';
import { Updates } from './updates';
import { allVisible, openOfType } from './visibility';

/**
 * Records which machine has which host. The workflow ID is the lock, because Temporal allows only one open workflow
 * with an ID.
 */
export class ClaimStore implements HostClaims {
  private readonly updates: Updates;

  constructor(private readonly client: Client) {
    this.updates = new Updates(client);
  }

  /** Returns false if another machine has the host. */
  async take(claim: Claim): Promise<boolean> {
    for (;;) {
      const existing = await this.read(claim.provider, claim.host);
      if (existing) return existing.machine.uid === claim.machine.uid;
      if (await this.start(claim, 'ALLOW_DUPLICATE')) return true;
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

  private start(claim: Claim, workflowIdReusePolicy: ReusePolicy): Promise<boolean> {
    return startUnlessTaken(this.client, 'host', {
      workflowId: workflowId.host(claim.provider, claim.host),
      workflowIdReusePolicy,
      args: [claim],
      memo: { claim },
      staticSummary: `Holds the host ${claim.host} for machine ${claim.machine.name}`,
    });
  }
}
