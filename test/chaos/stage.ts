import { setTimeout as sleep } from 'node:timers/promises';
import { TenureError } from '../../client';
import { type KubernetesWorld, withKubernetes } from '../support/with-kubernetes';

export class Overdue extends Error {}

/** The real processes, the provider and the cluster, and the story of all that happens to them. */
export class Stage {
  readonly story: { at: number; about: string; what: string }[] = [];
  readonly counts: Record<string, number> = {};
  /** While it holds, new requests are made and faults strike. */
  stormy = true;
  /** When all that was asked for has to be done. It is set when the storm ends. */
  deadline = Infinity;

  private constructor(
    readonly world: KubernetesWorld,
    /** How long a delete may take. */
    readonly patienceMs: number,
  ) {}

  static async build(patienceMs: number, program?: string) {
    const world = await withKubernetes({ timeout: '5s', watchInterval: '1s' });
    if (program) world.site.program = program;
    return new Stage(world, patienceMs);
  }

  tell(about: string, what: string) {
    this.story.push({ at: Date.now(), about, what });
  }

  count(what: string) {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }

  async pause(ms: number) {
    if (Date.now() > this.deadline) throw new Overdue();
    await sleep(ms);
  }

  /** Repeats a request through outages. Any other refusal comes back as its status. */
  async ask<Result>(request: () => Promise<Result>): Promise<Result | number> {
    for (; ; await this.pause(500)) {
      try {
        return await request();
      } catch (error) {
        if (!(error instanceof TenureError)) throw error;
        if (error.status < 500) return error.status;
      }
    }
  }

  /** What the API has logged about its answers of 500. */
  get internalErrors() {
    return this.world.site.programs.flatMap(
      ({ stdout, stderr }) => (stdout + stderr).match(/^.*[A-Z]+ \/v1\S* failed.*$/gm) ?? [],
    );
  }
}
