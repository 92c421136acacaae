import { randomBytes } from 'node:crypto';
import { cpSync, readFileSync, rmSync, statSync } from 'node:fs';
import { get } from 'node:https';
import { join } from 'node:path';
import Ajv from 'ajv';
import { parse, stringify } from 'yaml';
import { Tenure } from '../../client';
import { parseConfig } from '../../workers/config';
import { jsonSchemas } from '../../workers/editor-schemas';
import { dataFolder } from '../support/folders';
import { Installation, manifest, ROOT, TOKEN } from '../support/installation';
import { type Json, Kubernetes, KUBERNETES_MISSING } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';
import { Authority } from '../support/pki';
import { freePort } from '../support/ports';
import { Program } from '../support/program';
import { documents, project, read } from '../support/shipped';
import { helmTemplate, objectsIn } from '../support/templating';
import { eventually, until } from '../support/waiting';
import { onOne, withOpenNebula } from '../support/with-opennebula';

const VALUES = {
  image: { repository: 'registry.example/tenure' },
  config: {
    providers: {
      one: { type: 'opennebula', endpoint: 'https://one.example:2633/RPC2', auth: { secret: 'one-auth' } },
    },
  },
  controller: { enabled: true },
};

const validator = (file: string) => new Ajv({ strict: false, logger: false }).compile(jsonSchemas()[file]!);

