// What Helm, kustomize and Argo CD make of the shipped files, and what Tenure makes of theirs.
import { cpSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { parse, stringify } from 'yaml';
import { z } from 'zod';
import { readManifests } from '../../client/cli/manifests';
import { stalled, statusFor, verdictOn, waiting } from '../../client/controller/status';
import { type Schema, structuralSchemaOf } from '../../client/controller/structural-schema';
import { ownCluster } from '../../kubernetes/own-cluster';
import { KIND_NAMES } from '../../model/kinds';
import { labelOf, MANIFESTS } from '../../model/manifests';
import { TestClock } from '../support/clock';
import type { Json } from '../support/cluster-admin';
import { ROOT } from '../support/installation';
import { describeUnlessMissing } from '../support/needs';
import { read } from '../support/shipped';
import { helmTemplate, objectsIn, runTool, TEMPLATING_MISSING } from '../support/templating';

const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'tenure-test-')));
afterAll(() => rmSync(scratch, { recursive: true }));

function folderWith(files: Record<string, string | object>) {
  const folder = mkdtempSync(join(scratch, 'folder-'));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), typeof content === 'string' ? content : stringify(content));
  }
  return folder;
}
const manifestsOf = async (text: string | object) =>
  (await readManifests([folderWith({ 'all.yaml': text })])).map(({ manifest }) => manifest as Json);
const machine = (metadata: object) => ({
  apiVersion: 'tenure.internal/v1',
  kind: 'Machine',
  metadata: { name: 'web', ...metadata },
  spec: { provider: 'local' },
});

describe('tenure apply', () => {
  test('takes an object without what belongs to its cluster, and still finds a misspelt field', async () => {
    const exported = machine({
      namespace: 'fleet',
      uid: 'of-the-object',
      resourceVersion: '7',
      generation: 2,
      labels: {
        team: 'blue',
        'kustomize.toolkit.fluxcd.io/name': 'fleet',
        'app.kubernetes.io/managed-by': 'Helm',
      },
      annotations: { 'tenure.internal/on-delete': 'delete' },
    });
    const [{ apiVersion, metadata }] = await manifestsOf(exported);
    expect([apiVersion, metadata]).toEqual(['tenure/v1', { name: 'web', labels: { team: 'blue' } }]);
    await expect(manifestsOf(machine({ lables: {} }))).rejects.toThrow('did you mean "labels"');
  });

  test.each(['kustomization.yaml', 'kustomization.yml', 'Kustomization'])(
    "skips a folder's %s, and the configurations that it names",
    async (name) => {
      const folder = folderWith({
        [name]: { resources: ['./web.yaml'], configurations: ['names.yaml'] },
        'names.yaml': read('deploy/kustomize/name-references.yaml'),
        'web.yaml': machine({}),
      });
      expect(
        (await readManifests([folder], { prune: true })).map(({ manifest }) => labelOf(manifest)),
      ).toEqual(['machine/web']);
    },
  );

  test.each([{ namePrefix: 'blue-' }, { resources: ['web.yaml', '../more'] }])(
    'prunes nothing beside a kustomization with %j',
    async (kustomization) => {
      const folder = folderWith({ 'kustomization.yaml': kustomization, 'web.yaml': machine({}) });
      const stderr = jest.spyOn(process.stderr, 'write').mockReturnValue(true);
      expect(await readManifests([folder])).toHaveLength(1);
      expect(stderr.mock.calls).toEqual([[expect.stringContaining('kustomize build')]]);
      stderr.mockRestore();
      await expect(readManifests([folder], { prune: true })).rejects.toThrow('--prune would delete');
    },
  );
});

test('a definition leaves open what Kubernetes cannot check as Tenure does', () => {
  const OPEN = { 'x-kubernetes-preserve-unknown-fields': true };
  const { properties } = structuralSchemaOf(
    z.strictObject({
      anyCase: z.string().regex(/^a$/i),
      lookAhead: z.string().regex(/^(?!a)/),
      unicode: z.string().regex(/^\p{L}$/u),
      lowered: z.string().toLowerCase().regex(/^a$/),
      either: z.union([z.literal(false), z.strictObject({ a: z.string() })]),
      choice: z.enum(['a']).nullable().default('a'),
      pair: z.tuple([z.string(), z.number()]),
      loose: z.looseObject({ a: z.int() }),
    }),
  );
  expect(JSON.parse(JSON.stringify(properties))).toMatchObject({ pair: { type: 'array', items: OPEN } });
  expect({ ...properties, pair: undefined }).toEqual({
    anyCase: { type: 'string', pattern: '(?i)^a$' },
    lookAhead: { type: 'string' },
    unicode: { type: 'string' },
    lowered: { type: 'string' },
    either: OPEN,
    choice: { type: 'string', enum: ['a', null], nullable: true },
    loose: { type: 'object', required: ['a'], properties: { a: { type: 'integer' } }, ...OPEN },
  });
});

