import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { readManifests } from '../../client/cli/manifests';
import { loadConfig } from '../../workers/config';
import { ROOT } from '../support/installation';

const dir = mkdtempSync(join(tmpdir(), 'tenure-test-'));
afterAll(() => rmSync(dir, { recursive: true }));

function saved(content: string | Buffer) {
  writeFileSync(join(dir, 'f.yaml'), content);
  return join(dir, 'f.yaml');
}

describe('a manifest', () => {
  const clean = readFileSync(join(ROOT, 'examples/local.yaml'), 'utf8');
  const read = async (content: string | Buffer) =>
    (await readManifests([saved(content)])).map(({ manifest }) => manifest);

  test.each([
    ['CRLF', clean.replaceAll('\n', '\r\n')],
    ['CR', clean.replaceAll('\n', '\r')],
    ['a BOM', `\uFEFF${clean}`],
    ['empty documents', `---\n---\n# nothing\n---\n${clean}---\n`],
    [
      'another letter case',
      clean.replaceAll('kind: Machine', 'kind: machine').replaceAll('tenure/v1', 'Tenure/V1'),
    ],
  ])('with %s reads as the clean one does', async (_, content) => {
    expect(await read(content)).toEqual(await read(clean));
  });

  test('keeps a digest that looks like too large a number as text', async () => {
    expect(await read(clean.replace('tier: web', 'tier: 1e63402'))).toEqual(
      await read(clean.replace('tier: web', 'tier: "1e63402"')),
    );
  });

  test.each([
    ['UTF-16', Buffer.from(`\uFEFF${clean}`, 'utf16le'), 'f.yaml: is not UTF-8'],
    ['a tab for indentation', 'kind: Machine\nspec:\n\tprovider: local\n', 'f.yaml, line 3: Tabs'],
    ['a no-break space after a key', 'kind:\u00a0Machine\nspec: {}\n', 'line 1 has a no-break space'],
    ['a repeated key', 'kind: Machine\nkind: Machine\n', 'line 2: Map keys must be unique'],
    ['a name that is given twice', `${clean}---\n${clean}`, 'machine/web-1 is also in'],
    [
      'a label that YAML reads as a number',
      clean.replace('tier: web', 'tier: 1.10'),
      'document 1: metadata.labels.tier: must be text; put it in quotes',
    ],
    [
      'a number in quotes',
      clean.replace('replicas: 3', 'replicas: "3"'),
      'spec.replicas: must be a number, without quotes',
    ],
    ['a number that JSON cannot hold', 'kind: Machine\nspec: { a: .inf }', 'line 2: infinity and NaN'],
    ['an unknown kind', 'kind: Pod', 'kind: must be'],
    ['plain text', 'hello', 'f.yaml: must be a mapping'],
    ['nothing', '# only a comment\n', 'there is no manifest'],
    ['an anchor within itself', 'spec: &a { b: *a }', 'circular'],
    ['more than the limit', '#'.repeat(17 * 2 ** 20), 'over the limit of 16 MiB'],
  ])('with %s is refused, naming the cause', async (_, content, message) => {
    await expect(read(content)).rejects.toMatchObject({
      status: 400,
      message: expect.stringContaining(message),
    });
  });
});

describe('the configuration', () => {
  test('has defaults for everything, and paths relative to its file', async () => {
    expect(await loadConfig(saved('\uFEFF# empty\r\n'))).toMatchObject({
      listen: { host: '127.0.0.1', port: 7400 },
      dataDir: join(dir, '.tenure'),
      secretsDir: join(dir, 'secrets'),
      temporal: { port: 7233, uiPort: 8233 },
      providers: { local: { type: 'local' } },
    });
    expect(await loadConfig(saved('listen: "[::1]:80"\nproviders: { a: { type: Local } }'))).toMatchObject({
      listen: { host: '::1', port: 80 },
      providers: { a: { type: 'local' } },
    });
  });

  const one = (settings: string) => `providers: { one: { type: opennebula, ${settings} } }`;

  test.each([
    ['datadir: x', 'f.yaml: datadir: unknown field; did you mean "dataDir"?'],
    ['listen: 7400', 'listen: must be host:port'],
    ['temporal: { port: 70000 }', 'temporal.port: must be a port'],
    [
      'providers: { one: { type: openstack } }',
      'providers.one.type: must be one of ec2, gce, harvester, kubevirt, libvirt, local, opennebula, proxmox, ssh, vsphere',
    ],
    [
      'providers: { one: { type: local, watchInterval: 10 } }',
      'providers.one.watchInterval: must be a duration',
    ],
    [one('auth: { env: A }'), 'providers.one.endpoint: must be a URL'],
    [one('endpoint: "http://a:hunter2@one/RPC2", auth: { env: A }'), 'must hold no credentials'],
    [one('endpoint: "http://one/RPC2", auth: "a:hunter2"'), 'providers.one.auth: must be { env: NAME }'],
    ['auth: "a:hunter2', 'line 1'],
    ['listen: a:1\n---\nlisten: b:2', 'must be one document'],
  ])('refuses %s', async (content, message) => {
    const error = await loadConfig(saved(content)).catch((thrown) => thrown);
    expect(error).toMatchObject({ status: 400, message: expect.stringContaining(message) });
    expect(error.message).not.toContain('hunter2');
  });
});