test('every configuration that is shipped is right, also with its comments switched on, for Tenure and for an editor', async () => {
  const configs = [
    read('deploy/tenure.yaml'),
    read('deploy/tenure.yaml').replace(/^( *)# ( *\w+:( [{\w].*)?| +- \{.*)$/gm, '$1$2'),
    read('deploy/compose/config/tenure.yaml'),
    stringify({ ...parse(read('deploy/chart/values.yaml')).config, providers: VALUES.config.providers }),
  ].map((text) => parse(text));
  const valid = validator('config.json');
  expect(Object.keys(configs[1].providers)).toHaveLength(8);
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
  const rendered = objectsIn(helmTemplate('tenure', 'deploy/chart', VALUES));
  const manifests = rendered.filter(({ metadata }) => !metadata.name.startsWith('tenure-controller'));
  const shipped = manifests.find(({ kind }) => kind === 'ConfigMap').data['tenure.yaml'];
  const within = (folder: string, path: string) => `${path}/`.startsWith(`${folder}/`);

  test('Compose starts nothing until its set-up has made the secrets, and then keeps Temporal to itself', async () => {
    const dir = dataFolder();
    for (const file of ['compose.yaml', 'setup.sh']) {
      cpSync(join(ROOT, 'deploy/compose', file), join(dir, file));
    }
    const config = () =>
      new Program(join(process.env.TENURE_TEST_TOOLS!, 'docker-compose'), ['config', '--format', 'json'], {
        cwd: dir,
        env: {},
      }).ended;
    const setUp = () => new Program(join(dir, 'setup.sh'), [], { env: { PATH: process.env.PATH } }).ended;
    const secrets = () =>
      ['.env', 'private/keys/encryption-key'].map((file) => readFileSync(join(dir, file), 'utf8'));
    try {
      expect((await config()).stderr).toMatch(/required variable.*setup.sh/);
      expect(await setUp()).toMatchObject({ status: 0 });
      const first = secrets();
      await setUp();
      expect(secrets()).toEqual(first);
      expect(['.env', 'private'].map((file) => statSync(join(dir, file)).mode & 0o077)).toEqual([0, 0]);

      const { services, networks } = JSON.parse((await config()).stdout);
      expect(networks.temporal).toMatchObject({ internal: true });
      for (const [name, service] of Object.entries<Json>(services)) {
        expect(service.cap_drop).toEqual(['ALL']);
        if (['api', 'worker'].includes(name)) continue;
        expect([name, Object.keys(service.networks), service.ports]).toEqual([name, ['temporal'], undefined]);
        expect(service.image).toMatch(/:\d+\.\d+/);
      }

      const { tls, metricsToken, encryption, snapshotsDir } = parse(
        read('deploy/compose/config/tenure.yaml'),
      );
      for (const { volumes } of [services.api, services.worker]) {
        const mountOf = (path: string) => volumes.find(({ target }: Json) => within(target, path));
        expect(mountOf(snapshotsDir)).toMatchObject({ type: 'volume', source: 'snapshots' });
        for (const path of [tls.cert, tls.key, metricsToken.file, encryption.keys[0].file]) {
          const { source, target } = mountOf(path);
          expect(statSync(path.replace(target, source)).mode & 0o004).toBeTruthy();
        }
      }
    } finally {
      rmSync(dir, { recursive: true });
    }
  });

  test('every pod can write the same snapshots, and is probed over TLS', () => {
    const claim = manifests.find(({ kind }) => kind === 'PersistentVolumeClaim');
    expect(claim.spec.accessModes).toEqual(['ReadWriteMany']);
    for (const { spec } of manifests.filter(({ kind }) => kind === 'Deployment')) {
      const { containers, volumes } = spec.template.spec;
      const volumeAt = (path: string) => {
        const mount = containers[0].volumeMounts.find(({ mountPath }: Json) => within(mountPath, path));
        return volumes.find(({ name }: Json) => name === mount?.name);
      };
      expect(volumeAt(parse(shipped).snapshotsDir).persistentVolumeClaim.claimName).toBe(claim.metadata.name);
      expect(volumeAt(parse(shipped).dataDir)).toHaveProperty('emptyDir');
      expect(containers[0].readinessProbe.httpGet.scheme).toBe('HTTPS');
    }
  });

  test("an API and a Temporal worker run on Kubernetes' volumes, are scraped, and follow a change to each", async () => {
    const { site, one, close } = await withOpenNebula();
    const ca = new Authority(site.dir, 'company');
    const ports = { api: site.ports.api, worker: await freePort(), prometheus: await freePort() };
    const configure = (change: (config: Json) => void = () => {}) => {
      const config = parse(shipped.replace(/ \/(run|var|tmp)\//g, ` ${site.dir}/$1/`));
      Object.assign(config, { listen: `127.0.0.1:${ports.api}`, workerListen: `127.0.0.1:${ports.worker}` });
      config.temporal = { address: site.env.TEMPORAL_ADDRESS };
      Object.assign(config.providers.one, { endpoint: one.endpoint, watchInterval: '500ms' });
      change(config);
      project(site, 'etc', { 'tenure.yaml': stringify(config) });
    };
    const certify = (issuer: Authority) => {
      const { cert, key } = issuer.issue('/CN=localhost');
      project(site, 'run/tenure/tls', { 'tls.crt': cert, 'tls.key': key });
      return cert;
    };
    const statusOf = (port: number, path: string, { token = '', trusted = ca } = {}) =>
      new Promise((resolve, reject) => {
        const options = { ca: trusted.cert, agent: false, headers: { authorization: `Bearer ${token}` } };
        get(`https://127.0.0.1:${port}${path}`, options, (reply) => resolve(reply.resume().statusCode)).on(
          'error',
          reject,
        );
      });
    const valuesOf = async (query: string) => {
      const reply = await fetch(`http://127.0.0.1:${ports.prometheus}/api/v1/query?query=${query}`);
      return (await reply.json()).data.result.map(({ value }: Json) => value[1]);
    };

    try {
      await site.startOutsideTemporal();
      configure();
      const certificate = certify(ca);
      project(site, 'run/tenure/secrets', { 'one-auth': one.auth });
      project(site, 'run/tenure/keys', {
        'encryption-key': randomBytes(32).toString('base64'),
        'metrics-token': 'scraper',
      });
      // Only an API gets the admin token.
      const worker = site.spawn(['worker', '--config', 'etc/tenure.yaml'], {
        env: { ...site.env, TENURE_TOKEN: '' },
      });
      await Promise.all([worker.printed(/is ready/), site.start('api', '--config', 'etc/tenure.yaml')]);

      const [job] = parse(
        read('deploy/prometheus.yaml')
          .replace(/\/etc\S+metrics-token/, join(site.dir, 'run/tenure/keys/metrics-token'))
          .replace(/\/etc\S+ca\.crt/, ca.certFile)
          .replace('tenure.tenure.svc', 'localhost'),
      ).scrape_configs;
      // The pods are given with the labels that discovery would find, because no kubelet runs them.
      const pods = manifests
        .filter(({ kind }) => kind === 'Deployment')
        .map(({ metadata, spec: { template } }) => ({
          targets: [`127.0.0.1:${ports[template.spec.containers[0].name as 'api' | 'worker']}`],
          labels: {
            __meta_kubernetes_pod_name: metadata.name,
            __meta_kubernetes_pod_label_app_kubernetes_io_name:
              template.metadata.labels['app.kubernetes.io/name'],
            __meta_kubernetes_pod_container_port_name: template.spec.containers[0].ports[0].name,
          },
        }));
      job.kubernetes_sd_configs[0].api_server = `http://127.0.0.1:${await freePort()}`;
      const scraping = { scrape_configs: [{ ...job, scrape_interval: '3s', static_configs: pods }] };
      const flags = [
        `--config.file=${site.write('prometheus.yaml', stringify(scraping))}`,
        `--web.listen-address=127.0.0.1:${ports.prometheus}`,
      ];
      site.programs.push(
        new Program(join(process.env.TENURE_TEST_TOOLS!, 'prometheus'), flags, { cwd: site.dir }),
      );

      const tenure = new Tenure({ url: site.url.replace('http', 'https'), token: TOKEN, certificate });
      await until(async () => (await statusOf(ports.api, '/readyz')) === 200);
      expect(await statusOf(ports.worker, '/readyz')).toBe(200);
      expect(await statusOf(ports.worker, '/metrics')).toBe(401);
      expect(await statusOf(ports.api, '/v1/machines', { token: 'scraper' })).toBe(401);
      // Separate processes refuse a cluster to found unless they share a key.
      const spec = { distribution: 'kubeadm', version: 'v1.34.0', endpoint: { host: '127.0.0.1', port: 1 } };
      await tenure.clusters.put({
        apiVersion: 'tenure/v1',
        kind: 'Cluster',
        metadata: { name: 'prod' },
        spec,
      } as never);

      configure((config) => (config.providers = { added: config.providers.one }));
      await eventually(() => tenure.machines.create(manifest('first', { ...onOne(), provider: 'added' })));
      await tenure.machines.waitFor('first', 'Running', { timeoutMs: 60_000 });

      configure((config) => (config.providers.one.type = 'opennebulla'));
      await eventually(async () =>
        expect(await valuesOf('tenure_config_last_reload_successful')).toEqual(['0', '0']),
      );

      const trusted = new Authority(site.dir, 'next');
      certify(trusted);
      for (const port of [ports.api, ports.worker]) {
        expect(await eventually(() => statusOf(port, '/healthz', { trusted }))).toBe(200);
      }
    } finally {
      await close();
    }
  });

  test('Kubernetes takes the manifests, and their pods under its restricted policy', async () => {
    const cluster = await Kubernetes.start();
    try {
      for (const [name, level] of [
        ['tenure', 'restricted'],
        ['tenure-temporal', 'baseline'],
      ]) {
        await cluster.create('/api/v1/namespaces', {
          metadata: { name, labels: { 'pod-security.kubernetes.io/enforce': level } },
        });
      }
      const items = [...rendered, ...documents('deploy/autoscaler.yaml')];
      await cluster.kubectl('apply --validate=strict -f -', { apiVersion: 'v1', kind: 'List', items });
      for (const { metadata, spec } of items.filter(({ kind }) => kind === 'Deployment')) {
        const pod = await eventually(() =>
          cluster.create('/api/v1/namespaces/tenure/pods', {
            metadata: { name: metadata.name },
            spec: { ...spec.template.spec, serviceAccountName: undefined },
          }),
        );
        expect(pod.status.phase).toBe('Pending');
      }
    } finally {
      await cluster.stop();
    }
  });
});