test.each([
  [{}, 'Reconciling', 'Progressing'],
  [{ failedUpgrade: 'host-1' }, 'Stalled', 'Stalled'],
  [{ reboot: { left: 2, stoppedAt: 'web-1' } }, 'Stalled', 'Stalled'],
  [{ updated: 2, paused: true, reboot: { left: 2 } }, 'Reconciling', 'Paused'],
  [{ window: { isIdle: false } }, 'Stalled', 'Stalled'],
  [{ window: { opensAt: 'Saturday', isIdle: false } }, 'Reconciling', 'Progressing'],
  [{ window: { opensAt: 'Saturday', isIdle: true }, ready: 1 }, 'Reconciling', 'Progressing'],
  [{ window: { opensAt: 'Saturday', isIdle: true } }, 'Ready', 'WindowClosed'],
])('an unsettled pool with %j is %s, as %s', (more, state, reason) => {
  const status = { phase: 'Running', desired: 2, ready: 2, updated: 1, message: 'Why.', ...more };
  expect(verdictOn({ kind: 'Pool', metadata: {}, spec: {}, status } as never)).toMatchObject({
    state,
    reason,
  });
});

test("in a pod, the controller follows its account's token, and KUBECONFIG comes first", async () => {
  const [clock, account] = [new TestClock(), folderWith({ token: 'first\n', 'ca.crt': 'the CA' })];
  const inPod = { KUBERNETES_SERVICE_HOST: 'fd00::1', KUBERNETES_SERVICE_PORT: '443' };
  const connect = (await ownCluster(inPod, clock, account))();
  expect((await connect()).kubeconfig).toMatchObject({ server: 'https://[fd00::1]:443', token: 'first' });
  writeFileSync(join(account, 'token'), 'second');
  await clock.advance(60_000);
  expect((await connect()).kubeconfig.token).toBe('second');
  await expect(ownCluster({ ...inPod, KUBECONFIG: join(account, 'none') }, clock, account)).rejects.toThrow(
    'ENOENT',
  );
  await expect(ownCluster({}, clock, account)).rejects.toThrow('Set KUBECONFIG');
});

