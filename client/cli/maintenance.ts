import type { MaintenanceAction } from '../../model/machine-changes';
import type { Tenure } from '../tenure';
import { linePrinter } from './follow';
import { parseOne } from './resources';

export interface MaintenanceOptions {
  uid?: string;
  force?: boolean;
  wait?: boolean;
  timeout?: number;
}

const DONE = { drain: 'drained', uncordon: 'uncordoned', reboot: 'rebooted' };

export async function maintain(
  tenure: Tenure,
  action: MaintenanceAction,
  words: string[],
  { uid, force, wait, timeout }: MaintenanceOptions,
): Promise<void> {
  const { name } = parseOne(words, ['machine']);
  const show = linePrinter(`machine/${name}`);
  const accepted = await tenure.machines[action](name, { uid, force });
  show(accepted.status.maintenance!.state.toLowerCase());
  if (!wait) return;
  await tenure.machines.waitForMaintenance(accepted, {
    timeoutMs: timeout,
    onProgress: ({ status }) => show(status.waitingFor),
  });
  show(DONE[action]);
}
