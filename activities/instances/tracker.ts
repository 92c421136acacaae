import { Backoff } from '../../model/backoff';
import type { MachineRef } from '../../model/machine-ref';
import type { WaitReason } from '../../model/wait';
import type { Instance } from '../../providers/interface';
import type { ConfiguredProvider, Lookup } from '../../providers/runtime/configured-provider';

export interface Tracked {
  /** The instance that the history names. `vanished` if it names none. */
  own: Lookup;
  /** Other instances with the machine's UID, from calls that were repeated or whose reply was lost. */
  others: Instance[];
}

/** Makes a call at once, and then backs off for as long as the situation stays the same. In between, it repeats the last outcome. */
class CachedCall<Result> {
  private readonly backoff = new Backoff({ firstMs: 500, longestMs: 15_000 });
  private last?: { situation: string; outcome: Promise<Result>; goodUntil: number };

  run(situation: string, call: () => Promise<Result>): Promise<Result> {
    if (situation !== this.last?.situation) this.backoff.reset();
    else if (Date.now() < this.last.goodUntil) return this.last.outcome;
    this.last = { situation, goodUntil: Date.now() + this.backoff.next(), outcome: call() };
    return this.last.outcome;
  }
}

/** Follows one machine's instances in the provider's shared list, with as few calls of its own as it can. */
export class InstanceTracker {
  private readonly lookups = new CachedCall<Lookup>();
  private readonly destroys = new Map<string, CachedCall<WaitReason | undefined>>();
  private timesListed = 0;
  private background: { busy: boolean; seen?: Tracked } = { busy: false };

  constructor(
    private readonly provider: ConfiguredProvider,
    private readonly ref: MachineRef,
    private readonly pauseMs: number,
  ) {}

  async next(): Promise<Tracked> {
    const { provider, ref } = this;
    const listed = (await provider.inventory.next(this.pauseMs)).get(ref.uid) ?? [];
    const own = listed.find(({ id }) => id === ref.instance?.id);
    const others = listed.filter((instance) => instance !== own);
    if (own) {
      this.timesListed++;
      return { own, others };
    }
    // Missing from a list proves nothing.
    const confirm = (): Promise<Lookup> =>
      ref.instance ? provider.lookUp(ref) : provider.assertSameAccount(ref).then(() => 'vanished');
    const found = await this.lookups.run(String(this.timesListed), confirm);
    // It may have been found under a new ID, and then the list has the newer word on it.
    const moved = typeof found === 'object' ? others.find(({ id }) => id === found.id) : undefined;
    if (moved) this.timesListed++;
    return { own: moved ?? found, others: others.filter((instance) => instance !== moved) };
  }

  /** What was seen last, at once, for a wait that has something faster to keep pace with. It starts the next look. */
  latest(): Tracked | undefined {
    if (!this.background.busy) {
      this.background.busy = true;
      this.next().then(
        (seen) => (this.background = { busy: false, seen }),
        () => (this.background = { busy: false }),
      );
    }
    return this.background.seen;
  }

  /** A delete that was accepted can still fail, and a state that refused one can pass. */
  async destroyAgain(
    instance: Instance,
    destroy: () => Promise<WaitReason | undefined>,
  ): Promise<WaitReason | undefined> {
    if (instance.state === 'terminating' || instance.state === 'quarantined') return undefined;
    const destroys = this.destroys.get(instance.id) ?? new CachedCall<WaitReason | undefined>();
    this.destroys.set(instance.id, destroys);
    return destroys.run(instance.detail, destroy);
  }
}
