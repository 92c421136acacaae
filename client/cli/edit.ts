// The commands that read a resource, change it, and write it back only if nobody else has changed it meanwhile.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { kindCalled, kindWords, type Resource } from '../../model/kinds';
import { labelOf, type Manifest, manifestsIn } from '../../model/manifests';
import { writeYaml } from '../../model/manifests/documents';
import { POOL_LABEL } from '../../model/pool/members';
import { ZONE_LABEL } from '../../model/pool/placements';
import { TenureError } from '../../model/problem';
import type { Tenure } from '../tenure';
import { type ApplyCommandOptions, applyManifests } from './apply';
import { sayingThat } from './confirm';
import { runAll } from './follow';
import { readManifests } from './manifests';
import { done } from './report';
import { parseOne, parseTarget } from './resources';

const ATTEMPTS = 3;

function manifestOf({ apiVersion, kind, metadata, spec }: Resource, labels = metadata.labels): object {
  const { name, uid, resourceVersion, annotations } = metadata;
  return { apiVersion, kind, metadata: { name, uid, resourceVersion, labels, annotations }, spec };
}

export async function edit(tenure: Tenure, words: string[], options: ApplyCommandOptions): Promise<void> {
  const { kind, name } = parseOne(words, kindWords());
  const [resource, caller] = await Promise.all([
    tenure.resources(kindCalled(kind)!).get(name),
    tenure.caller(),
  ]);
  if (caller.role !== 'admin') {
    throw new TenureError(403, `Only an admin may edit, and ${caller.name} has the role ${caller.role}.`);
  }

  // The folder is its owner's alone, because a manifest may hold user data.
  const folder = await mkdtemp(join(tmpdir(), 'tenure-edit-'));
  const [file, before] = [join(folder, `${kind}.yaml`), writeYaml(manifestOf(resource))];
  await writeFile(file, before, { mode: 0o600 });
  const failure = await runEditor(file);
  const after = await readFile(file, 'utf8');
  if (after === before || !/^\s*[^#\s]/m.test(after)) {
    await rm(folder, { recursive: true });
    if (failure) throw new Error(failure);
    return done(kind, name, 'unchanged');
  }
  const applying = failure
    ? Promise.reject(new Error(failure))
    : applyEdited(tenure, resource, file, options);
  await sayingThat(`Your text is kept in ${file}.`, applying);
  await rm(folder, { recursive: true });
}

async function applyEdited(
  tenure: Tenure,
  resource: Resource,
  file: string,
  options: ApplyCommandOptions,
): Promise<void> {
  const [edited, ...others] = await readManifests([file]);
  if (others.length > 0 || labelOf(edited!.manifest) !== labelOf(resource)) {
    throw new TenureError(400, `The file must hold ${labelOf(resource)}, and nothing else.`);
  }
  const { uid, resourceVersion } = resource.metadata;
  const manifest = { ...edited!.manifest, metadata: { ...edited!.manifest.metadata, uid, resourceVersion } };
  await applyManifests(tenure, [{ ...edited!, manifest, uid }], options);
}

/** Returns what went wrong, if anything. The editor's variable is a command line, such as `code --wait`. */
async function runEditor(file: string): Promise<string | undefined> {
  const { TENURE_EDITOR, VISUAL, EDITOR } = process.env;
  const editor = TENURE_EDITOR || VISUAL || EDITOR || 'vi';
  // With `-o json`, standard output may be a pipe that is kept for the result.
  const child = spawn('sh', ['-c', `${editor} "$1"`, 'sh', file], {
    stdio: ['inherit', process.stdout.isTTY ? 1 : 2, 'inherit'],
  });
  const [status, signal] = (await once(child, 'close')) as [number | null, string | null];
  return status === 0
    ? undefined
    : `Nothing was applied, because the editor ${editor} has ended with ${status ?? signal}.`;
}

export async function label(
  tenure: Tenure,
  words: string[],
  { overwrite }: { overwrite?: boolean },
): Promise<void> {
  const isChange = (word: string): boolean => word.includes('=') || word.endsWith('-');
  const { kind, names } = parseTarget(
    words.filter((word) => !isChange(word)),
    kindWords(),
  );
  const changes = words.filter(isChange).map(parseChange);
  if (names.length === 0 || changes.length === 0) {
    throw new TenureError(
      400,
      `Name a ${kind} and a change: tenure label ${kind} NAME KEY=VALUE, or KEY- to remove one`,
    );
  }
  const client = tenure.resources(kindCalled(kind)!);

  async function labelled(resource: Resource): Promise<Manifest> {
    const labels = new Map(Object.entries(resource.metadata.labels));
    for (const [key, value] of changes) {
      if (value !== undefined && !overwrite && (labels.get(key) ?? value) !== value) {
        throw new TenureError(
          409,
          `${labelOf(resource)} has ${key}=${labels.get(key)}. To replace that, add --overwrite.`,
        );
      }
      if (value === undefined) labels.delete(key);
      else labels.set(key, value);
    }
    const value = manifestOf(resource, Object.fromEntries(labels));
    return (await manifestsIn([{ origin: labelOf(resource), value }], labelOf(resource)))[0]!.manifest;
  }

  async function write(read: Resource): Promise<void> {
    const { name, uid } = read.metadata;
    for (let [resource, attempt] = [read, 1]; ; attempt++) {
      try {
        const { outcome } = await client.apply(await labelled(resource));
        return done(kind, name, outcome === 'unchanged' ? outcome : 'labeled', { uid });
      } catch (error) {
        if (!(error instanceof TenureError) || error.status !== 409 || attempt === ATTEMPTS) throw error;
        // An autoscaler changes a pool often, which is no reason to refuse a label.
        resource = await client.get(name, { uid });
        if (resource.metadata.uid !== uid) throw error;
      }
    }
  }

  const { role, name: who } = await tenure.caller();
  if (role !== 'admin') {
    throw new TenureError(403, `Only an admin may label, and ${who} has the role ${role}.`);
  }
  const resources = await Promise.all([...new Set(names)].map((name) => client.get(name)));
  await Promise.all(resources.map(labelled));
  await runAll(resources.map((resource) => () => write(resource)));
}

function parseChange(word: string): [key: string, value: string | undefined] {
  const at = word.indexOf('=');
  const key = word.slice(0, at);
  if ([POOL_LABEL, ZONE_LABEL].includes(key)) {
    throw new TenureError(400, `Only Tenure sets the label ${key}.`);
  }
  return [key, at < 0 ? undefined : word.slice(at + 1)];
}
