import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Command } from 'commander';
import { parse, stringify } from 'yaml';
import { createProgram } from '../../client/cli/program';
import { manifest, TOKEN } from '../support/installation';
import { eventually } from '../support/waiting';
import { onOne, servedWithOpenNebula } from '../support/with-opennebula';

const world = servedWithOpenNebula();

/** Runs a command as someone who has only their contexts, unless `env` says more. */
async function tenure(line: string | string[], env: object = {}, input = '') {
  const { site } = world;
  const own = { XDG_CONFIG_HOME: join(site.dir, 'config'), TENURE_URL: '', ...env };
  const program = site.spawn(
    [line].flat().flatMap((each) => each.split(' ')),
    { env: own, input },
  );
  return { ...(await program.ended), stderr: program.stderr };
}
const inLab = (line: string) => tenure(`${line} --context lab`);
const json = async (line: string) => JSON.parse((await inLab(`${line} -o json`)).stdout);

const pool = (name: string, replicas: number, cpu = 1) => ({
  apiVersion: 'tenure/v1',
  kind: 'Pool',
  metadata: { name, labels: { set: name } },
  spec: { replicas, template: onOne({}, { cpu }) },
});

beforeAll(() => tenure(`context set lab --url ${world.site.url} --token -`, {}, `${TOKEN}\n`));

describe('every command', () => {
  const wordsOf = (command: Command): string[] =>
    command.parent ? [...wordsOf(command.parent), command.name()] : [];
  const below = (parent: Command): Command[] => parent.commands.flatMap((each) => [each, ...below(each)]);
  const commands = below(createProgram('0'));
  // The simulation plays the services itself, and a sign-in creates the context that it names.
  const runnable = commands
    .filter((each) => each.commands.length === 0 || each.registeredArguments.length > 0)
    .filter((each) => !['serve', 'api', 'worker', 'login'].includes(wordsOf(each)[0]!));

  test('leaves --output and --context to the program, which would take them first', () => {
    const own = commands.flatMap(({ options }) => options.flatMap(({ short, long }) => [short, long]));
    expect(own.filter((flag) => ['-o', '--output', '--context', '--config'].includes(flag!))).toEqual([]);
  });

  test.each(runnable.map((each) => [wordsOf(each).join(' '), each] as const))(
    '%s does nothing in a context that does not exist, and says so in JSON',
    async (words, { registeredArguments, options }) => {
      const given = [
        ...registeredArguments.map(({ argChoices }) => argChoices?.[0] ?? 'x'),
        ...options.flatMap(({ mandatory, long }) => (mandatory ? [long!, 'Running'] : [])),
      ];
      const { status, stdout, stderr } = await tenure([words, ...given, '--context nowhere -o json']);
      const message = expect.stringContaining('There is no context nowhere');
      expect({ status, stderr }).toEqual({ status: 2, stderr: message });
      if (words !== 'get') expect(JSON.parse(stdout)).toEqual({ items: [], error: { message, status: 400 } });
    },
  );
});

