// Two teams share an installation. Everything that a team owns has its name and its marker, which the other must never see.
import { Tenure } from '../../client';
import { type Installation, manifest } from '../support/installation';
import { type Json, KUBERNETES_MISSING } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';
import { addressPoolManifest, poolManifest } from '../support/pools';
import { eventually } from '../support/waiting';
import { type KubernetesWorld, putCluster, withKubernetes } from '../support/with-kubernetes';
import { onOne } from '../support/with-opennebula';

const ROLES = ['read-only', 'operator', 'admin'] as const;
const TEAMS = ['blue', 'crimson'];
function scopesOf(team: string) {
  const names = { secrets: [`${team}-*`], addressPools: [team] };
  return {
    cluster: { clusters: [team], ...names },
    provider: { providers: [team], ...names },
    both: { clusters: [team], providers: [team], ...names },
  };
}
const SCOPES = { all: {}, ...scopesOf('blue') };
const KINDS = Object.keys(SCOPES).flatMap((scope) =>
  ROLES.map((role) => ({ scope, role, token: `${scope}-${role}` })),
);

const markerOf = (team: string) => `marker-${btoa(team).slice(0, 4)}`;
/** Puts the team's marker into a manifest. */
function marked(team: string, { metadata, ...rest }: { metadata: object; [field: string]: unknown }) {
  const marker = { marker: markerOf(team) };
  return { ...rest, metadata: { ...metadata, labels: marker, annotations: marker } } as never;
}

const specOf = (team: string, more = {}) =>
  onOne({
    provider: team,
    cluster: team,
    addressPool: team,
    userData: `#cloud-config\n# ${markerOf(team)}\n`,
    ...more,
  });
const machineOf = (team: string, more = {}) =>
  marked(team, manifest(team, specOf(team, { protected: true, ...more })));
const poolOf = (team: string, more = {}) =>
  marked(team, poolManifest(team, { replicas: 0, protected: true, template: specOf(team), ...more }));
const clusterOf = (team: string, more = {}) =>
  marked(team, {
    apiVersion: 'tenure/v1',
    kind: 'Cluster',
    metadata: { name: team },
    spec: { distribution: 'kubeadm', kubeconfig: { secret: 'kubeconfig' }, protected: true, ...more },
  });
const addressesOf = (team: string) =>
  marked(
    team,
    addressPoolManifest(team, { ranges: [`10.${team.length}.0.2-10.${team.length}.0.9`], prefix: 24 }),
  );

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
    'listQuotas',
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
  upgradeMachine: { role: 'operator' },
  uncordonMachine: { role: 'operator' },
  rebootMachine: { role: 'operator' },
  scalePool: { role: 'operator', body: () => ({ replicas: 0 }) },
  restartPool: { role: 'operator' },
  rebootPool: { role: 'operator' },
  pausePool: { role: 'operator' },
  resumePool: { role: 'operator' },
  createMachine: { role: 'admin', body: machineOf },
  editMachine: { role: 'admin', body: machineOf },
  deleteMachine: { role: 'admin' },
  releaseHook: { role: 'admin' },
  putPool: { role: 'admin', body: poolOf },
  undoPool: { role: 'operator' },
  deletePool: { role: 'admin' },
  putCluster: { role: 'admin', body: clusterOf },
  deleteCluster: { role: 'admin' },
  issueKubeconfig: { role: 'admin' },
  snapshotCluster: { role: 'admin' },
  restoreCluster: { role: 'admin', body: () => ({}) },
  cancelRestore: { role: 'admin' },
  releaseHost: { role: 'admin' },
  listSnapshots: { role: 'read-only' },
  downloadSnapshot: { role: 'admin' },
  deleteOrphan: { role: 'admin' },
  putAddressPool: { role: 'admin', body: addressesOf, shared: true },
  deleteAddressPool: { role: 'admin', shared: true },
  freeAddress: { role: 'admin', shared: true },
};

