import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import type { FleetEvent } from '../../client';
import { systemClock } from '../../io/clock';
import { Feed } from '../../server/events/feed';
import { batchesFor } from '../../server/events/routes';
import { ROOT, TOKEN } from '../support/installation';
import { describeUnlessMissing } from '../support/needs';
import { freePort } from '../support/ports';
import { Program } from '../support/program';
import { eventually, gate, until } from '../support/waiting';
import { onOne, stuckOnOne, withOpenNebula } from '../support/with-opennebula';

const HOSTILE = 'a\u009b2J\u202eb';

let world: Awaited<ReturnType<typeof withOpenNebula>>;
let temporal: Awaited<ReturnType<typeof world.site.startOutsideTemporal>>;
let worker: Program;
let workerUrl: string;
const metricsAt = async (url: string) =>
  (await fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${TOKEN}` } })).text();

beforeAll(async () => {
  world = await withOpenNebula();
  const { site } = world;
  workerUrl = `http://127.0.0.1:${await freePort()}`;
  site.write(
    'tenure.yaml',
    `${readFileSync(join(site.dir, 'tenure.yaml'))}workerListen: ${workerUrl.slice(7)}\n`,
  );
  temporal = await site.startOutsideTemporal();
  [worker] = await Promise.all([site.start('worker'), site.start('api')]);
  await site.running('fine', onOne());
  world.one.inject({ vm: 'refused', fails: { code: 0x4000, message: HOSTILE } });
  await site.reaches(await site.create('refused', onOne(), { note: 'a\u202eb' }), 'Failed');
  await site.shows(await site.create('stuck', stuckOnOne()), {
    waitingFor: expect.stringContaining('get an address'),
  });
});
afterAll(() => world.close());

describe('metrics', () => {
  test('the API reports the fleet', async () => {
    await eventually(async () => {
      const text = await metricsAt(world.site.url);
      for (const phase of ['Running', 'Failed', 'Provisioning']) {
        expect(text).toContain(`tenure_machines{provider="one",phase="${phase}"} 1`);
      }
      expect(text).toContain('tenure_machines{provider="local",phase="Running"} 0');
      expect(text).toMatch(/tenure_oldest_wait_seconds\{phase="Provisioning"\} [1-9]/);
    });
  });

  test("a worker reports its steps, failures and provider calls, and the SDK's own", async () => {
    const text = await metricsAt(workerUrl);
    expect(text).toContain(
      'tenure_step_duration_seconds_count{provider="one",stage="create",step="createInstance",outcome="done"} 2',
    );
    expect(text).toContain('tenure_machine_failures_total{provider="one",reason="ProviderRejected"} 1');
    expect(text).toContain(
      'tenure_provider_call_duration_seconds_count{provider="one",operation="create"} 3',
    );
    expect(text).toContain(
      'tenure_provider_errors_total{provider="one",operation="create",kind="permanent"} 1',
    );
    expect(text).toMatch(/^temporal_worker_task_slots_used/m);
  });

  test('neither gives them to a caller without a token', async () => {
    for (const url of [world.site.url, workerUrl]) {
      expect((await fetch(`${url}/metrics`)).status).toBe(401);
      expect((await fetch(`${url}/metrics`, { headers: { authorization: 'Bearer guess' } })).status).toBe(
        401,
      );
    }
  });

  describeUnlessMissing(
    !process.env.TENURE_TEST_TOOLS && 'micromamba or conda, to install Prometheus',
    'Prometheus',
    () => {
      test('scrapes both, and evaluates the example alerts on metrics that exist', async () => {
        const { site } = world;
        const [rules, address] = [join(ROOT, 'deploy/alerts.yaml'), `127.0.0.1:${await freePort()}`];
        const config = {
          global: { scrape_interval: '3s', evaluation_interval: '1s' },
          rule_files: [rules],
          scrape_configs: [
            {
              job_name: 'tenure',
              authorization: { credentials: TOKEN },
              static_configs: [{ targets: [site.url, workerUrl].map((url) => new URL(url).host) }],
            },
          ],
        };
        const prometheus = new Program(
          join(process.env.TENURE_TEST_TOOLS!, 'prometheus'),
          [
            '--config.file',
            site.write('prometheus.yaml', JSON.stringify(config)),
            '--web.listen-address',
            address,
          ],
          { cwd: site.dir },
        );
        const ask = async (path: string) =>
          (await (await fetch(`http://${address}/api/v1/${path}`)).json()).data;
        await eventually(async () => {
          expect((await ask('targets')).activeTargets).toMatchObject([{ health: 'up' }, { health: 'up' }]);
          // This fleet has no pool, cluster or host, so those gauges are declared and have no sample.
          const declared = Object.keys(await ask('metadata'));
          expect([...(await ask('label/__name__/values')), ...declared]).toEqual(
            expect.arrayContaining(readFileSync(rules, 'utf8').match(/tenure_\w+/g)!),
          );
          expect((await ask('alerts')).alerts).toContainEqual(
            expect.objectContaining({
              labels: expect.objectContaining({ alertname: 'TenureMachineFailed' }),
            }),
          );
        }).finally(() => prometheus.stop('SIGKILL'));
      });
    },
  );
});

