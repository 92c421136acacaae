import { CHECK_PAUSE, checkPauseMs, noteBreak, noteCheck } from '../../model/pool/evidence';
import { follows, type PoolState } from '../../model/pool/members';
import { activity } from './activity';

const GOOD_FOR_MS = 10_000;
const RETRY_MS = 10_000;

/** Reads a pool's Nodes from the cluster, again and again for as long as any of them is unhealthy. */
export class NodeChecks {
  /** Why the last check has failed, if it has. */
  problem?: string;
  private endedAt = -Infinity;
  /** When the last check succeeded, unless it has been expired since. */
  private goodSince = -Infinity;
  private retryAt = 0;

  constructor(private readonly state: PoolState) {}

  get isFresh(): boolean {
    return Date.now() - this.goodSince < GOOD_FOR_MS;
  }

  get dueAt(): number {
    if (this.problem || !follows(this.state, 5)) return this.retryAt;
    return this.endedAt + (this.goodSince === -Infinity ? CHECK_PAUSE.shortestMs : checkPauseMs(this.state));
  }

  /** No machine is replaced until the Nodes have been read again. More may have failed, or the cluster may be away. */
  expire(): void {
    this.goodSince = -Infinity;
    if (!this.problem) this.retryAt = 0;
  }

  async run(): Promise<void> {
    const { state } = this;
    // A check that began under older rules may have been answered by an older release.
    const measures = follows(state, 5);
    const asked = state.members.filter((member) => member.state === 'running');
    const result = await activity("Read the Nodes' health from the cluster").checkNodes(
      asked.map(({ name, uid }) => ({ name, uid })),
    );
    this.endedAt = Date.now();
    this.retryAt = Date.now() + RETRY_MS;
    if ('error' in result) {
      this.problem = `Some machines look unhealthy, but nothing is replaced while the cluster cannot be read. ${result.error}`;
      noteBreak(state, state.members);
      return;
    }
    this.goodSince = Date.now();
    if (measures) {
      // A report that has arrived meanwhile has replaced its member, and may be newer than the check.
      const present = new Set(state.members);
      noteCheck(
        state,
        asked.filter((member) => present.has(member)),
        result,
        Date.now(),
      );
      this.problem = undefined;
      return;
    }
    const uids = new Set(asked.map(({ uid }) => uid));
    for (const member of state.members) {
      if (member.state === 'running' && uids.has(member.uid)) member.node = result.troubles[member.uid];
    }
  }
}
