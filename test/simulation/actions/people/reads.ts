// Everything that people look at. `permissions.ts` judges what they are shown.
import { KIND_NAMES } from '../../../../model/kinds';
import { PHASES } from '../../../../model/machine/phases';
import { TenureError } from '../../../../model/problem';
import { kernel, SECOND } from '../../kernel';
import { request } from '../../substitutes/http';
import type { World } from '../../world';
import type { Person } from '../../world/people';
import type { Actions, Turn } from '../action';
import { keepFile } from './edits';
import { drawCluster, drawPlatform, TEAMS } from './manifests';
import { judgeShown } from './permissions';
import { pickMachine, pickPool } from './targets';
import { somebody } from './tokens';

/** For the routes that the library has no call for. */
async function fetchFrom({ tenure }: World, path: string, { token }: Person, body?: object) {
  const headers = { authorization: `Bearer ${token}`, ...(body && { 'content-type': 'application/json' }) };
  const options = { method: body ? 'POST' : 'GET', headers, body: JSON.stringify(body) };
  const answer = await request(`${tenure.url}${path}`, {
    ...options,
    signal: AbortSignal.timeout(30 * SECOND),
  }).catch((error: Error) => Promise.reject(new TenureError(503, error.message)));
  return { status: answer.statusCode, text: await answer.body.text() };
}

function aboutMachine(read: (who: Person, name: string, uid: string | undefined, turn: Turn) => unknown) {
  return (who: Person, turn: Turn) => {
    const metadata = pickMachine(turn)?.metadata;
    return metadata && read(who, metadata.name, turn.random.pick([metadata.uid, undefined]), turn);
  };
}

export const READS: Record<string, (who: Person, turn: Turn) => unknown> = {
  'a machine': aboutMachine(async ({ tenure }, name, uid, { world }) =>
    keepFile(world, await tenure.machines.get(name, { uid })),
  ),
  "a machine's log": aboutMachine(({ tenure }, name, uid) => tenure.machines.logs(name, { uid })),
  "a name's holders": aboutMachine(({ tenure }, name) => tenure.machines.holders(name)),

  async 'the machines, page by page'({ tenure }, turn) {
    const { random } = turn;
    const filter = random.pick([
      {},
      { phase: random.pick(PHASES) },
      { provider: drawPlatform(turn).name },
      { cluster: drawCluster(turn) },
      { pool: pickPool(turn)?.metadata.name },
      { labelSelector: `team=${random.pick(TEAMS)}` },
    ]);
    const limit = random.between(2, 12);
    for (
      let [position, pages] = [undefined as string | undefined, 0];
      position !== '' && pages < 5;
      pages++
    ) {
      position = (await tenure.machines.page({ ...filter, limit, continue: position })).continue;
    }
  },

  async 'all of a kind'({ tenure }, { world, random }) {
    const kind = random.pick(KIND_NAMES.filter((each) => each !== 'Machine'))!;
    const one = random.pick(await tenure.resources(kind).list());
    if (one) keepFile(world, await tenure.resources(kind).get(one.metadata.name));
  },

  "a pool's history"({ tenure }, turn) {
    const pool = pickPool(turn);
    return pool && tenure.pools.history(pool.metadata.name);
  },

  async 'the audit trail'({ tenure }, turn) {
    const { random } = turn;
    const name = pickMachine(turn)?.metadata.name;
    const filter = random.pick([
      {},
      { kind: 'machine', name },
      { outcome: 'refused' },
      { by: 'ci' },
    ] as const);
    const page = await tenure.events({ ...filter, limit: 5 });
    if (page.continue) await tenure.events({ ...filter, limit: 5, continue: page.continue });
  },

  async 'the event stream'(who, { world, random }) {
    const stop = new AbortController();
    kernel.after(random.spread(100, 6 * SECOND), () => stop.abort());
    const options = { userData: random.chance(0.5), signal: stop.signal };
    for await (const event of who.tenure.watch(undefined, options)) {
      if (event.type === 'changed') judgeShown(world, who, event.item, 'the event stream');
    }
  },

  'the providers, the hosts and the orphans': ({ tenure }) =>
    Promise.all([tenure.providers.list(), tenure.hosts.list(), tenure.orphans.list()]),

  'the installation and their own token': ({ tenure }) =>
    Promise.all([tenure.installation.get(), tenure.caller(), tenure.quotas()]),

  'the probes and the metrics': (who, { world }) =>
    Promise.all(['/healthz', '/readyz', '/metrics'].map((path) => fetchFrom(world, path, who))),

  async 'a sign-in code, and uses it twice'(who, { world }) {
    const code = await who.tenure.signInCode();
    const answers = await Promise.all([1, 2].map(() => fetchFrom(world, '/sign-in', who, { code })));
    const tokens = answers.filter(({ status }) => status === 200).map(({ text }) => JSON.parse(text).token);
    if (tokens.length > 1 || tokens.some((token) => token !== who.token)) {
      world.violate('permissions', `One sign-in code of ${who.name} has given ${tokens.join(' and ')}.`);
    }
  },
};

export const readActions: Actions = {
  read: {
    weight: 3,
    isEssential: true,
    run(turn) {
      const [who, what] = [somebody(turn, 'reader'), turn.random.pick(Object.keys(READS))!];
      turn.say(`${who.name} reads ${what}`, who.name);
      return READS[what]!(who, turn);
    },
  },
};
