import type { Machine } from '../../model/machine';
import { messageOf, TenureError } from '../../model/problem';
import type { DeleteOptions } from '../machines';
import type { Tenure } from '../tenure';
import { followMachines } from './follow';
import { print } from './output';
import { parseTarget } from './resources';

export interface DeleteCommandOptions extends DeleteOptions {
  filename?: string[];
  wait?: boolean;
  timeout?: number;
}

interface Target {
  name: string;
  uid?: string;
}

export async function remove(tenure: Tenure, words: string[], options: DeleteCommandOptions): Promise<void> {
  const { force, abandon } = options;
  const deleting: Machine[] = [];
  const failures: string[] = [];
  for (const { name, uid } of await targetsOf(words, options)) {
    try {
      const machine = await tenure.machines.delete(name, { uid, force, abandon });
      print(`machine/${name} ${machine.status.phase.toLowerCase()}`);
      deleting.push(machine);
    } catch (error) {
      // One that is gone already is no reason to keep the others.
      if (!(error instanceof TenureError && error.status === 404)) throw error;
      failures.push(error.message);
    }
  }
  if (options.wait) {
    await followMachines(tenure, deleting, 'Deleted', options.timeout).catch((error: unknown) =>
      failures.push(messageOf(error)),
    );
  }
  if (failures.length > 0) throw new Error(failures.join('\n'));
}

async function targetsOf(words: string[], { filename, uid }: DeleteCommandOptions): Promise<Target[]> {
  if (filename) {
    if (words.length > 0 || uid !== undefined)
      throw new TenureError(400, 'Give either -f or a name, not both.');
    const { readManifests } = await import('./manifests');
    return (await readManifests(filename)).map(({ manifest, uid }) => ({
      name: manifest.metadata.name,
      uid,
    }));
  }
  const { names } = parseTarget(words, ['machine']);
  if (names.length === 0) throw new TenureError(400, 'Name what to delete: tenure delete machine NAME');
  if (uid !== undefined && names.length > 1) throw new TenureError(400, '--uid goes with one name.');
  return names.map((name) => ({ name, uid }));
}
