import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { assertPortFree } from '../../io/ports';
import { Installation, ROOT } from '../support/installation';
import { eachVariant, long } from '../support/needs';
import { Program } from '../support/program';

const INSTALL_MS = 600_000;

/** Both go into one project, so that the second finds its dependencies there. */
const app = mkdtempSync(join(tmpdir(), 'tenure-test-'));
afterAll(() => rmSync(app, { recursive: true }));

async function run(cwd: string, command: string, ...args: string[]) {
  const { status, stdout, stderr } = await new Program(command, args, { cwd }).ended;
  if (status !== 0) throw new Error(`${command} ${args.join(' ')}\n${stdout}${stderr}`);
  return stdout.trim();
}

/** Each returns what to give to `npm install`, from a copy of the checkout. The second takes minutes. */
const SOURCES = {
  async 'npm pack'(copy: string) {
    // This saves a build. The other source is built from nothing.
    cpSync(join(ROOT, 'dist'), join(copy, 'dist'), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
    return join(copy, (await run(copy, 'npm', 'pack', '--silent')).split('\n').at(-1)!);
  },
  async 'a git URL'(copy: string) {
    // npm would install all the tools for tests too.
    const manifest = JSON.parse(readFileSync(join(copy, 'package.json'), 'utf8'));
    for (const name of Object.keys(manifest.devDependencies)) {
      if (/jest|eslint|swc|google|playwright|prettier/.test(name)) delete manifest.devDependencies[name];
    }
    writeFileSync(join(copy, 'package.json'), JSON.stringify(manifest));
    await run(
      copy,
      'sh',
      '-c',
      'git init -q && git add . && git -c user.name=test -c user.email=test@example.invalid commit -qm test',
    );
    return `git+file://${copy}`;
  },
};

function copyOfCheckout(dir: string) {
  const copy = join(dir, 'checkout');
  cpSync(ROOT, copy, {
    recursive: true,
    filter: (path) => !/^(node_modules|dist|test|secrets|\.git|\.tenure)$/.test(relative(ROOT, path)),
  });
  return copy;
}

async function install(source: string) {
  rmSync(join(app, 'node_modules/tenure'), { recursive: true, force: true });
  writeFileSync(join(app, 'package.json'), '{}');
  // With versions to start from, npm need not ask the registry about each package.
  cpSync(join(ROOT, 'package-lock.json'), join(app, 'package-lock.json'));
  rmSync(join(app, 'node_modules/.package-lock.json'), { force: true });
  await run(app, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', source);
}

const PROGRAM = `
import { type Machine, Tenure } from 'tenure';
import { defineProvider, type Provider, z } from 'tenure/provider';
import type { ContractTest } from 'tenure/provider/testing';
export const tests: ContractTest[] = [];
export const plugin = defineProvider({
  options: z.object({ region: z.string() }),
  instance: z.object({}),
  // @ts-expect-error The options have no such field.
  open: ({ regoin }) => ({}) as Provider,
});
const tenure = new Tenure({ url: process.argv[2]!, token: process.env.TENURE_TOKEN! });
// @ts-expect-error There is no such phase.
export const wrong = () => tenure.machines.waitFor('web-1', 'Runing');
const machine: Machine = await tenure.machines.waitFor('web-1', 'Running');
console.log(machine.status.phase);
`;

eachVariant(long(test), Object.entries(SOURCES))(
  'installed from %s, it serves without a configuration file, and its library imports with its types',
  async (_, sourceFrom) => {
    const site = await Installation.create(mkdtempSync(join(tmpdir(), 'tenure-test-')));
    try {
      await install(await sourceFrom(copyOfCheckout(site.dir)));
      const tenure = (cwd: string, ...args: string[]) => {
        site.programs.push(new Program(join(app, 'node_modules/.bin/tenure'), args, { cwd, env: site.env }));
        return site.programs.at(-1)!;
      };

      expect(await tenure(site.dir, 'init', 'team').ended).toMatchObject({ status: 0 });
      expect(JSON.parse(readFileSync(join(site.dir, 'team/schemas/manifest.json'), 'utf8')).title).toBe(
        'A Tenure manifest',
      );
      // Without a file it takes the default ports, which one Tenure at a time can have.
      const defaultsFree = await Promise.all(
        [7400, 7233, 8233].map((port) => assertPortFree('127.0.0.1', port, '')),
      ).then(Boolean, () => false);
      if (!defaultsFree) site.configure({ local: { type: 'local' } });
      const serve = await tenure(site.dir, 'serve', '--apply', 'team/machines.yaml').printed(
        /In another terminal/,
      );
      const url = /ready at +(\S+)/.exec(serve.stdout)![1]!;
      expect(await (await fetch(`${url}/main.js`)).text()).toContain('Needs attention');

      writeFileSync(join(app, 'program.mts'), PROGRAM);
      await run(
        app,
        join(ROOT, 'node_modules/.bin/tsc'),
        ...`--strict --module nodenext --target es2022 --types node --typeRoots ${ROOT}/node_modules/@types program.mts`.split(
          ' ',
        ),
      );
      expect(
        (await new Program(process.execPath, ['program.mjs', url], { cwd: app, env: site.env }).ended).stdout,
      ).toBe('Running\n');
      expect(await tenure(site.dir, 'delete', 'machine', 'web-1', '--wait').ended).toMatchObject({
        status: 0,
      });
      await serve.stop();
    } finally {
      await site.close();
    }
  },
  INSTALL_MS,
);

long(test)(
  'the example plug-in, installed outside the checkout beside the packed Tenure, passes the contract and runs a machine',
  async () => {
    const site = await Installation.create(mkdtempSync(join(tmpdir(), 'tenure-test-')));
    try {
      await install(await SOURCES['npm pack'](copyOfCheckout(site.dir)));
      const source = join(app, 'plugin');
      cpSync(join(app, 'node_modules/tenure/examples/plugin'), source, { recursive: true });
      const tap = await run(source, process.execPath, '--test', '--test-reporter=tap');
      expect(tap).toMatch(/^# pass 12\n# fail 0$/m);

      const tarball = join(source, await run(source, 'npm', 'pack', '--silent'));
      await run(app, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', tarball);
      site.program = join(app, 'node_modules/.bin/tenure');
      await site.configure({ own: { type: 'plugin', module: 'tenure-provider-files' } }).start();
      await site.deleted(await site.running('own-1', { provider: 'own', instance: { image: 'debian' } }));
    } finally {
      await site.close();
    }
  },
  INSTALL_MS,
);
