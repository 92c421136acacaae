import { pino } from 'pino';
import { Tenure } from '../../client';
import { Controller } from '../../client/controller';
import { collectionOf } from '../../client/controller/objects';
import { systemClock } from '../../io/clock';
import type { Kind } from '../../model/kinds';
import type { ClusterAdmin, Json } from '../support/cluster-admin';
import { type Installation, TOKEN } from '../support/installation';
import { eventually, gate, until } from '../support/waiting';
import { onOne } from '../support/with-opennebula';

export const OPTED_IN = { annotations: { 'tenure.internal/on-delete': 'delete' } };
export const overwrite = (value: string) => ({
  metadata: { annotations: { 'tenure.internal/overwrite': value } },
});
export const poolSpec = (replicas: number, cpu = 1, more = {}) => ({
  replicas,
  template: onOne({}, { cpu }),
  ...more,
});

/** One object of a cluster. */
export class TestObject {
  readonly path: string;

  constructor(
    private readonly cluster: ClusterAdmin,
    readonly kind: Kind,
    readonly name: string,
    readonly namespace = 'default',
  ) {
    this.path = `${collectionOf(kind, namespace)}/${name}`;
  }

  async create(spec: object, metadata: object = {}) {
    const { cluster, kind, name, namespace } = this;
    if (!(await cluster.find(`/api/v1/namespaces/${namespace}`))) {
      await cluster.create('/api/v1/namespaces', { metadata: { name: namespace } });
    }
    const object = { apiVersion: 'tenure.internal/v1', kind, metadata: { name, ...metadata }, spec };
    await cluster.create(collectionOf(kind, namespace), object);
    return this;
  }

  read() {
    return this.cluster.find(this.path);
  }

  patch(change: object) {
    return this.cluster.patch(this.path, change);
  }

  delete() {
    return this.cluster.admin.call('DELETE', this.path);
  }

  untilGone() {
    return until(async () => !(await this.read()));
  }

  /** Waits until its present generation has this reason, and these other fields of a status. */
  shows(reason: string, { message = /./, state, ...fields }: Json = {}) {
    return eventually(async () => {
      const { metadata, status } = await this.read();
      expect(status).toMatchObject({ observedGeneration: metadata.generation, ...fields });
      const ready = { type: 'Ready', status: reason === 'Ready' ? 'True' : 'False', reason };
      expect(status.conditions[0]).toMatchObject({ ...ready, message: expect.stringMatching(message) });
      if (state) expect(status.conditions[1]).toMatchObject({ type: state, status: 'True' });
      return status;
    }, 100_000);
  }
}

interface Options {
  token?: string;
  namespaces?: string[];
  /** The controller dies once this many of its writes have landed, and never hears the answer to the last. */
  writesToLive?: number;
}

/** A controller in this process, with a list of its calls to both sides, but for its lists and watches. */
export function startController(site: Installation, cluster: ClusterAdmin, options: Options = {}) {
  const { token = TOKEN, namespaces, writesToLive = Infinity } = options;
  const [ending, died, never] = [new AbortController(), gate(), new Promise<never>(() => {})];
  const [calls, writes]: [string[], string[]] = [[], []];
  const stop = () => (ending.abort(), died.open());

  function follow(target: Json, name: string) {
    const original = target[name].bind(target);
    target[name] = async (method: string, path: string | string[], call?: Json) => {
      if (ending.signal.aborted) return never;
      const line = `${method} ${[path].flat().join('/')}`;
      if (!/(pools|machines|clusters)$/.test(line) || method !== 'GET') calls.push(line);
      const answer = await original(method, path, call);
      if (method !== 'GET' && !call?.query?.dryRun && writes.push(line) === writesToLive) stop();
      return ending.signal.aborted ? never : answer;
    };
  }
  const tenure = new Tenure({ url: site.url, token });
  follow((tenure as Json).http, 'send');
  const connection = () => {
    const api = cluster.api({ token: cluster.adminToken });
    follow(api, 'call');
    return async () => api;
  };
  const [log, { signal }] = [pino({ level: 'silent' }), ending];
  void new Controller({ tenure, connection, namespaces, clock: systemClock, log, signal }).run();
  return { calls, writes, stop, died: died.opened };
}

/**
 * Takes a pool through its life, with a controller that dies after each one of its writes, and that a new one follows.
 * Returns the writes to Tenure.
 */
export async function liveWithDeaths(site: Installation, cluster: ClusterAdmin, name: string) {
  const pool = await new TestObject(cluster, 'Pool', name, name).create(poolSpec(1), OPTED_IN);
  const writes: string[] = [];
  let [isOver, controller] = [false, undefined as ReturnType<typeof startController> | undefined];
  const dying = (async () => {
    while (!isOver) {
      controller = startController(site, cluster, { namespaces: [name], writesToLive: 1 });
      await controller.died;
      writes.push(...controller.writes.filter((line) => !line.includes('/apis/')));
    }
  })();
  try {
    await pool.shows('Ready', { ready: 1 });
    await pool.patch({ spec: poolSpec(1, 2) });
    await pool.shows('Ready', { updated: 1 });
    await pool.delete();
    await pool.untilGone();
  } finally {
    isOver = true;
    controller?.stop();
    await dying;
  }
  return writes;
}
