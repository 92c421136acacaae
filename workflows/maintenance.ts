import { setHandler, workflowInfo } from '@temporalio/workflow';
import { formatDuration } from '../model/duration';
import type { Failure, Maintenance } from '../model/machine/schema';
import { isBlocked } from '../model/machine/wait';
import type { MachineRecord } from '../model/stored/machine';
import { cancel, stopMaintenance } from './messages/definitions';
import type { Checkpoint, SagaEnd } from './messages/payloads';
import { withCancelHandler } from './runtime/cancellation';
import { Saga } from './runtime/saga';
import type { Step } from './runtime/step';
import { cordonNode, drainNode, waitForVolumes } from './steps/drain';
import { waitForEtcdMember } from './steps/etcd';
import { withLastLines } from './steps/last-lines';
import {
  rebootInstance,
  restartInstance,
  restartLimitMs,
  uncordonNode,
  waitForPoolTurn,
  waitForRebootTurn,
} from './steps/maintenance';
import { inspectCluster, unlessUndrained, upgradeHost, waitForUpgradeTurn } from './steps/upgrade';

const DRAIN = [cordonNode, drainNode, waitForVolumes];

export const MAINTENANCE_STEPS: Record<Maintenance['state'], Step[]> = {
  Draining: DRAIN,
  Drained: [],
  Rebooting: [waitForPoolTurn, ...DRAIN, waitForRebootTurn, rebootInstance, waitForEtcdMember, uncordonNode],
  Upgrading: [
    waitForPoolTurn,
    inspectCluster,
    ...DRAIN.map(unlessUndrained),
    waitForUpgradeTurn,
    upgradeHost,
    waitForEtcdMember,
    uncordonNode,
  ],
  Uncordoning: [uncordonNode],
  Healing: [restartInstance],
};

/** `maintenance/<uid>` drains, reboots, upgrades or uncordons a Running machine. It has nothing to undo. */
export async function maintainMachine(machine: MachineRecord, checkpoint?: Checkpoint): Promise<SagaEnd> {
  const saga = new Saga(machine, checkpoint);
  const own = machine.status.maintenance!;
  const all = MAINTENANCE_STEPS[own.state].filter((step) => !(step === uncordonNode && own.wasCordoned));
  const steps = checkpoint ? all.slice(all.findIndex(({ name }) => name === checkpoint.step)) : all;
  let stopped = false;
  const stop = (): void => void (stopped = true);
  setHandler(stopMaintenance, ({ state, since } = own) => {
    if (state === own.state && since === own.since) stop();
  });
  setHandler(cancel, stop, { description: 'Ends the maintenance, and uncordons the Node.' });

  const historyIsLong = (): boolean => isBlocked(saga.waitReason) && workflowInfo().continueAsNewSuggested;
  // A step is stopped only while it waits, so that no call to cordon the Node arrives after the one that uncordons it.
  const shouldStop = (): boolean =>
    (stopped && saga.waitReason !== undefined && !saga.current.step.runsToEnd) ||
    saga.timeout.expired ||
    historyIsLong();

  const fail = async (step: Step, failure: Failure): Promise<SagaEnd> =>
    saga.end(step === upgradeHost ? await withLastLines(saga, failure) : failure);

  return withCancelHandler(stop, async () => {
    for (const step of steps.filter((each) => each.applies?.(machine) ?? true)) {
      const result = stopped ? undefined : await saga.perform(step, 'maintenance', shouldStop);
      if (result?.outcome === 'done') continue;
      if (stopped) return { ...saga.end(), cancelled: true };
      if (result?.outcome === 'failed') return fail(step, result.failure);
      if (!saga.timeout.expired) return saga.continueAsNew({ step: step.name });
      const limit =
        own.state === 'Healing' ? formatDuration(restartLimitMs(machine)) : machine.spec.timeouts.create;
      const message = `It has not come back within ${limit}. ${saga.waitReason?.waitingFor ?? ''}`;
      return fail(step, { reason: 'InstanceFailed', message: message.trim() });
    }
    return saga.end();
  });
}
