import { existsSync } from 'node:fs';
import { appendFile, cp, mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, isAbsolute, join, relative } from 'node:path';
import which from 'which';
import { messageOf } from '../../model/problem';
import { loadConfig } from '../../workers/config';
import { writeEditorSchemas } from '../../workers/editor-schemas';
import { print, remark } from './output';
import { report } from './report';

const PACKAGE = dirname(require.resolve('../../../package.json'));

const FILES = [
  { name: 'tenure.yaml', source: 'deploy/tenure.yaml', schema: 'config' },
  { name: 'machines.yaml', source: 'examples/local.yaml', schema: 'manifest' },
];

/** The default folders, and the names that the docs give to backups and exports. */
const IGNORED = ['.tenure/', '/secrets/', '*.backup', '*.export'];

/** Updates the schemas, and never overwrites the user's own files. It can therefore be run again after an upgrade. */
export async function init(folder: string): Promise<void> {
  await mkdir(join(folder, 'secrets'), { recursive: true, mode: 0o700 });
  await writeSchemas(folder);
  await ignoreSecrets(folder);
  for (const { name, source, schema } of FILES) {
    const path = join(folder, name);
    if (existsSync(path)) {
      print(`${path} exists, and is left as it is`);
      report({ kind: 'file', name: path, outcome: 'unchanged' });
      continue;
    }
    const hint = `# yaml-language-server: $schema=schemas/${schema}.json\n`;
    await writeFile(path, hint + (await readFile(join(PACKAGE, source), 'utf8')), { flag: 'wx' });
    print(`${path} written`);
    report({ kind: 'file', name: path, outcome: 'written' });
  }
  print('', `Next${folder === '.' ? '' : `, in ${folder}`}: tenure serve --apply machines.yaml`);
  if (which.sync('virsh', { nothrow: true })) {
    print('This computer has libvirt. For real VMs, take the # off the provider lab in tenure.yaml.');
  }
  print('For Proxmox VE or another platform, take the # off its provider in tenure.yaml.');
}

/** Adds to `.gitignore` whatever holds secrets and is not in it yet. */
async function ignoreSecrets(folder: string): Promise<void> {
  const [file, configFile] = [join(folder, '.gitignore'), join(folder, 'tenure.yaml')];
  // A wrong configuration has been reported with the schemas.
  const config = existsSync(configFile) ? await loadConfig(configFile).catch(() => undefined) : undefined;
  const configured = (config ? [config.dataDir, config.secretsDir, config.snapshotsDir] : [])
    .map((path) => relative(folder, path))
    .filter((path) => path && !isAbsolute(path) && !/^(\.\.|\.tenure)(\/|$)/.test(path))
    .map((path) => `/${path.replace(/[*?[\\]/g, '\\$&')}/`);
  const text = existsSync(file) ? await readFile(file, 'utf8') : '';
  const present = text.split(/\r?\n/);
  const missing = [...new Set([...IGNORED, ...configured])].filter((line) => !present.includes(line));
  if (missing.length === 0) return;
  const heading = `${text && '\n'}# These hold Tenure's keys and credentials.`;
  await appendFile(file, `${[heading, ...missing].join('\n')}\n`);
  const outcome = text ? 'extended' : 'written';
  print(`${file} ${outcome}`);
  report({ kind: 'file', name: file, outcome });
}

/** A configuration that is there already says which providers and plug-ins the schemas should know. */
async function writeSchemas(folder: string): Promise<void> {
  const [schemas, config] = [join(folder, 'schemas'), join(folder, 'tenure.yaml')];
  await cp(join(PACKAGE, 'dist/schemas'), schemas, { recursive: true });
  if (!existsSync(config)) return;
  const errors = await writeEditorSchemas(schemas, config).catch((error: unknown) =>
    messageOf(error).split('\n'),
  );
  for (const error of errors) remark(`The schemas may lack the fields of some providers. ${error}`);
}
