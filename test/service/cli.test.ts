import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { manifest, PROGRAM, ROOT } from '../support/installation';
import { poolManifest } from '../support/pools';
import { Program } from '../support/program';
import { eventually, gate } from '../support/waiting';
import { oneSettings, onOne, servedWithOpenNebula, stuckOnOne } from '../support/with-opennebula';

const world = servedWithOpenNebula();
const it = test.concurrent;

const tenure = (line: string) => world.site.cli(...line.split(' '));
const yaml = (...manifests: object[]) => manifests.map((each) => stringify(each)).join('---\n');

describe('apply', () => {
  it('twice changes nothing, and a changed spec is refused with the reason', async () => {
    const { site, one } = world;
    site.write('twice.yaml', yaml(manifest('twice', onOne())));
    const first = await tenure('apply -f twice.yaml --wait');
    expect(first).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/^machine\/twice created\n(.*\n)*machine\/twice Running 127\.18\.\S+\n$/),
    });
    expect(first.stdout).not.toContain('\u001b');
    expect(await tenure('apply -f twice.yaml')).toMatchObject({
      status: 0,
      stdout: 'machine/twice unchanged\n',
    });

    const printed = (await tenure('get machine twice -o yaml')).stdout;
    expect(await site.spawn(['apply', '-f', '-'], { input: printed }).ended).toMatchObject({
      stdout: 'machine/twice unchanged\n',
    });

    site.write(
      'changed.yaml',
      yaml(manifest('bystander', onOne()), manifest('twice', onOne({}, { memory: '8Gi' }))),
    );
    expect(await tenure('apply -f changed.yaml')).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/changed.yaml, document 2: .*spec\.instance\.memory.*never change/),
    });
    expect([one.named('twice').length, await site.workflowStatus('machine/bystander')]).toEqual([
      1,
      undefined,
    ]);
  });

  it.each([
    ['the schema', { ...onOne(), timeout: '1m' }, 'spec.timeout: unknown field; did you mean "timeouts"?'],
    ['the service', onOne({}, { vcpu: 1.5 }), 'spec.instance.vcpu: must be a whole number'],
  ])(
    'sends nothing if %s refuses one document, and names file, document and field',
    async (who, spec, message) => {
      const name = who.replace(' ', '-');
      world.site.write(`${name}.yaml`, yaml(manifest(name, onOne()), manifest('wrong', spec)));
      expect(await tenure(`apply -f ${name}.yaml`)).toEqual({
        status: 2,
        stdout: '',
        stderr: `error: ${name}.yaml, document 2: ${message}\n`,
      });
      expect(await world.site.workflowStatus(`machine/${name}`)).toBeUndefined();
    },
  );

  it('reads a folder of YAML and JSON, and delete -f removes the same machines', async () => {
    const { site, one } = world;
    site.write('fleet/a.YML', yaml(manifest('fleet-a', onOne())));
    site.write('fleet/b.json', JSON.stringify([manifest('fleet-b', onOne())]));
    site.write('fleet/notes.txt', 'not a manifest');
    expect((await tenure('apply -f fleet --dry-run')).stdout).toBe(
      'machine/fleet-a created (dry run)\nmachine/fleet-b created (dry run)\n',
    );
    expect(await site.workflowStatus('machine/fleet-a')).toBeUndefined();

    expect((await tenure('apply -f fleet --wait')).status).toBe(0);
    expect((await tenure('delete -f fleet --wait')).stdout).toMatch(/fleet-b Deleted/);
    expect(['fleet-a', 'fleet-b'].flatMap((name) => one.named(name))).toMatchObject([
      { state: 'DONE' },
      { state: 'DONE' },
    ]);
  });

  it('--wait fails with the reason when a machine does', async () => {
    world.site.write('failing.yaml', yaml(manifest('failing', onOne({}, { template: 'none' }))));
    expect(await tenure('apply -f failing.yaml --wait')).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/ProviderRejected: .*no template named "none"/),
    });
  });

  it('--wait redraws its steps in place on a terminal', async () => {
    const { site, one } = world;
    const boot = gate();
    one.behaviours.set('live', { stays: { BOOT: boot.opened } });
    site.write('live.yaml', yaml(manifest('live', onOne())));
    const command = `'${process.execPath}' '${join(ROOT, 'dist/client/cli/main.js')}' apply -f live.yaml --wait`;
    const args =
      process.platform === 'linux'
        ? ['-qec', command, '/dev/null']
        : ['-q', '/dev/null', 'sh', '-c', command];
    const terminal = new Program('script', args, { cwd: site.dir, env: site.env });
    await terminal.printed(/machine\/live +Provisioning +waitForAddress/);
    boot.open();
    const { stdout } = await terminal.ended;
    const afterStep = stdout.slice(stdout.lastIndexOf('waitForAddress'));
    expect(afterStep).toContain('\u001b[2K');
    expect(afterStep).toMatch(/machine\/live +Running/);
  });
});

