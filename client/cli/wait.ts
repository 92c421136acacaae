import type { Phase } from '../../model/phases';
import { TenureError } from '../../model/problem';
import { unless } from '../http';
import type { Tenure } from '../tenure';
import { followMachines } from './follow';
import { print } from './output';
import { parseTarget } from './resources';

export interface WaitCommandOptions {
  for: Phase;
  uid?: string;
  timeout?: number;
}

export async function wait(tenure: Tenure, words: string[], options: WaitCommandOptions): Promise<void> {
  const { names } = parseTarget(words, ['machine']);
  if (names.length === 0) {
    throw new TenureError(400, 'Name what to wait for: tenure wait machine NAME --for PHASE');
  }
  const machines = await Promise.all(
    names.map(async (name) => {
      const reading = tenure.machines.get(name, options);
      // If no machine has the name, it counts as Deleted.
      const machine = await (options.for === 'Deleted' ? unless(404, reading) : reading);
      if (!machine) print(`machine/${name} Deleted`);
      return machine ?? [];
    }),
  );
  await followMachines(tenure, machines.flat(), options.for, options);
}
