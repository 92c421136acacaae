import { execFile } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { withVersion } from '../../model/cluster/managed/version';
import { MANIFESTS, manifestsIn } from '../../model/manifests';
import { check } from '../../model/manifests/check';
import { parseDocuments } from '../../model/manifests/documents';
import { PROVIDER_TYPES } from '../../providers/registry';
import { parseConfig } from '../../workers/config';
import { ROOT } from '../support/installation';

const filesIn = (folder: string, ending: string) =>
  readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith(ending))
    .map((file) => join(folder, file));
const read = (file: string) => readFileSync(join(ROOT, file), 'utf8');
const pages = ['README.md', 'CONTRIBUTING.md', ...filesIn('docs', '.md')];

/** Every YAML block, every manifest that a shell block pipes into a command, and every example file. */
const blocks = [
  ...pages.flatMap((page) =>
    [...read(page).matchAll(/^```yaml\n([^]*?)^```|<<'?END'?\n(apiVersion[^]*?)^END/gm)].map(
      ([, block, piped], index) => [`${page}, block ${index + 1}`, (block ?? piped)!],
    ),
  ),
  // Helm and kustomize read the others, in test/gitops.
  ...filesIn('examples', '.yaml')
    .filter((file) => !/\/chart\/|kustomization/.test(file))
    .map((file) => [file, read(file)]),
] as [string, string][];

/** The type of each provider that the docs name. */
const TYPES: Record<string, string> = {
  local: 'local',
  lab: 'libvirt',
  one: 'opennebula',
  pve: 'proxmox',
  racks: 'ssh',
  aws: 'ec2',
};

test('the docs show every kind of manifest', () => {
  const text = blocks.map(([, block]) => block).join('\n');
  for (const kind of Object.keys(MANIFESTS)) expect(text).toContain(`kind: ${kind}\n`);
});

test.each(blocks)('%s is a valid manifest or configuration', async (origin, block) => {
  const documents = parseDocuments(Buffer.from(block), origin);
  const first = documents[0]!.value as { kind?: string; provider?: { type: string }; instance?: unknown };
  if (first.provider) {
    await parseConfig({ providers: { account: first.provider } }, ROOT);
    check(PROVIDER_TYPES[first.provider.type]!.instance, first.instance);
  } else if (!first.kind) await parseConfig(first, ROOT);
  else {
    for (const { manifest } of await manifestsIn(documents, origin)) {
      if (manifest.kind === 'Cluster' || manifest.kind === 'AddressPool') continue;
      const spec = manifest.kind === 'Pool' ? manifest.spec.template : manifest.spec;
      const { provider, instance } = withVersion(spec, 'v1.34.3');
      expect(TYPES).toHaveProperty(provider);
      if (!('adopt' in spec)) check(PROVIDER_TYPES[TYPES[provider]!]!.instance, instance);
    }
  }
});

test.each(pages)('every link in %s leads to a file, and to a heading in it', (page) => {
  const anchorsOf = (file: string) =>
    [...read(file).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
      heading!
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].filter(
    ([, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));
    },
  );
  expect(broken.map(([link]) => link)).toEqual([]);
});

test('the tables of fields agree with the schemas', async () => {
  const generator = ['--import', 'tsx', 'scripts/reference.ts', '--check'];
  const { stderr } = await promisify(execFile)(process.execPath, generator, { cwd: ROOT });
  expect(stderr).toBe('');
});