describe('contexts', () => {
  test('the current one is used until it is unset, and TENURE_URL and --context go before it', async () => {
    const { url } = world.site;
    await tenure(`context set wrong --url ${url} --token wrong`);
    await tenure('context use wrong');
    expect((await tenure('get providers')).stderr).toContain('token is wrong');
    expect((await inLab('get providers')).status).toBe(0);
    expect((await tenure('get providers', { TENURE_CONTEXT: 'lab' })).status).toBe(0);
    expect((await tenure('get providers', { TENURE_URL: url, TENURE_TOKEN: TOKEN })).status).toBe(0);
    expect((await json('context list')).items).toEqual([
      { name: 'lab', current: false, url, credential: 'token' },
      { name: 'wrong', current: true, url, credential: 'token' },
    ]);
    await tenure('context delete wrong');
    expect((await json('context list')).items).toMatchObject([{ name: 'lab', current: false }]);
  });

  test('a token is stored for its owner alone, and never follows its context to another address', async () => {
    const file = join(world.site.dir, 'config/tenure/contexts/moved.json');
    await tenure(`context set moved --url ${world.site.url} --token ${TOKEN}`);
    expect(statSync(file).mode & 0o077).toBe(0);
    await tenure('context set moved --url http://127.0.0.1:1');
    expect(readFileSync(file, 'utf8')).not.toContain(TOKEN);
    const meantForAnother = { TENURE_URL: world.site.url, TENURE_TOKEN: TOKEN };
    expect((await tenure('get pools --context moved', meantForAnother)).stderr).toContain('not signed in');
  });

  test.each(['{}', 'null', '{ "URL": "http://127.0.0.1:1" }', '{ "url": "" }'])(
    'a context whose file is %s reaches no installation, and can be deleted',
    async (text) => {
      world.site.write('config/tenure/contexts/damaged.json', text);
      const refused = await tenure('pause --context damaged');
      expect((await tenure('context delete damaged')).status).toBe(0);
      expect(refused).toMatchObject({
        status: 2,
        stderr: expect.stringContaining('neither a url nor a config'),
      });
    },
  );

  test('TENURE_TOKEN_FILE stands for TENURE_TOKEN', async () => {
    const env = { TENURE_URL: world.site.url, TENURE_TOKEN_FILE: world.site.write('token', `${TOKEN}\n`) };
    expect((await tenure('get providers', env)).status).toBe(0);
  });

  test.each([
    ['export all.export --context lab', 'works with a configuration on this computer'],
    ['get pools --context lab --config tenure.yaml', 'not both'],
    ['context set ../up --url http://127.0.0.1:1', 'no name for a context'],
    ['context set bare --url tenure.example', "Give Tenure's address"],
    ['pause --context lab -o wide', 'Use json or yaml'],
  ])('tenure %s is refused', async (line, words) => {
    expect(await tenure(line)).toMatchObject({ status: 2, stderr: expect.stringContaining(words) });
  });
});

test('a change names the installation once and before its question, and a read or a dry run does not', async () => {
  const named = `Installation: lab (${world.site.url})\n`;
  world.site.write('named.yaml', stringify([pool('named', 0), pool('named-too', 0)]));
  expect((await inLab('apply -f named.yaml --dry-run')).stderr).toBe('');
  expect((await inLab('apply -f named.yaml')).stderr).toBe(named);
  expect((await inLab('get pool named')).stderr).toBe('');
  expect((await inLab('delete pool named')).stderr).toContain(`${named}Go on?`);
});

