// The built program, with the real kube-apiserver, kubectl, Helm and kustomize, and the permissions of Tenure's chart.
import { ROOT } from '../support/installation';
import { KUBERNETES_MISSING } from '../support/kubernetes';
import { describeLong, exhaustive } from '../support/needs';
import { TestPool } from '../support/pools';
import { Program } from '../support/program';
import { helmTemplate, objectsIn, runTool, TEMPLATING_MISSING, toolPath } from '../support/templating';
import { eventually } from '../support/waiting';
import { withKubernetes } from '../support/with-kubernetes';
import { liveWithDeaths, OPTED_IN, poolSpec, TestObject } from './rig';

describeLong(KUBERNETES_MISSING || TEMPLATING_MISSING, 'GitOps', () => {
  let world: Awaited<ReturnType<typeof withKubernetes>>;
  let [controller, definitions]: [Program, string] = [] as never;
  const kubectl = (args: string, input?: object | string) => world.cluster.kubectl(args, input);
  const liveVms = () =>
    [...world.one.vms.values()].filter(({ state }) => state !== 'DONE').map(({ name }) => name);
  const startController = () => {
    const env = {
      TENURE_URL: world.site.url,
      TENURE_TOKEN_FILE: 'secrets/gitops',
      KUBECONFIG: 'controller.kubeconfig',
    };
    controller = world.site.spawn(['controller'], { env });
  };
  const valuesWith = (workers: object = {}) => ({
    cluster: { version: null, addons: null, kubeconfig: { secret: 'kubeconfig' } },
    template: { provider: 'one', instance: { image: null, template: 'ubuntu' } },
    pools: { 'control-plane': null, workers: { replicas: 1, ...workers }, spare: { replicas: 0 } },
  });
  const chartFor = (name: string, workers?: object) =>
    helmTemplate(name, 'examples/chart', valuesWith(workers));
  const CLUSTERS = ['blue', 'green', 'red'];
  const UNTIL_READY = 'wait tenure --all -n fleet --for condition=Ready --timeout 100s';

  beforeAll(async () => {
    world = await withKubernetes();
    const { site, cluster, providers } = world;
    site.write('secrets/gitops', 'token-of-gitops');
    const gitops = {
      role: 'admin',
      token: { secret: 'gitops' },
      providers: ['one'],
      secrets: ['kubeconfig'],
    };
    site.configure(providers, undefined, undefined, { tokens: { gitops } });
    for (const name of ['tenure', 'fleet']) {
      await cluster.create('/api/v1/namespaces', { metadata: { name } });
    }
    const values = {
      image: { repository: 'tenure' },
      service: false,
      controller: { enabled: true, url: site.url },
    };
    await kubectl('apply -f -', helmTemplate('tenure', 'deploy/chart', values));
    site.write(
      'controller.kubeconfig',
      cluster.kubeconfig((await kubectl('create token tenure-controller -n tenure')).trim()),
    );
    await site.start();
    startController();
    await controller.printed(/lacks their definition.*--print-crds/);
    definitions = (await site.cli('controller', '--print-crds')).stdout;
    await kubectl('apply --server-side -f -', definitions);
    await eventually(() => kubectl('get machines,pools,clusters,addresspools'));
  });
  afterAll(() => world.close());

  test('three clusters come from one chart, and a changed value rolls exactly its pool, in the audit trail', async () => {
    const { site } = world;
    await kubectl('apply -n fleet -f -', CLUSTERS.map((name) => chartFor(name)).join(''));
    await kubectl(UNTIL_READY);
    const before = liveVms();
    expect(before).toHaveLength(3);

    const larger = { template: { instance: { memory: '4Gi' } } };
    const changed = CLUSTERS.map((name) => chartFor(name, name === 'green' ? larger : {})).join('');
    await kubectl('apply -n fleet -f -', changed);
    await kubectl(UNTIL_READY);
    const after = liveVms();
    expect([
      before.filter((name) => !after.includes(name)),
      after.filter((name) => !before.includes(name)),
    ]).toEqual([[expect.stringMatching(/^green-workers-/)], [expect.stringMatching(/^green-workers-/)]]);
    expect(await kubectl('get pools -n fleet')).toMatch(
      /^NAME +READY +REASON +DESIRED +AVAILABLE +UPDATED +AGE +MESSAGE\n[^]*green-workers +True +Ready +1 +1 +1 .* 1 of 1 machine ready/,
    );
    await eventually(async () => {
      const { items } = await site.tenure.events({ action: 'update' });
      expect(items).toMatchObject([{ kind: 'pool', name: 'green-workers', by: 'gitops' }]);
      expect(items[0]!.changes).toContainEqual(
        expect.objectContaining({
          path: 'spec.template.instance.memory',
          to: expect.stringContaining('4Gi'),
        }),
      );
    });

    // The same output means the same to the command line.
    expect(await site.spawn(['diff', '-f', '-'], { input: changed }).ended).toMatchObject({ status: 0 });
  });

  test('the definitions refuse a wrong spec, and keep all of a right one', async () => {
    const tryOut = async (spec: object, options = '--server-side') => {
      const pool = { apiVersion: 'tenure.internal/v1', kind: 'Pool', metadata: { name: 'tried' }, spec };
      return JSON.parse(await kubectl(`apply ${options} --dry-run=server -o json -f -`, pool));
    };
    const wrong = { replicas: -1, naming: 'odd', maxSurge: 'half', minReady: 'soon', template: {} };
    const refusal = await tryOut(wrong).catch(String);
    for (const field of ['replicas', 'naming', 'maxSurge', 'minReady', 'template.provider']) {
      expect(refusal).toContain(`spec.${field}: `);
    }
    await expect(tryOut({ ...poolSpec(1), replicsa: 2 })).rejects.toThrow(/replicsa/);

    const node = { kubeletArgs: { 'max-pods': 50, v: '2' }, joinConfig: { any: [{ thing: 1.5 }] } };
    const spec = {
      maxSurge: '25%',
      maxUnavailable: 1,
      template: { provider: 'one', cluster: 'blue', node, userData: { secret: 'data' } },
      zones: [{ name: 'a', addressPool: null, instance: { cpu: null }, userData: '#cloud-config' }],
    };
    // Flux waits for an object that the controller has not seen only if it has an observedGeneration.
    expect(await tryOut(spec)).toEqual(expect.objectContaining({ spec, status: { observedGeneration: -1 } }));
    await kubectl('apply --dry-run=server -f -', runTool('kustomize', ['build', 'examples/kustomize']));
    await kubectl('scale pool blue-spare -n fleet --replicas 0');
  });

  test('a change arrives although the controller is killed, and although the API server is', async () => {
    const { site, cluster } = world;
    const [red, blue] = ['red-spare', 'blue-spare'].map(
      (name) => new TestObject(cluster, 'Pool', name, 'fleet'),
    );
    await red!.patch({ spec: { minReady: '1s' } });
    await controller.stop('SIGKILL');
    startController();
    await controller.printed(/Watching the pools/);
    await red!.patch({ spec: { minReady: '2s' } });
    await cluster.crash(() => site.tenure.pools.rollout('blue-spare', 'pause'));
    await Promise.all([red!.shows('Ready'), blue!.shows('Ready', { paused: true })]);
    expect((await site.tenure.pools.get('red-spare')).spec.minReady).toBe('2s');
  });

  test('the loss of a namespace or of the definitions destroys only what has opted in', async () => {
    const before = liveVms();
    const doomed = await new TestObject(world.cluster, 'Pool', 'doomed', 'fleet').create(
      poolSpec(1),
      OPTED_IN,
    );
    await doomed.shows('Ready');
    world.cluster.control('namespace');
    await kubectl('delete namespace fleet --timeout 100s');
    expect(liveVms()).toEqual(before);

    await world.cluster.create('/api/v1/namespaces', { metadata: { name: 'fleet' } });
    const attach = async () => {
      await eventually(() => kubectl('apply -n fleet -f -', chartFor('blue')));
      await kubectl(UNTIL_READY);
    };
    await attach();
    await kubectl('delete -f -', definitions);
    await world.cluster.define(objectsIn(definitions));
    await attach();
    expect(liveVms()).toEqual(before);
  });

  test('each change is applied once, although a controller dies after each of its writes', async () => {
    expect(await controller.stop()).toMatchObject({ status: 0 });
    expect(controller.stderr).not.toMatch(/token-of-gitops/);
    const writes = await liveWithDeaths(world.site, world.cluster, 'mortal');
    expect(writes).toEqual(['PUT pools/mortal', 'PUT pools/mortal', 'DELETE pools/mortal']);
    expect(new TestPool(world, 'mortal').everyVm).toMatchObject([{ state: 'DONE' }, { state: 'DONE' }]);
  });

  exhaustive(test)('helm install waits for the pools, and helm uninstall leaves them', async () => {
    startController();
    const kubeconfig = world.site.write(
      'admin.kubeconfig',
      world.cluster.kubeconfig(world.cluster.adminToken),
    );
    const helm = async (...args: string[]) => {
      const options = {
        cwd: ROOT,
        env: { HOME: world.site.dir, KUBECONFIG: kubeconfig },
        input: JSON.stringify(valuesWith()),
      };
      const program = new Program(toolPath('helm'), args, options);
      expect(await program.ended).toMatchObject({ status: 0 });
    };
    await helm('install', 'gold', 'examples/chart', '--wait', '--values', '-');
    expect((await world.site.tenure.pools.get('gold-workers')).status).toMatchObject({
      settled: true,
      ready: 1,
    });
    await helm('uninstall', 'gold', '--wait');
    expect(new TestPool(world, 'gold-workers').vms).toHaveLength(1);
  });
});
