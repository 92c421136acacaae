import { milliseconds } from '../../model/duration';
import type { MachineFacts } from '../../model/machine/step-results';
import type { Step } from '../runtime/step';
import { hasVersion } from '../runtime/version';
import { type Completion, drainNode } from './drain';
import { isEtcdMember } from './etcd';

export const waitForPoolTurn: Step<boolean> = {
  name: 'waitForPoolTurn',
  summary: 'Wait until its pool can do without the machine',
  applies: ({ owner }) => owner !== undefined && hasVersion(5),
  async run(saga) {
    const show = (hasTurn: boolean): void => {
      saga.recordSoFar(hasTurn);
      saga.report(undefined);
    };
    for (;;) {
      await saga.wait((activities, poll) => activities.waitForPoolTurn(saga.ref, poll));
      show(true);
      if (await saga.call((activities) => activities.confirmPoolTurn(saga.ref))) return true;
      show(false);
    }
  },
  record: (poolTurn) => ({ footprint: { poolTurn } }),
};

export const waitForRebootTurn: Step = {
  name: 'waitForRebootTurn',
  summary: 'Wait until etcd can do without this member, and no other is changing',
  applies: isEtcdMember,
  run: (saga) => saga.wait((activities, poll) => activities.waitForRebootTurn(saga.ref, poll)),
};

export const rebootInstance: Step<Completion> = {
  name: 'rebootInstance',
  summary: 'Reboot the instance, and wait for a new boot ID and Ready',
  async run(saga, machine, outcomes) {
    // The waits since the drain can be long, and pods may have come to the Node meanwhile.
    let drain: Completion = machine.footprint.drainTimedOut ? 'timedOut' : 'inTime';
    while (machine.footprint.cluster && drain === 'inTime' && hasVersion(5)) {
      if (await saga.call((activities) => activities.isStillDrained(saga.ref))) break;
      drain = await drainNode.run(saga, machine, outcomes);
      saga.recordSoFar(drain);
      if (isEtcdMember(machine)) await waitForRebootTurn.run(saga, machine, outcomes);
    }
    // A machine gets as long to come back as it had to come up.
    saga.timeout.start(milliseconds(machine.spec.timeouts.create), 'reboot');
    const bootId = await saga.call((activities) => activities.readBootId(saga.ref));
    await saga.create((activities) => activities.rebootInstance(saga.ref, bootId));
    await saga.wait((activities, poll) => activities.waitForReboot(saga.ref, bootId, poll));
    return drain;
  },
  record: (drain, machine) => drainNode.record!(drain, machine),
};

/** The pool's healing is suspended meanwhile, so a provider or an etcd that is in the way gets only so long. */
export const restartLimitMs = ({ spec }: MachineFacts): number =>
  Math.min(milliseconds('5m'), milliseconds(spec.timeouts.create));

/** Whether the restart has helped is for the pool to see, which gives the Node its timeout again. */
export const restartInstance: Step = {
  name: 'restartInstance',
  summary: 'Start the instance if it is off, and otherwise reboot it',
  async run(saga, machine, outcomes) {
    saga.timeout.start(restartLimitMs(machine), 'restart');
    const wasOff = await saga.create((activities) => activities.powerOnInstance(saga.ref));
    if (wasOff || !machine.footprint.cluster) return;
    // Its etcd member can be healthy, and needed for the quorum, although its Node is not Ready.
    if (isEtcdMember(machine)) await waitForRebootTurn.run(saga, machine, outcomes);
    const bootId = await saga.call((activities) => activities.readBootId(saga.ref));
    const isRebooted = await saga.create((activities) =>
      activities.rebootUnhealthyInstance(saga.ref, bootId),
    );
    // The saga holds the etcd lock for as long as it runs.
    if (isRebooted && isEtcdMember(machine)) {
      await saga.wait((activities, poll) => activities.waitForReboot(saga.ref, bootId, poll));
    }
  },
};

export const uncordonNode: Step = {
  name: 'uncordonNode',
  summary: 'Let the Node take pods again',
  applies: ({ footprint }) => footprint.cluster !== undefined,
  run: (saga) => saga.call((activities) => activities.uncordonNode(saga.ref)),
};
