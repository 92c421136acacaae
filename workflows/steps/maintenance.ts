import { milliseconds } from '../../model/duration';
import { runsEtcd } from '../../model/roles';
import type { Step } from '../runtime/step';
import { hasVersion } from '../runtime/version';
import { drainNode } from './drain';

export const waitForPoolTurn: Step = {
  name: 'waitForPoolTurn',
  summary: 'Wait until its pool can do without the machine',
  applies: ({ owner }) => owner !== undefined && hasVersion(5),
  async run(saga) {
    const { footprint } = saga.machine;
    const show = (hasTurn: boolean): void => {
      footprint.poolTurn = hasTurn;
      saga.report(undefined);
    };
    for (;;) {
      await saga.wait((activities, poll) => activities.waitForPoolTurn(saga.ref, poll));
      show(true);
      if (await saga.call((activities) => activities.confirmPoolTurn(saga.ref))) return;
      show(false);
    }
  },
};

export const waitForRebootTurn: Step = {
  name: 'waitForRebootTurn',
  summary: 'Wait until etcd can do without this member, and no other is changing',
  applies: ({ footprint, spec }) =>
    Boolean(footprint.cluster && runsEtcd(footprint.cluster.spec, spec.roles)),
  async run(saga) {
    await saga.wait((activities, poll) => activities.waitForRebootTurn(saga.ref, poll));
  },
};

export const rebootInstance: Step = {
  name: 'rebootInstance',
  summary: 'Reboot the instance, and wait for a new boot ID and Ready',
  async run(saga) {
    // The waits since the drain can be long, and pods may have come to the Node meanwhile.
    const { machine } = saga;
    while (machine.footprint.cluster && !machine.footprint.drainTimedOut && hasVersion(5)) {
      if (await saga.call((activities) => activities.isStillDrained(saga.ref))) break;
      await drainNode.run(saga);
      if (waitForRebootTurn.applies!(machine)) await waitForRebootTurn.run(saga);
    }
    // A machine gets as long to come back as it had to come up.
    saga.timeout.start(milliseconds(saga.machine.spec.timeouts.create), 'reboot');
    const bootId = await saga.call((activities) => activities.readBootId(saga.ref));
    await saga.create((activities) => activities.rebootInstance(saga.ref, bootId));
    await saga.wait((activities, poll) => activities.waitForReboot(saga.ref, bootId, poll));
  },
};

export const uncordonNode: Step = {
  name: 'uncordonNode',
  summary: 'Let the Node take pods again',
  applies: ({ footprint }) => footprint.cluster !== undefined,
  run: (saga) => saga.call((activities) => activities.uncordonNode(saga.ref)),
};