describe('get', () => {
  it('prints aligned tables, JSON and YAML, singular and plural alike', async () => {
    const { site } = world;
    await Promise.all(
      ['row-10', 'row-9', 'row-with-a-long-name'].map((name) =>
        site.running(name, onOne(), { set: 'rows', note: 'a\nb' }),
      ),
    );
    const lines = await eventually(async () => {
      const table = (await tenure('get machines -l set=rows -o wide')).stdout.trimEnd().split('\n');
      expect(table.map((line) => line.split(/ +/).slice(0, 2).join(' '))).toEqual([
        'NAME PHASE',
        'row-9 Running',
        'row-10 Running',
        'row-with-a-long-name Running',
      ]);
      return table;
    });
    expect(new Set(lines.map((line) => line.search(/PHASE|Running/))).size).toBe(1);
    expect(lines[1]).toContain('note=a\\nb');

    expect(JSON.parse((await tenure('get Machine -l set=rows -o json')).stdout).items).toHaveLength(3);
    expect(parse((await tenure('get machines/row-9 -o yaml')).stdout)).toEqual(
      await site.tenure.machines.get('row-9'),
    );
    expect((await tenure('get providers')).stdout).toMatch(/^one +opennebula +Ready/m);
    expect(await tenure('get orphans')).toEqual({ status: 0, stdout: '', stderr: 'No orphans found.\n' });
  });

  it('--watch prints each change, up to the end', async () => {
    const watching = world.site.spawn(['get', 'machines', '-l', 'set=watched', '--watch']);
    const machine = await world.site.running('watched', onOne(), { set: 'watched' });
    await watching.printed(/watched +Running/);
    await world.site.delete(machine);
    await watching.printed(/watched +Deleted/);
    await watching.stop();
  });
});

it('describe shows the status, the steps with their times, and the link to the history', async () => {
  const { site } = world;
  await site.shows(await site.create('described', stuckOnOne()), {
    waitingFor: expect.stringContaining('address'),
  });
  const { stdout } = await tenure('describe machine described');
  expect(stdout).toMatch(/^Waiting for: +Waiting for instance \d+ to get an address/m);
  expect(stdout).toMatch(/^ +create +createInstance +20\S+ +\d+m?s +0 +done$/m);
  expect(stdout).toContain(
    `http://127.0.0.1:${site.ports.ui}/namespaces/default/workflows?query=TenureName%3D%22described%22`,
  );
});

it('wait exits 0 at the phase, and 1 when time runs out or the phase can no longer be reached', async () => {
  const { site } = world;
  const machine = await site.create('awaited', stuckOnOne());
  expect(await tenure('wait machine awaited --for provisioning')).toMatchObject({ status: 0 });
  expect(await tenure('wait machine awaited --for Running --timeout 300ms')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('still Provisioning'),
  });

  const waiting = await site
    .spawn(['wait', 'machine', 'awaited', '--for', 'Running'])
    .printed(/Provisioning/);
  await site.deleted(machine);
  expect(await waiting.ended).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('will not become Running'),
  });
  expect(await tenure('wait machine awaited --for Deleted')).toMatchObject({ status: 0 });
});

it.each([
  [2, 'frobnicate', 'unknown command'],
  [2, 'get widgets', 'it takes machines'],
  [2, 'get machines -o xml', 'must be one of'],
  [2, 'get machines -l ==', 'labelSelector'],
  [2, 'delete machine', 'Name what to delete'],
  [2, 'wait machine x --for Running --timeout soon', 'duration'],
  [2, 'apply -f nowhere.yaml', 'nowhere.yaml: there is no such file'],
  [2, 'serve --config nowhere.yaml', 'Cannot read the configuration'],
  [1, 'get machine nobody', 'There is no machine nobody'],
  [1, 'delete machine nobody', 'There is no machine nobody'],
])('exits %i for: tenure %s', async (status, line, words) => {
  expect(await tenure(line)).toMatchObject({ status, stdout: '', stderr: expect.stringContaining(words) });
});

