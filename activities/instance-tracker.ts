import type { Obstacle } from '../model/sighting';
import type { Subject } from '../model/subject';
import type { Platform } from './platform';
import type { Instance } from './providers/provider';

export interface Tracked {
  /** The instance that the history names. `vanished` if it names none. */
  own: Instance | 'vanished' | 'unseen';
  /** Other instances with the machine's UID, from calls that were repeated or whose reply was lost. */
  others: Instance[];
}

/** Lets a call through at once, and then ever more rarely, as long as nothing changes. In between, it repeats its outcome. */
class Sparing<Result> {
  private situation?: string;
  private pauseMs = 0;
  private dueAt = 0;
  private last!: Promise<Result>;

  run(situation: string, call: () => Promise<Result>): Promise<Result> {
    if (situation !== this.situation) [this.situation, this.pauseMs, this.dueAt] = [situation, 0, 0];
    if (Date.now() < this.dueAt) return this.last;
    this.pauseMs = Math.min(15_000, this.pauseMs * 2 || 500);
    this.dueAt = Date.now() + this.pauseMs;
    return (this.last = call());
  }
}

/** Follows one machine's instances in the provider's shared list, with as few calls of its own as it can. */
export class InstanceTracker {
  private readonly lookups = new Sparing<Tracked['own']>();
  private readonly destroys = new Map<string, Sparing<Obstacle | undefined>>();
  private timesListed = 0;
  private glance: { busy: boolean; seen?: Tracked } = { busy: false };

  constructor(
    private readonly platform: Platform,
    private readonly subject: Subject,
    private readonly pauseMs: number,
  ) {}

  async next(): Promise<Tracked> {
    const { platform, subject } = this;
    const listed = (await platform.inventory.next(this.pauseMs)).get(subject.uid) ?? [];
    const own = listed.find(({ id }) => id === subject.instance?.id);
    const others = listed.filter((instance) => instance !== own);
    if (own) {
      this.timesListed++;
      return { own, others };
    }
    // Missing from a list proves nothing.
    const confirm = (): Promise<Tracked['own']> =>
      subject.instance ? platform.lookUp(subject) : platform.assertScope(subject).then(() => 'vanished');
    const found = await this.lookups.run(String(this.timesListed), confirm);
    // It may have been found under a new ID, and then the list has the newer word on it.
    const moved = typeof found === 'object' ? others.find(({ id }) => id === found.id) : undefined;
    if (moved) this.timesListed++;
    return { own: moved ?? found, others: others.filter((instance) => instance !== moved) };
  }

  /** What was seen last, at once, for a wait that has something faster to keep pace with. It starts the next look. */
  latest(): Tracked | undefined {
    if (!this.glance.busy) {
      this.glance.busy = true;
      this.next().then(
        (seen) => (this.glance = { busy: false, seen }),
        () => (this.glance = { busy: false }),
      );
    }
    return this.glance.seen;
  }

  /** A delete that was accepted can still fail, and a state that refused one can pass. */
  async destroyAgain(
    instance: Instance,
    destroy: () => Promise<Obstacle | undefined>,
  ): Promise<Obstacle | undefined> {
    if (instance.state === 'terminating' || instance.state === 'quarantined') return undefined;
    const destroys = this.destroys.get(instance.id) ?? new Sparing<Obstacle | undefined>();
    this.destroys.set(instance.id, destroys);
    return destroys.run(instance.detail, destroy);
  }
}
