// What the simulation has reached of all that Tenure has, so that a new route, step or wait cannot stay outside it.
import { subscribe } from 'node:diagnostics_channel';
import type { FastifyInstance } from 'fastify';
import { ADOPT_STEPS, CREATE_STEPS } from '../../workflows/create';
import { DELETE_STEPS, RELEASE_STEPS } from '../../workflows/delete';
import { MAINTENANCE_STEPS } from '../../workflows/maintenance';

/** `bundle.ts` puts this in front of the bundle, with each place in the source that says why a wait goes on. */
declare const waits: { all: string[]; reached: Set<string> };

const all = new Set<string>();
const reached = new Set<string>();

const creates = [...CREATE_STEPS, ...ADOPT_STEPS];
const STEPS = {
  create: creates.map(({ step }) => step),
  undo: creates.flatMap(({ undo }) => undo ?? []),
  delete: [...DELETE_STEPS, ...RELEASE_STEPS],
  maintenance: Object.values(MAINTENANCE_STEPS).flat(),
};
for (const [stage, steps] of Object.entries(STEPS)) {
  for (const { name } of steps) all.add(`step ${stage} ${name}`);
}

export const stepEnded = (stage: string, name: string) => void reached.add(`step ${stage} ${name}`);

/** A route counts once it has answered with success. The dashboard's files are no part of the simulation. */
export function followRoutes() {
  subscribe('fastify.initialization', (message) => {
    const { fastify } = message as { fastify: FastifyInstance };
    fastify.addHook('onRoute', ({ method, url }) => {
      if (method !== 'HEAD' && url.startsWith('/v1/')) all.add(`route ${method} ${url}`);
    });
    fastify.addHook('onSend', ({ method, routeOptions }, { statusCode }, payload, next) => {
      if (statusCode < 300) reached.add(`route ${method} ${routeOptions.url}`);
      next(null, payload);
    });
  });
}

/** Last lines of defence, which only a fault in Tenure's own code leads to. Each is named by some of its words. */
const UNREACHABLE = ['Its machine keeps it'];

/** What one episode has reached, in a form that its process can send to another. */
export type Covered = ReturnType<typeof takeCovered>;

export function takeCovered() {
  const named = (each: string) => `wait ${each}`;
  const covered = {
    all: [...all, ...waits.all.map(named)],
    reached: [...reached, ...[...waits.reached].map(named)],
  };
  reached.clear();
  waits.reached.clear();
  return covered;
}

/** What the episodes of a run have reached together. */
export class Coverage {
  /** How many episodes have reached each. */
  private readonly counts = new Map<string, number>();
  private episodes = 0;

  add({ all, reached }: Covered) {
    this.episodes++;
    for (const each of all) this.counts.set(each, this.counts.get(each) ?? 0);
    for (const each of new Set(reached)) {
      if (this.counts.has(each)) this.counts.set(each, this.counts.get(each)! + 1);
    }
  }

  get total() {
    return this.counts.size;
  }

  get unreached() {
    return [...this.counts].flatMap(([each, count]) => (count === 0 ? each : []));
  }

  get missing() {
    return this.unreached.filter((each) => !UNREACHABLE.some((words) => each.includes(words)));
  }

  /** What some episodes have reached, but fewer than half, with their number. */
  get rare() {
    return [...this.counts]
      .filter(([, count]) => count > 0 && count < this.episodes / 2)
      .sort(([, one], [, other]) => one - other);
  }
}