it('finds the service through TENURE_URL and TENURE_TOKEN, and sends the local token nowhere else', async () => {
  const { site } = world;
  const run = (env: object) => site.spawn(['get', 'providers'], { env: { ...site.env, ...env } }).ended;
  expect(await run({ TENURE_URL: site.url, HOME: '/nonexistent' })).toMatchObject({ status: 0 });
  expect(await run({ TENURE_TOKEN: 'wrong' })).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('token is wrong'),
  });
  expect(await run({ TENURE_URL: world.one.endpoint, TENURE_TOKEN: '' })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('TENURE_TOKEN'),
  });
});

it('doctor checks Temporal and each provider', async () => {
  const { site, one } = world;
  expect(await tenure('doctor')).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/^ok +temporal.*\nok +provider one +user tenure/),
  });
  site.write('secrets/stale', 'tenure:stale');
  site.configure(
    {
      stale: oneSettings(one, { auth: { secret: 'stale' } }),
      unset: oneSettings(one, { auth: { env: 'ONE_AUTH' } }),
    },
    'broken.yaml',
  );
  expect(await tenure('doctor --config broken.yaml')).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(
      /FAILED +provider stale .*authenticated.*\nFAILED +provider unset .*ONE_AUTH is not set/,
    ),
  });
});

it('the package exports the library to require and to import', async () => {
  const script = "import { Tenure, TenureError } from 'tenure'; console.log(Tenure.name, TenureError.name)";
  expect(
    (await new Program(process.execPath, ['--input-type=module', '-e', script], { cwd: ROOT }).ended).stdout,
  ).toBe('Tenure TenureError\n');
  expect(
    (await new Program(process.execPath, ['-p', "require('tenure').Tenure.name"], { cwd: ROOT }).ended)
      .stdout,
  ).toBe('Tenure\n');
});

describe('edit', () => {
  const edit = (name: string, EDITOR: string) =>
    world.site.spawn(['edit', 'pool', name], { env: { ...world.site.env, TMPDIR: world.site.dir, EDITOR } })
      .ended;
  const put = (name: string) =>
    world.site.tenure.pools.put(poolManifest(name, { replicas: 0, template: onOne({}, { cpu: 1 }) }));
  const SET_CPU = "sed -i -e 's/cpu: 1/cpu: 2/'";

  it('applies what the editor has saved, and nothing if that has failed', async () => {
    await put('edited');
    expect(await edit('edited', `f() { ${SET_CPU} "$1"; false; }; f`)).toMatchObject({ status: 1 });
    expect(await edit('edited', SET_CPU)).toMatchObject({ status: 0, stdout: 'pool/edited configured\n' });
    expect((await world.site.tenure.pools.get('edited')).spec.template.instance).toMatchObject({ cpu: 2 });
  });

  it('is refused if the pool has changed meanwhile, and keeps the text', async () => {
    await put('contested');
    const meanwhile = `'${process.execPath}' '${PROGRAM}' label pool contested by=another`;
    const { status, stderr } = await edit('contested', `${meanwhile}; ${SET_CPU} -e '/resourceVersion/d'`);
    expect([status, stderr]).toEqual([1, expect.stringContaining('has changed since you read it')]);
    expect(readFileSync(/kept in (\S+)\.$/m.exec(stderr)![1]!, 'utf8')).toContain('cpu: 2');
  });
});

it("bash completes a resource's name with the script of tenure completion", async () => {
  const { site } = world;
  chmodSync(site.write('bin/tenure', `#!/bin/sh\nexec '${process.execPath}' '${PROGRAM}' "$@"\n`), 0o755);
  const script =
    'source <(tenure completion bash); COMP_WORDS=(tenure get providers o); COMP_CWORD=3; _tenure; echo "${COMPREPLY[@]}"';
  const env = { ...site.env, PATH: `${join(site.dir, 'bin')}:${site.env.PATH}` };
  await eventually(async () =>
    expect((await new Program('bash', ['-c', script], { cwd: site.dir, env }).ended).stdout).toBe('one\n'),
  );
});
