import { setTimeout as sleep } from 'node:timers/promises';
import { TenureError } from '../../model/problem';
import type { Orphan } from '../../model/provider/schema';
import type { MachineDeleteOptions } from '../machines';
import type { Tenure } from '../tenure';
import { linePrinter, runAll } from './follow';
import { done } from './report';

/** Each name is `provider/instance`, or the instance's ID alone if only one provider has it. */
export async function deleteOrphans(
  tenure: Tenure,
  names: string[],
  options: MachineDeleteOptions & { wait?: boolean; timeout?: number },
): Promise<void> {
  const { force, abandon, keep, shrink, wait, timeout = Infinity } = options;
  if (shrink) throw new TenureError(400, '--shrink applies only to machines.');
  if (keep) throw new TenureError(400, '--keep does not apply to orphans.');
  const listed = await tenure.orphans.list();
  const orphans = names.map((name) => ({ ...orphanNamed(name, listed), name }));

  const waits: (() => Promise<void>)[] = [];
  async function request({ provider, instanceId, uid, name }: Orphan): Promise<void> {
    await tenure.orphans.delete(provider, instanceId, { uid, force, abandon });
    done('orphan', name, 'deleting');
    waits.push(async () => {
      const show = linePrinter(`orphan/${name}`);
      for (const deadline = Date.now() + timeout; ; await sleep(500)) {
        const [orphan] = matching(`${provider}/${instanceId}`, await tenure.orphans.list());
        if (!orphan) break;
        show(orphan.waitingFor ?? '');
        if (Date.now() > deadline) throw new Error(`The orphan ${name} has not gone yet.`);
      }
      done('orphan', name, 'Deleted');
    });
  }
  await runAll([...orphans.map((orphan) => () => request(orphan)), async () => wait && runAll(waits)]);
}

const matching = (name: string, orphans: Orphan[]): Orphan[] =>
  orphans.filter(({ provider, instanceId }) => [instanceId, `${provider}/${instanceId}`].includes(name));

function orphanNamed(name: string, orphans: Orphan[]): Orphan {
  const [orphan, ...others] = matching(name, orphans);
  if (!orphan) throw new TenureError(404, `There is no orphan ${name}.`);
  if (others.length > 0) {
    throw new TenureError(
      400,
      `Several providers have an orphan ${name}. Name it as ${orphan.provider}/${name}.`,
    );
  }
  return orphan;
}
