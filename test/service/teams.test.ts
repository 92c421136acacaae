// Two teams share an installation. Everything of the second has "crimson" in its name, which the first must never see.
import { Tenure } from '../../client';
import { CHROMIUM_MISSING, withBrowser } from '../support/browser';
import { type Installation, manifest } from '../support/installation';
import { KUBERNETES_MISSING } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';
import { addressPoolManifest, poolManifest } from '../support/pools';
import { type KubernetesWorld, putCluster, withKubernetes } from '../support/with-kubernetes';
import { onOne } from '../support/with-opennebula';

const ROLES = ['read-only', 'operator', 'admin'] as const;
const NAMES = { secrets: ['blue-*'], addressPools: ['blue'] };
const SCOPES = {
  all: {},
  cluster: { clusters: ['blue'], ...NAMES },
  provider: { providers: ['blue'], ...NAMES },
  both: { clusters: ['blue'], providers: ['blue'], ...NAMES },
};
const KINDS = Object.keys(SCOPES).flatMap((scope) =>
  ROLES.map((role) => ({ scope, role, token: `${scope}-${role}` })),
);

const specOf = (team: string, more = {}) =>
  onOne({ provider: team, cluster: team, addressPool: team, ...more });
const machineOf = (team: string, more = {}) => manifest(team, specOf(team, { protected: true, ...more }));
const poolOf = (team: string, more = {}) =>
  poolManifest(team, { replicas: 0, protected: true, template: specOf(team), ...more });
const clusterOf = (team: string, more = {}) => ({
  apiVersion: 'tenure/v1',
  kind: 'Cluster',
  metadata: { name: team },
  spec: { distribution: 'kubeadm', kubeconfig: { secret: 'kubeconfig' }, protected: true, ...more },
});
const addressesOf = (team: string) =>
  addressPoolManifest(team, { ranges: [`10.${team.length}.0.2-10.${team.length}.0.9`], prefix: 24 });

interface Operation {
  role: (typeof ROLES)[number];
  body?: (team: string) => unknown;
  query?: (team: string) => string;
  /** It concerns the whole installation, so no confined token may call it. */
  shared?: boolean;
}
const reads = (...names: string[]) =>
  Object.fromEntries(names.map((name): [string, Operation] => [name, { role: 'read-only' }]));

/** What each operation needs. It is written out here, apart from the server's own table. */
const OPERATIONS: Record<string, Operation> = {
  ...reads(
    'getCaller',
    'createSignInCode',
    'watch',
    'listEvents',
    'listProviders',
    'listHosts',
    'listOrphans',
  ),
  ...reads(
    'listMachines',
    'getMachine',
    'listHolders',
    'getMachineLogs',
    'listPools',
    'getPool',
    'listPoolRevisions',
  ),
  ...reads('listClusters', 'getCluster', 'listAddressPools', 'getAddressPool'),
  getInstallation: { role: 'read-only' },
  pauseInstallation: { role: 'admin', shared: true },
  resumeInstallation: { role: 'admin', shared: true },
  planAdoption: { role: 'read-only', query: (team) => `cluster=${team}&provider=${team}` },
  drainMachine: { role: 'operator' },
  uncordonMachine: { role: 'operator' },
  rebootMachine: { role: 'operator' },
  scalePool: { role: 'operator', body: () => ({ replicas: 0 }) },
  restartPool: { role: 'operator' },
  pausePool: { role: 'operator' },
  resumePool: { role: 'operator' },
  createMachine: { role: 'admin', body: machineOf },
  editMachine: { role: 'admin', body: machineOf },
  deleteMachine: { role: 'admin' },
  releaseHook: { role: 'admin' },
  putPool: { role: 'admin', body: poolOf },
  undoPool: { role: 'admin' },
  deletePool: { role: 'admin' },
  putCluster: { role: 'admin', body: clusterOf },
  deleteCluster: { role: 'admin' },
  issueKubeconfig: { role: 'admin' },
  snapshotCluster: { role: 'admin' },
  deleteOrphan: { role: 'admin' },
  putAddressPool: { role: 'admin', body: addressesOf, shared: true },
  deleteAddressPool: { role: 'admin', shared: true },
  freeAddress: { role: 'admin', shared: true },
};

