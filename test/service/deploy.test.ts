import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import Ajv from 'ajv';
import { parse, parseAllDocuments } from 'yaml';
import { parseConfig } from '../../workers/config';
import { jsonSchemas } from '../../workers/editor-schemas';
import { Installation, ROOT } from '../support/installation';
import { Kubernetes, KUBERNETES_MISSING } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';
import { Program } from '../support/program';
import { eventually } from '../support/waiting';

const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');
const documents = (path: string) => parseAllDocuments(read(path)).map((each) => each.toJS());
const validator = (file: string) => new Ajv({ strict: false, logger: false }).compile(jsonSchemas()[file]!);

test('every configuration that is shipped is right, also with its comments switched on, for Tenure and for an editor', async () => {
  const configs = [
    read('deploy/tenure.yaml'),
    read('deploy/tenure.yaml').replace(/^( *)# ( *\w+:( [{\w].*)?)$/gm, '$1$2'),
    read('deploy/compose/config/tenure.yaml'),
    documents('deploy/kubernetes.yaml').find(({ kind }) => kind === 'ConfigMap').data['tenure.yaml'],
  ].map((text) => parse(text));
  const valid = validator('config.json');
  expect(Object.keys(configs[1].providers)).toHaveLength(7);
  for (const config of configs) {
    await parseConfig(config, ROOT);
    expect(valid(config) || valid.errors).toBe(true);
  }
  expect(valid({ providers: { aws: { type: 'ec2', regoin: 'eu-west-1' } } })).toBe(false);
});

test("an editor accepts the examples, and knows each provider's fields", () => {
  const valid = validator('manifest.json');
  const examples = documents('examples/local.yaml');
  for (const manifest of examples) expect(valid(manifest) || valid.errors).toBe(true);
  const withInstance = (instance: object) => valid({ ...examples[0], spec: { provider: 'any', instance } });
  expect([withInstance({ image: 'ami-01234567', type: 't3.micro' }), withInstance({ imgae: 'x' })]).toEqual([
    true,
    false,
  ]);
});

test("tenure init never overwrites the user's files", async () => {
  const site = await Installation.create();
  site.write('tenure.yaml', '# mine\n');
  const { stdout } = await site.cli('init');
  const kept = readFileSync(join(site.dir, 'tenure.yaml'), 'utf8');
  await site.close();
  expect([kept, stdout]).toEqual([
    '# mine\n',
    expect.stringMatching(/tenure.yaml exists.*\nmachines.yaml written/),
  ]);
});

describeUnlessMissing(!process.env.TENURE_TEST_PROMTOOL && 'promtool', 'the example alerts', () => {
  test('fire when a pool is down or a maintenance is blocked, and not for a pool that comes up', async () => {
    const promtool = new Program(process.env.TENURE_TEST_PROMTOOL!, ['test', 'rules', 'alerts.yaml'], {
      cwd: __dirname,
    });
    expect(await promtool.ended).toMatchObject({ status: 0, stderr: '' });
  });
});

describeUnlessMissing(KUBERNETES_MISSING, 'the deployments', () => {
  test('Compose reads its file, and starts nothing without the two secrets', async () => {
    const config = (env: object) =>
      new Program(
        join(process.env.TENURE_TEST_TOOLS!, 'docker-compose'),
        ['--file', join(ROOT, 'deploy/compose/compose.yaml'), 'config', '--services'],
        { env: { ...env } },
      ).ended;
    expect(await config({ TENURE_TOKEN: 'a', POSTGRES_PASSWORD: 'b' })).toMatchObject({
      status: 0,
      stdout: expect.stringContaining('worker'),
    });
    expect((await config({})).stderr).toMatch(/required variable/);
  });

  test('Kubernetes takes the manifests, and their pods under its restricted policy', async () => {
    const cluster = await Kubernetes.start();
    try {
      await cluster.kubectl(`apply --validate=strict -f ${join(ROOT, 'deploy/kubernetes.yaml')}`);
      for (const { metadata, spec } of documents('deploy/kubernetes.yaml').filter(
        ({ kind }) => kind === 'Deployment',
      )) {
        const pod = await eventually(() =>
          cluster.create('/api/v1/namespaces/tenure/pods', { metadata, spec: spec.template.spec }),
        );
        expect(pod.status.phase).toBe('Pending');
      }
    } finally {
      await cluster.stop();
    }
  });
});