describe('logs and output', () => {
  test('there is a line for each change, with the name and UID, and none for a poll', async () => {
    const { site, one } = world;
    const { uid } = (await site.tenure.machines.get('stuck')).metadata;
    const lines = () =>
      worker.stderr
        .split('\n')
        .filter((line) => line.includes(uid))
        .map((line) => JSON.parse(line));
    await eventually(() =>
      expect(lines().at(-1)).toMatchObject({
        machine: 'stuck',
        waitingFor: expect.stringContaining('get an address'),
      }),
    );
    const [before, lists] = [worker.stderr, one.count('one.vmpool.infoextended')];
    await until(() => one.count('one.vmpool.infoextended') > lists + 4);
    expect(worker.stderr).toBe(before);
    expect(lines()[0]).toMatchObject({ msg: 'stuck is Provisioning', by: 'admin' });
  });

  test('control characters reach no log and no output, and JSON and YAML still mean the same', async () => {
    const { site } = world;
    const outputs = await Promise.all(
      ['json', 'yaml', 'wide'].map(
        async (format) => (await site.cli('get', 'machine', 'refused', '-o', format)).stdout,
      ),
    );
    for (const text of [
      ...outputs,
      worker.stderr,
      (await site.cli('describe', 'machine', 'refused')).stdout,
    ]) {
      expect(text).not.toMatch(/[\u009b\u202e]/);
    }
    const machine = await site.tenure.machines.get('refused');
    expect(machine.status.failure!.message).toContain(HOSTILE);
    expect([JSON.parse(outputs[0]!), parse(outputs[1]!)]).toEqual([machine, machine]);
  });
});

describe('the event stream', () => {
  const counting = () => {
    const source = { reads: 0 };
    const overview = async () => {
      source.reads++;
      return {
        machines: [],
        pools: [],
        clusters: [],
        claims: [],
        unreadable: [],
        reports: [{ name: 'one', message: `read ${source.reads}`, orphans: [] }],
      };
    };
    const feed = new Feed({
      clock: systemClock,
      use: (work: (store: object) => unknown) => work({ overview }),
      providers: new Map(),
    } as never);
    return {
      source,
      viewer: () =>
        batchesFor(
          feed,
          () => true,
          async () => true,
          systemClock,
        ),
    };
  };

  test('reads Temporal as often for a hundred viewers as for one', async () => {
    const { source, viewer } = counting();
    const twoBatches = async (batches = viewer()) => [await batches.next(), await batches.next()];
    await Promise.all(Array.from({ length: 100 }, () => twoBatches()));
    expect(source.reads).toBe(2);
  });

  test('queues nothing for a viewer that has stopped reading, which then gets only the latest', async () => {
    const { viewer } = counting();
    const [slow, quick] = [viewer(), viewer()];
    await Promise.all([slow.next(), quick.next()]);
    for (let count = 0; count < 2; count++) await quick.next();
    expect((await slow.next()).value).toMatchObject([{ item: { message: 'read 4' } }, { type: 'synced' }]);
  });

  test('gives what exists, then each change, and a deleted machine as it ended', async () => {
    const { site } = world;
    const seen: FleetEvent[] = [];
    const phases = () =>
      seen.flatMap((event) =>
        event.kind === 'machine' && event.item.metadata.name === 'brief'
          ? `${event.type} ${event.item.status.phase}`
          : [],
      );
    const stop = new AbortController();
    const watching = (async () => {
      for await (const event of site.tenure.watch('machine', stop)) seen.push(event);
    })();
    await until(() => seen.at(-1)?.type === 'synced');
    expect(seen).toHaveLength(4);
    const machine = await site.create('brief', onOne());
    await until(() => phases().includes('changed Running'));
    await site.delete(machine);
    await until(() => phases().includes('removed Deleted'));
    stop.abort();
    await watching;
  });
});

describe('a worker', () => {
  test('finishes the call in flight on SIGTERM, and is no longer ready meanwhile', async () => {
    const { site, one } = world;
    const reply = gate();
    one.inject({ method: 'one.template.instantiate', vm: 'in-flight', repliesAfter: () => reply.opened });
    const machine = await site.create('in-flight', onOne());
    await until(() => one.named('in-flight')[0]);
    expect((await fetch(`${workerUrl}/readyz`)).status).toBe(200);
    const stopped = worker.stop();
    await until(async () => (await fetch(`${workerUrl}/readyz`)).status === 503);
    reply.open();
    expect((await stopped).status).toBe(0);
    // The API trusts the last answer of a Temporal worker for a while.
    await eventually(async () => expect(await metricsAt(site.url)).toContain('tenure_ready 0'));

    worker = await site.start('worker');
    const { status } = await eventually(() => site.reaches(machine, 'Running'));
    expect(status.steps).toContainEqual(expect.objectContaining({ name: 'createInstance', retries: 0 }));
  });

  test('is alive and not ready without Temporal', async () => {
    await temporal.stop();
    expect([
      (await fetch(`${workerUrl}/healthz`)).status,
      (await fetch(`${workerUrl}/readyz`)).status,
    ]).toEqual([200, 503]);
  });
});