describeUnlessMissing(KUBERNETES_MISSING, 'teams', () => {
  let world: KubernetesWorld;
  let site: Installation;
  let routes: { id: string; method: string; path: string }[];
  const as = (token: string) => new Tenure({ url: site.url, token: `${token}-token` });

  async function ask(token: string, method: string, path: string, body?: unknown) {
    const reply = await site.request(method, path, body, { authorization: `Bearer ${token}-token` });
    let text = '';
    for await (const chunk of reply.body?.pipeThrough(new TextDecoderStream()) ?? []) {
      text += chunk;
      if (text.includes('"synced"')) break;
    }
    return { status: reply.status, text };
  }

  function call(token: string, { id, method, path }: (typeof routes)[number], team: string) {
    const { body, query } = OPERATIONS[id]!;
    const values: Record<string, string> = { hook: 'none', instanceId: '999', address: '10.0.0.1' };
    const filled = path.replace(/\{(\w+)\}/g, (_, name) => values[name] ?? team);
    return ask(token, method, `${filled}?${query?.(team) ?? ''}`, body?.(team));
  }

  beforeAll(async () => {
    world = await withKubernetes();
    ({ site } = world);
    const tokens = KINDS.map(({ scope, role, token }) => {
      site.write(`secrets/${token}`, `${token}-token`);
      return [token, { role, token: { secret: token }, ...SCOPES[scope as 'all'] }];
    });
    for (const team of ['blue', 'crimson']) site.write(`secrets/${team}-data`, '#cloud-config\n');
    site.configure({ blue: world.providers.one, crimson: world.providers.one }, 'tenure.yaml', undefined, {
      tokens: Object.fromEntries(tokens),
    });
    await site.start();
    await Promise.all(
      ['blue', 'crimson'].map(async (team) => {
        await putCluster(site, team, { protected: true });
        await site.tenure.addressPools.put(addressesOf(team));
        await site.tenure.pools.put(poolOf(team));
        await site.reaches(await site.tenure.machines.create(machineOf(team)), 'Running');
      }),
    );
    await site.listed(2, { phase: 'Running' });
    const { paths } = await (await fetch(`${site.url}/openapi.json`)).json();
    routes = Object.entries<object>(paths)
      .flatMap(([path, methods]) =>
        Object.entries(methods).map(([method, { operationId: id }]) => ({
          id,
          method: method.toUpperCase(),
          path,
        })),
      )
      .filter(({ path }) => path.startsWith('/v1/'));
  });
  afterAll(() => world.close());

  test('every operation of the OpenAPI document is known here', () => {
    expect(routes.map(({ id }) => id).sort()).toEqual(Object.keys(OPERATIONS).sort());
  });

  test('no token that is confined to a cluster sees or changes anything of the other team, on any route', async () => {
    const crimson = () =>
      Promise.all([
        site.tenure.machines.get('crimson'),
        site.tenure.pools.get('crimson'),
        site.tenure.clusters.get('crimson'),
      ]).then((all) =>
        all.map(({ metadata, spec, status }) => ({
          metadata,
          spec,
          paused: (status as { paused?: boolean }).paused,
        })),
      );
    const before = await crimson();
    for (const { token, scope } of KINDS.filter((kind) => kind.scope !== 'all')) {
      for (const route of routes.filter(
        ({ id, path }) => path.includes('{') || OPERATIONS[id]!.body || OPERATIONS[id]!.query,
      )) {
        // A cluster is on no provider, so a token that has no list of clusters can read each.
        if (scope === 'provider' && route.id === 'getCluster') continue;
        const { status, text } = await call(token, route, 'crimson');
        const isEmpty = route.id === 'listHolders' && JSON.parse(text).items.length === 0;
        expect([token, route.id, isEmpty ? '404' : String(status), text]).toEqual([
          token,
          route.id,
          expect.stringMatching(/403|404|409/),
          expect.not.stringMatching(/uid|protected/),
        ]);
      }
    }
    expect(await crimson()).toEqual(before);
    expect((await world.cluster.node('crimson')).spec.unschedulable).toBeUndefined();
  });

  test.each(KINDS)('$token is held to its role and scope on every route', async ({ token, role, scope }) => {
    for (const route of routes) {
      const needs = OPERATIONS[route.id]!;
      const isAllowed =
        ROLES.indexOf(role) >= ROLES.indexOf(needs.role) && !(needs.shared && scope !== 'all');
      const { status, text } = await call(token, route, 'blue');
      expect([route.id, status === 403, status < 500 && status !== 401, text]).toEqual([
        route.id,
        !isAllowed,
        true,
        expect.any(String),
      ]);
      if (route.method === 'GET' && route.id !== 'getMachineLogs') {
        expect([route.id, status, text]).toEqual([route.id, 200, text]);
      }
      if (scope === 'both' && route.id !== 'planAdoption') {
        expect([route.id, text]).toEqual([route.id, expect.not.stringContaining('crimson')]);
      }
    }
  });

  test('lists, the event stream and the audit trail have exactly what a token may see', async () => {
    for (const path of ['machines', 'pools', 'address-pools', 'audit', 'events?kind=machine']) {
      for (const { token, scope } of KINDS.filter(({ role }) => role === 'read-only')) {
        const { text } = await ask(token, 'GET', `/v1/${path}`);
        const sees = (team: string) => text.includes(`"name":"${team}"`);
        if (scope === 'provider' && path === 'audit') continue;
        expect([path, token, sees('blue'), sees('crimson')]).toEqual([path, token, true, scope === 'all']);
      }
    }
  });

  test.each(['', '?dryRun=true'])(
    "a manifest cannot name another team's secret, address pool or provider%s",
    async (query) => {
      const refused = async (method: string, path: string, body: unknown) =>
        expect(await ask('both-admin', method, `/v1/${path}${query}`, body)).toMatchObject({
          status: 403,
          text: expect.stringContaining('may not use'),
        });
      for (const more of [
        { userData: { secret: 'crimson-data' } },
        { userData: { secret: 'missing' } },
        { addressPool: 'crimson' },
        { provider: 'crimson' },
      ]) {
        await refused('POST', 'machines', manifest('new', specOf('blue', more)));
        await refused('PUT', 'pools/blue', poolOf('blue', { template: specOf('blue', more) }));
      }
      await refused('PUT', 'pools/blue', poolOf('blue', { zones: [{ name: 'a', provider: 'crimson' }] }));
      await refused('PUT', 'clusters/blue', clusterOf('blue', { kubeconfig: { secret: 'crimson-data' } }));
      await as('both-admin').pools.put(
        poolOf('blue', { template: specOf('blue', { userData: { secret: 'blue-data' } }) }),
      );
    },
  );

  describeUnlessMissing(CHROMIUM_MISSING, 'the dashboard', () => {
    const newPage = withBrowser();
    test('shows an operator its own machine, and only the actions that it may take', async () => {
      const { code } = JSON.parse((await ask('both-operator', 'POST', '/v1/sign-in-codes')).text);
      const page = await newPage();
      await page.goto(`${site.url}/#code=${code}`);
      await page.getByRole('button', { name: 'Scale pool blue' }).waitFor();
      expect(await page.content()).not.toContain('crimson');
      expect(await page.getByRole('button', { name: /Delete/ }).count()).toBe(0);
    });
  });
});
