import { createHash } from 'node:crypto';

/** Seeded chance. Each actor has dice of its own, so that its choices do not depend on the others' timing. */
export class Dice {
  private throws = 0;

  constructor(private readonly seed: string) {}

  for(actor: string) {
    return new Dice(`${this.seed}/${actor}`);
  }

  below(limit: number) {
    return createHash('sha256').update(`${this.seed}/${this.throws++}`).digest().readUInt32BE() % limit;
  }

  percent(chance: number) {
    return this.below(100) < chance;
  }

  pick<Item>(items: readonly Item[]) {
    return items[this.below(items.length)]!;
  }
}