describeUnlessMissing(KUBERNETES_MISSING, 'teams', () => {
  let world: KubernetesWorld;
  let site: Installation;
  let routes: { id: string; method: string; path: string; parameters: string[] }[];
  /** The instances that no machine has. */
  let unowned: Record<'orphan' | 'foreign', string>;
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

  function call(
    token: string,
    { id, method, path }: (typeof routes)[number],
    team: string,
    more: Record<string, string> = {},
  ) {
    const { body, query } = OPERATIONS[id]!;
    const { instanceId = '999', address = '10.0.0.1', ...parameters } = more;
    const values: Record<string, string> = { hook: 'none', instanceId, address };
    const filled = path.replace(/\{(\w+)\}/g, (_, name) => values[name] ?? team);
    return ask(
      token,
      method,
      `${filled}?${[query?.(team), String(new URLSearchParams(parameters))].filter(Boolean).join('&')}`,
      body?.(team),
    );
  }

  beforeAll(async () => {
    world = await withKubernetes();
    ({ site } = world);
    const tokens = KINDS.map(({ scope, role, token }) => {
      site.write(`secrets/${token}`, `${token}-token`);
      return [token, { role, token: { secret: token }, ...SCOPES[scope as 'all'] }];
    });
    for (const [scope, rights] of Object.entries(scopesOf('crimson'))) {
      site.write(`secrets/rival-${scope}`, `rival-${scope}-token`);
      tokens.push([`rival-${scope}`, { role: 'admin', token: { secret: `rival-${scope}` }, ...rights }]);
    }
    for (const team of TEAMS) {
      site.write(`secrets/${team}-data`, `#cloud-config\n# ${markerOf(team)}\n`);
      site.write(`secrets/${team}-password`, `*${markerOf(team)}\n`);
    }
    site.configure({ blue: world.providers.one, crimson: world.providers.one }, 'tenure.yaml', undefined, {
      tokens: Object.fromEntries(tokens),
    });
    await site.start();
    await Promise.all(
      TEAMS.map(async (team) => {
        await site.tenure.clusters.put(clusterOf(team));
        await site.tenure.addressPools.put(addressesOf(team));
        await site.tenure.pools.put(poolOf(team));
        await site.reaches(await site.tenure.machines.create(machineOf(team)), 'Running');
      }),
    );
    await site.listed(2, { phase: 'Running' });
    const [orphan, foreign] = await Promise.all([
      world.orphanWithNode('orphan'),
      world.foreignNode('foreign'),
    ]);
    unowned = { orphan: String(orphan.id), foreign: String(foreign.id) };
    const { paths } = await (await fetch(`${site.url}/openapi.json`)).json();
    routes = Object.entries<object>(paths)
      .flatMap(([path, methods]) =>
        Object.entries(methods).map(([method, { operationId: id, parameters = [] }]) => ({
          id,
          method: method.toUpperCase(),
          path,
          parameters: parameters.flatMap((each: Record<string, string>) =>
            each.in === 'query' ? each.name : [],
          ),
        })),
      )
      .filter(({ path }) => path.startsWith('/v1/'));
  });
  afterAll(() => world.close());

  test('every operation of the OpenAPI document is known here', () => {
    expect(routes.map(({ id }) => id).sort()).toEqual(Object.keys(OPERATIONS).sort());
  });

  /** What the platform and the cluster have. */
  async function platforms() {
    const { items } = await world.cluster.admin.list<Json>('/api/v1/nodes');
    return {
      vms: [...world.one.vms.values()].map((vm) => [vm.id, vm.state, vm.reboots, vm.single('TENURE_UID')]),
      nodes: items.map(({ metadata: { uid, labels }, spec }) => ({ uid, labels, spec })),
    };
  }

  async function resourcesOf(team: string) {
    const { machines, pools, clusters, addressPools } = site.tenure;
    const all = await Promise.all([machines, pools, clusters, addressPools].map((kind) => kind.get(team)));
    return all.map(({ metadata, spec, status }: Json) => ({
      metadata,
      spec,
      paused: status.paused,
      maintenance: status.maintenance,
    }));
  }

  test("neither team sees or changes anything of the other's, with its names and IDs, in any operation", async () => {
    const everything = () => Promise.all([platforms(), ...TEAMS.map(resourcesOf)]);
    const before = await everything();

    async function tryAll(token: string, own: string, other: string) {
      const uids = (await resourcesOf(other)).map(({ metadata }) => metadata.uid as string);
      const { instanceId, addresses } = (await site.tenure.machines.get(other)).status;
      for (const route of routes) {
        const takes = (name: string) => route.parameters.includes(name);
        const { body, query } = OPERATIONS[route.id]!;
        const namesOther = route.path.includes('{') || body || query;
        const options = Object.fromEntries(
          ['force', 'abandon', 'userData'].filter(takes).map((name) => [name, 'true']),
        );
        const uid =
          uids[
            Math.max(0, ['machines', 'pools', 'clusters', 'address-pools'].indexOf(route.path.split('/')[2]!))
          ]!;
        const attempts: [name: string, more: Record<string, string>][] = [[other, {}]];
        if (takes('uid')) attempts.push([other, { uid }], [own, { uid }]);
        if (takes('dryRun')) attempts.push([other, { dryRun: 'true' }]);
        for (const filter of ['name', 'pool', 'cluster', 'provider'].filter(takes)) {
          if (!query) attempts.push([other, { [filter]: other }]);
        }
        if (route.path.includes('{instanceId}')) attempts.push([own, { instanceId: unowned.orphan }]);

        for (const [name, more] of attempts) {
          const ids = { instanceId: instanceId!, address: addresses[0]! };
          const { status, text } = await call(token, route, name, { ...ids, ...options, ...more });
          // The audit trail has the token's own refusals, which repeat the UIDs that it has sent.
          const learnt = text.replace(/There is no \w+ \w+ with the UID [\w-]+/g, '');
          const leaked = [markerOf(other), ...uids].filter((each) => learnt.includes(each));
          const isRefused = [403, 404, 409].includes(status) || text.startsWith('{"items":[]');
          const attempt = { token, operation: route.id, name, more, status, text };
          expect({ ...attempt, leaked, isRefused }).toEqual({
            ...attempt,
            leaked: [],
            isRefused: namesOther ? true : isRefused,
          });
        }
      }
    }

    await Promise.all(
      Object.keys(scopesOf('blue')).flatMap((scope) => [
        tryAll(`${scope}-admin`, 'blue', 'crimson'),
        tryAll(`rival-${scope}`, 'crimson', 'blue'),
      ]),
    );
    expect(await everything()).toEqual(before);
  });

  test.each(Object.keys(scopesOf('blue')))(
    'a token with the scope %s neither sees nor adopts an instance that no machine has',
    async (scope) => {
      const token = `${scope}-admin`;
      for (const [name, instanceId] of Object.entries(unowned)) {
        for (const query of ['?dryRun=true', '']) {
          const adoption = manifest(name, { provider: 'blue', cluster: 'blue', adopt: { instanceId } });
          expect(await ask(token, 'POST', `/v1/machines${query}`, adoption)).toMatchObject({ status: 403 });
        }
      }
      const plan = await as(token).adoptions.plan({ cluster: 'blue', provider: 'blue' });
      expect(plan.find(({ node }) => node === 'foreign')!.refusal).toContain('Ask an admin');
      expect(plan.filter(({ instanceId }) => instanceId).map(({ node }) => node)).toEqual(['blue']);
      expect(await as(token).orphans.list()).toEqual([]);
    },
  );

  test("a token with only a provider adds no node to another's cluster, and no control plane to one that it only has workers in", async () => {
    await putCluster(site, 'empty');
    for (const [cluster, role] of [
      ['crimson', 'worker'],
      ['crimson', 'control-plane'],
      ['empty', 'worker'],
      ['blue', 'control-plane'],
    ]) {
      const spec = specOf('blue', { cluster, roles: [role] });
      const replies = await Promise.all([
        ask('provider-admin', 'POST', '/v1/machines', manifest('intruder', spec)),
        ask('provider-admin', 'PUT', '/v1/pools/intruder', poolManifest('intruder', { template: spec })),
      ]);
      expect([cluster, role, ...replies.map(({ status }) => status)]).toEqual([cluster, role, 403, 403]);
    }
  });

  test("nor can it send that cluster's server token to another address", async () => {
    const { spec } = await site.tenure.clusters.get('blue');
    const put = (more: object) =>
      ask('provider-admin', 'PUT', '/v1/clusters/blue?dryRun=true', {
        apiVersion: 'tenure/v1',
        kind: 'Cluster',
        metadata: { name: 'blue' },
        spec: { ...spec, ...more },
      });
    expect([(await put({})).status, (await put({ joinAddress: 'elsewhere.example:9345' })).status]).toEqual([
      202, 403,
    ]);
  });

  test('a dry run opens no secret for who may not use it, and quotes none to who may', async () => {
    const dryRuns = (token: string, secret: string) => {
      const spec = {
        distribution: 'kubeadm',
        version: 'v1.34.3',
        endpoint: { host: 'api.example' },
        addons: [{ secret }],
      };
      return Promise.all([
        ask(token, 'PUT', '/v1/clusters/new?dryRun=true', {
          apiVersion: 'tenure/v1',
          kind: 'Cluster',
          metadata: { name: 'new' },
          spec,
        }),
        ask(token, 'PUT', '/v1/clusters/new?dryRun=true', clusterOf('new', { kubeconfig: { secret } })),
        ask(
          token,
          'POST',
          '/v1/machines?dryRun=true',
          manifest('new', specOf('blue', { userData: { secret } })),
        ),
      ]);
    };
    for (const [token, secret, status] of [
      ['all-read-only', 'crimson-password', 202],
      ['all-operator', 'missing', 202],
      ['provider-admin', 'crimson-password', 403],
      ['all-admin', 'crimson-password', 400],
    ] as const) {
      const reply = { status, text: expect.not.stringContaining(markerOf('crimson')) };
      expect([token, await dryRuns(token, secret)]).toEqual([token, [reply, reply, reply]]);
    }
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
      if (route.method === 'GET' && !['getMachineLogs', 'downloadSnapshot'].includes(route.id)) {
        expect([route.id, status, text]).toEqual([route.id, 200, text]);
      }
      if (scope === 'both') {
        expect([route.id, text]).toEqual([route.id, expect.not.stringContaining('crimson')]);
      }
    }
  });

  test('lists, the event stream and the audit trail have exactly what a token may see', async () => {
    for (const path of [
      'machines',
      'pools',
      'clusters',
      'address-pools',
      'audit',
      'events?kind=machine',
      'events?kind=cluster',
    ]) {
      for (const { token, scope } of KINDS.filter(({ role }) => role === 'read-only')) {
        const { text } = await ask(token, 'GET', `/v1/${path}`);
        const sees = (team: string) => text.includes(`"name":"${team}"`);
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

  test("a team neither shrinks a pool that it cannot see, nor counts or destroys other providers' machines", async () => {
    const { pools, machines } = site.tenure;
    const template = specOf('blue', { addressPool: undefined, userData: undefined });
    const zones = TEAMS.map((team, index) => ({ name: `zone-${index}`, provider: team }));
    await pools.put(poolManifest('shared', { replicas: 2, template, zones }));
    await site.listed(2, { pool: 'shared', phase: 'Running' });
    const [own] = await machines.list({ pool: 'shared', provider: 'blue' });
    await eventually(async () => expect((await site.tenure.clusters.get('blue')).status.machines).toBe(3));

    const blue = as('both-admin');
    await expect(blue.machines.delete(own!.metadata.name, { shrink: true })).rejects.toMatchObject({
      status: 403,
    });
    expect((await pools.get('shared')).spec.replicas).toBe(2);
    for (const path of ['clusters', 'clusters/blue', 'events?kind=cluster']) {
      expect((await ask('both-admin', 'GET', `/v1/${path}`)).text.match(/"machines":\d+/g)).toEqual([
        '"machines":2',
      ]);
    }

    // The pool is the team's from here on, and still has a machine that is not.
    expect((await site.request('POST', '/v1/pools/shared/pause')).status).toBe(202);
    await pools.put(poolManifest('shared', { replicas: 2, template }));
    await blue.pools.get('shared');
    await expect(blue.pools.delete('shared')).rejects.toMatchObject({ status: 403 });
  });
});
