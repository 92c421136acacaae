import { MAINTENANCE, type MaintenanceAction } from '../../model/kinds/operations';
import type { Phase } from '../../model/machine/phases';
import { TenureError } from '../../model/problem';
import { unless } from '../http';
import type { Tenure } from '../tenure';
import { followMachines, linePrinter } from './follow';
import { print, remark } from './output';
import { answer, report } from './report';
import { parseOne, parseTarget } from './resources';

interface Options {
  uid?: string;
  timeout?: number;
}

export async function maintain(
  tenure: Tenure,
  words: string[],
  { uid, force, wait, timeout }: Options & { force?: boolean; wait?: boolean },
  action: MaintenanceAction,
): Promise<void> {
  const { name } = parseOne(words, ['machine']);
  const show = linePrinter(`machine/${name}`);
  const accepted = await tenure.machines.maintain(name, action, { uid, force });
  show(accepted.status.maintenance!.state.toLowerCase());
  const item = { kind: 'machine', name, uid: accepted.metadata.uid };
  report({ ...item, outcome: accepted.status.maintenance!.state.toLowerCase() });
  if (!wait) return;
  await tenure.machines.waitForMaintenance(accepted, {
    timeoutMs: timeout,
    onProgress: ({ status }) => show(status.waitingFor),
  });
  show(MAINTENANCE[action].done);
  report({ ...item, outcome: MAINTENANCE[action].done });
}

export async function wait(
  tenure: Tenure,
  words: string[],
  options: Options & { for: Phase },
): Promise<void> {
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
  for (const name of names) report({ kind: 'machine', name, outcome: options.for });
}

export async function logs(
  tenure: Tenure,
  words: string[],
  options: Options & { follow?: boolean },
): Promise<void> {
  const { name } = parseOne(words, ['machine']);
  // A failure's message names this command, and a pool deletes its failed machine within seconds.
  const uid = options.uid ?? (await tenure.machines.holders(name))[0]?.metadata.uid;
  if (options.follow) {
    for await (const line of tenure.machines.followLogs(name, { uid })) {
      await answer({ lines: [line] }, () => [line]);
    }
    return;
  }
  const text = await tenure.machines.logs(name, { uid });
  const lines = text ? text.replace(/\n$/, '').split('\n') : [];
  await answer({ lines }, () => lines);
  if (!text) remark(`Machine ${name} has no output: its instance has printed nothing, or it has none.`);
}
