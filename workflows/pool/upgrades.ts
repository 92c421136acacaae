import { upgradeOf } from '../../model/pool/in-place';
import type { Member, PoolState } from '../../model/pool/members';
import type { Plan } from '../../model/pool/plan';
import { activity } from './activity';
import type { PoolPause } from './pause';
import type { PoolWindows } from './windows';

const ASK_AGAIN_MS = 10_000;

/** Asks a pool's machines for their upgrades in place. It asks no other until the last one has reported, or has had time to. */
export class HostUpgrades {
  private asked?: { uid: string; digest: string; until: number };

  constructor(
    private readonly state: PoolState,
    private readonly windows: PoolWindows,
    private readonly pause: PoolPause,
  ) {}

  dueAt({ upgrade }: Plan): number {
    return upgrade.next ? (this.asked?.until ?? 0) : Infinity;
  }

  onReport({ uid, upgrade }: Member): void {
    if (uid === this.asked?.uid && upgrade?.digest === this.asked.digest) this.asked = undefined;
  }

  async begin({ upgrade: { next }, gate }: Plan): Promise<void> {
    const { name, uid } = next!;
    const upgrade = upgradeOf(this.state.record);
    this.asked = { uid, digest: upgrade.digest, until: Date.now() + ASK_AGAIN_MS };
    const scope = gate.bound.has(next!) ? this.windows.scope : undefined;
    const hold = await activity(`Upgrade ${name} in place`).upgradeMember({ name, uid }, upgrade, scope);
    if (hold === 'paused') this.pause.onRefused();
    if (hold === 'closed') this.windows.expire();
  }
}