describe('-o json', () => {
  test('diff and apply report each resource, with its changes and what they destroy', async () => {
    const { site } = world;
    const installation = { context: 'lab', url: site.url };
    site.write('web.yaml', stringify(pool('web', 2)));
    const { items: created } = await json('apply -f web.yaml --wait');
    const { uid } = (await site.tenure.pools.get('web')).metadata;
    const web = { kind: 'pool', name: 'web', uid };
    expect(created).toEqual([{ ...web, outcome: 'created', changes: [], create: 2, edit: 0, destroy: 0 }]);
    expect(await json('diff -f web.yaml')).toMatchObject({
      differs: false,
      items: [{ outcome: 'unchanged' }],
    });

    site.write('web.yaml', stringify(pool('web', 2, 2)));
    await site.listed(2, { pool: 'web' });
    const changes = [{ path: 'spec.template.instance.cpu', from: 1, to: 2 }];
    const items = [{ ...web, outcome: 'configured', changes, create: 2, edit: 0, destroy: 2 }];
    const { status, stdout } = await inLab('diff -f web.yaml -o json');
    expect([status, JSON.parse(stdout)]).toEqual([
      1,
      { installation, dryRun: true, differs: true, destroy: 2, items },
    ]);
    expect(await json('apply -f web.yaml --max-destroy 1')).toMatchObject({
      items: [],
      error: { message: expect.stringContaining('Nothing was applied') },
    });
    expect(await json('apply -f web.yaml')).toEqual({ installation, dryRun: false, destroy: 2, items });
  });

  test("diff finds no difference in an object that the controller has delivered, and still finds a person's", async () => {
    const { site } = world;
    const manifest = pool('delivered', 0);
    const annotations = { 'tenure.internal/owner': '{}' };
    await site.tenure.pools.put({ ...manifest, metadata: { ...manifest.metadata, annotations } } as never);
    const diffOf = (written: object) => {
      site.write('delivered.yaml', stringify({ ...written, apiVersion: 'tenure.internal/v1' }));
      return json('diff -f delivered.yaml');
    };
    expect(await diffOf(manifest)).toMatchObject({
      differs: false,
      items: [{ outcome: 'unchanged', changes: [] }],
    });
    expect(await diffOf(pool('delivered', 1))).toMatchObject({
      differs: true,
      items: [{ changes: [{ path: 'spec.replicas' }] }],
    });
  });

  test.each([
    ['apply -f web.yaml --prnue', "unknown option '--prnue'"],
    ['scale pool web', "required option '--replicas"],
  ])('the wrong command line "%s" is reported as an error', async (line, words) => {
    expect(await json(line)).toEqual({
      items: [],
      error: { status: 400, message: expect.stringContaining(words) },
    });
  });

  test('the other commands print one document, whatever they say meanwhile', async () => {
    const { site } = world;
    site.write('few.yaml', stringify([pool('few', 0), manifest('one', onOne())]));
    await inLab('apply -f few.yaml');
    const outcomes = async (line: string) =>
      (await json(line)).items.map(({ name, outcome }: Record<string, string>) => `${name} ${outcome}`);
    expect(await outcomes('wait machine one --for Running')).toEqual(['one Running']);
    expect(await outcomes('scale few --replicas 1 --wait')).toEqual(['few scaled']);
    expect(await outcomes('rollout pause few')).toEqual(['few paused']);
    expect((await json('rollout history few')).items).toMatchObject([{ number: 1, current: true }]);
    expect(await json('describe pool few')).toMatchObject({ kind: 'Pool' });
    expect(parse((await inLab('describe machine one -o yaml')).stdout)).toMatchObject({ kind: 'Machine' });
    expect(await json('dashboard')).toEqual({ url: expect.stringContaining('/#code=') });
    await eventually(async () =>
      expect(await outcomes('delete machine one --wait')).toEqual(['one deleted']),
    );
  });
});

test('label sets and removes labels, replaces a value only with --overwrite, and changes nothing else', async () => {
  const { site } = world;
  await site.tenure.pools.put(pool('tagged', 1) as never);
  const [member] = await site.listed(1, { pool: 'tagged', phase: 'Running' });
  const { spec } = await site.tenure.pools.get('tagged');
  expect((await inLab('label pool tagged team=blue note=a=b set-')).stdout).toBe('pool/tagged labeled\n');
  expect(await inLab('label pool/tagged team=green')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('--overwrite'),
  });
  await inLab('label pool/tagged team=green --overwrite');
  const after = await site.tenure.pools.get('tagged');
  expect([after.metadata.labels, after.spec]).toEqual([{ team: 'green', note: 'a=b' }, spec]);

  await inLab(`label machine ${member!.metadata.name} rack=7`);
  expect((await site.read(member!)).metadata.labels).toMatchObject({ rack: '7', 'tenure/pool': 'tagged' });
  expect((await inLab(`label machine ${member!.metadata.name} tenure/pool-`)).status).toBe(2);
});

test.each([
  ['roll', ['rollout']],
  ['rollout und', ['undo']],
  ['get addr', ['addresspools']],
  ['scale ', ['pool']],
  ['scale --context lab pool named-', ['named-too']],
  ['--context = lab describe pool/named-', ['pool/named-too']],
  ['get machines --context=lab --provider o', ['one']],
  ['get machines --context=l', ['--context=lab']],
  ['wait machine x --for Dele', ['Deleting', 'Deleted']],
  ['apply --max', ['--max-destroy']],
  ['context use l', ['lab']],
  ['get pools --context nowhere ', []],
])('"tenure %s" is completed with %j', async (line, expected) => {
  const { status, stdout, stderr } = await tenure(`__complete -- ${line}`);
  expect([status, stdout.split('\n').slice(0, -1), stderr]).toEqual([0, expected, '']);
});