describeUnlessMissing(TEMPLATING_MISSING, 'the shipped files', () => {
  test("the example chart gives manifests, in which a pool's template is laid over the common one", async () => {
    const pools = { workers: { template: { instance: { memory: '8Gi' } } } };
    const values = { cluster: { endpoint: { host: '10.0.0.5' } }, pools };
    const instance = { image: 'kubernetes-{{version}}.qcow2', cpu: 2 };
    expect(await manifestsOf(helmTemplate('blue', 'examples/chart', values))).toMatchObject([
      { kind: 'Cluster', metadata: { name: 'blue' } },
      {
        metadata: { name: 'blue-control-plane' },
        spec: { template: { cluster: 'blue', instance: { ...instance, memory: '2Gi' } } },
      },
      {
        metadata: { name: 'blue-workers' },
        spec: { template: { roles: ['worker'], instance: { ...instance, memory: '8Gi' } } },
      },
    ]);
    expect(() => helmTemplate('blue', 'examples/chart', {})).toThrow('Set cluster.endpoint');
  });

  test("the example's overlays each have their own cluster", async () => {
    const pools = (await manifestsOf(runTool('kustomize', ['build', 'examples/kustomize']))).filter(
      ({ kind }) => kind === 'Pool',
    );
    expect(pools.map(({ metadata, spec }) => [metadata.name, spec.template.cluster])).toEqual(
      ['blue', 'green'].flatMap((each) =>
        ['control-plane', 'workers'].map((pool) => [`${each}-${pool}`, `${each}-cluster`]),
      ),
    );
  });

  test.each(['tenure.internal/v1', 'tenure/v1'])(
    'in %s, a name prefix follows every reference that the schemas have',
    (apiVersion) => {
      // A spec that has only the fields which name another kind.
      const referencesIn = ({ properties = {}, items }: Schema): Json => {
        if (items) return referencesIn(items) && [referencesIn(items)];
        const fields = Object.entries(properties)
          .map(([name, each]) => [
            name,
            ['cluster', 'addressPool', 'pool'].includes(name) ? 'shared' : referencesIn(each),
          ])
          .filter(([, value]) => value);
        return fields.length > 0 ? Object.fromEntries(fields) : undefined;
      };
      const objects = KIND_NAMES.map((kind) => {
        const spec = referencesIn(structuralSchemaOf(MANIFESTS[kind].shape.spec));
        // A pool refuses this field.
        delete spec?.template?.adopt;
        return stringify({ apiVersion, kind, metadata: { name: 'shared' }, spec });
      }).join('---\n');
      const folder = folderWith({
        'kustomization.yaml': { resources: ['all.yaml'], components: ['tenure'], namePrefix: 'blue-' },
        'all.yaml': objects,
      });
      cpSync(join(ROOT, 'deploy/kustomize'), join(folder, 'tenure'), { recursive: true });
      const built = objectsIn(runTool('kustomize', ['build', folder]));
      expect(objects.match(/shared/g)!.length).toBeGreaterThan(10);
      expect(built).toEqual(expect.arrayContaining(objectsIn(objects.replaceAll('shared', 'blue-shared'))));
    },
  );

  test("Tenure's chart can confine the controller to namespaces, and give it an identity token", () => {
    const controller = {
      enabled: true,
      url: 'https://tenure.example',
      namespaces: ['blue'],
      audience: 'tenure',
    };
    const objects = objectsIn(
      helmTemplate('tenure', 'deploy/chart', { image: { repository: 'tenure' }, service: false, controller }),
    );
    expect(objects.map(({ kind, metadata }) => `${kind} ${metadata.namespace}`).sort()).toEqual([
      'Deployment tenure',
      'Role blue',
      'RoleBinding blue',
      'ServiceAccount tenure',
    ]);
    const { containers, volumes } = objects.find(({ kind }) => kind === 'Deployment').spec.template.spec;
    expect(containers[0].args).toEqual(['controller', '--namespace=blue']);
    expect(volumes[0].projected.sources[0]).toEqual({
      serviceAccountToken: { audience: 'tenure', path: 'token' },
    });
  });

  test("Tenure's chart mounts a service account's token only in an API whose configuration names it", () => {
    const mountedWith = (config: object) =>
      objectsIn(
        helmTemplate('tenure', 'deploy/chart', {
          image: { repository: 'tenure' },
          config: { providers: { local: { type: 'local' } }, ...config },
        }),
      )
        .filter(({ metadata }) => ['tenure-api', 'tenure-worker'].includes(metadata.name))
        .flatMap(({ kind, spec }) =>
          kind === 'Deployment' ? spec.template.spec.automountServiceAccountToken : [],
        );
    const token = { file: '/var/run/secrets/kubernetes.io/serviceaccount/token' };
    expect(mountedWith({})).toEqual([false, false]);
    expect(mountedWith({ oidc: { workloads: [{ token }] } })).toEqual([true, false]);
  });

  test("Argo CD's health check reads the controller's status, with none of Lua's libraries", () => {
    const { data } = parse(read('deploy/argocd.yaml'));
    expect(Object.keys(data).sort()).toEqual(
      KIND_NAMES.map((kind) => `resource.customizations.health.tenure.internal_${kind}`).sort(),
    );
    const inLua = (value: Json): string =>
      typeof value === 'object'
        ? `{${Object.entries(value).map(([key, each]) => `[${Array.isArray(value) ? Number(key) + 1 : `"${key}"`}]=${inLua(each)}`)}}`
        : (JSON.stringify(value) ?? 'nil');
    const healthOf = (status: object | undefined) => {
      const globals = `{ ipairs = ipairs, obj = ${inLua({ metadata: { generation: 2 }, status })} }`;
      const script = `local health = load([[${Object.values(data)[0]}]], "check", "t", ${globals})()`;
      return runTool('lua', ['-'], `${script}\nio.write(health.status, ": ", health.message)`);
    };
    const resource = { kind: 'AddressPool', metadata: {}, status: {} } as never;
    const status = (generation: number, outcome: object) =>
      statusFor({ metadata: { generation } } as never, outcome, 0);
    const unseen = "Progressing: Waiting for Tenure's controller.";
    expect(
      [
        undefined,
        { observedGeneration: -1 },
        status(1, { resource }),
        status(2, { resource }),
        status(2, { obstacle: waiting('Progressing', 'Soon.') }),
        status(2, { obstacle: waiting('Paused', 'Later.') }),
        status(2, { obstacle: stalled('Refused', 'No.') }),
      ].map(healthOf),
    ).toEqual([
      unseen,
      unseen,
      unseen,
      'Healthy: Tenure has it.',
      'Progressing: Soon.',
      'Suspended: Later.',
      'Degraded: No.',
    ]);
  });
});
