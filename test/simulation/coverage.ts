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

/** The waits that seeds reach too rarely to be demanded of one, each by some of its words. Do not add a new feature's. */
const RARE_WAITS = [
  'activities/adoption/release.ts: `Waiting for the machine',
  'activities/clusters/founding.ts: "Its cluster is being deleted',
  'activities/etcd/index.ts: late',
  'is Ready, but its etcd member has not',
  'to become visible',
  'activities/instances/destroy-guard.ts: objection',
  'Its machine keeps it',
  'It has an etcd member',
  'It may have joined etcd again',
  'Waiting for the host to finish',
  'to be ready on the Node',
  'of an earlier host',
  'has booted, but is not Ready',
  'activities/pause/gate.ts',
  'has pods, and nothing shows',
  // No seed has an endpoint that is a machine's own address.
  'from a snapshot, by a machine',
];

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

const isRare = (each: string) => RARE_WAITS.some((words) => each.includes(words));

/** What the episodes of a run have reached together. */
export class Coverage {
  private readonly all = new Set<string>();
  private readonly byEpisode = new Map<string, string[]>();

  add(episode: string, covered: Covered) {
    for (const each of covered.all) this.all.add(each);
    this.byEpisode.set(episode, covered.reached);
  }

  get total() {
    return this.all.size;
  }

  get unreached() {
    const reached = new Set([...this.byEpisode.values()].flat());
    return [...this.all].filter((each) => !reached.has(each));
  }

  get missing() {
    return this.unreached.filter((each) => !isRare(each));
  }

  /** A few of the episodes that reach as much as all do, but for the rare waits. */
  get needed() {
    const left = new Set([...this.byEpisode.values()].flat().filter((each) => !isRare(each)));
    const needed: string[] = [];
    while (left.size > 0) {
      const gainOf = (reached: string[]) => reached.filter((each) => left.has(each)).length;
      const [episode, reached] = [...this.byEpisode].sort(
        (one, other) => gainOf(other[1]) - gainOf(one[1]),
      )[0]!;
      needed.push(episode);
      for (const each of reached) left.delete(each);
    }
    return needed;
  }
}
