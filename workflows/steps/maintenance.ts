import { milliseconds } from '../../model/duration';
import { runsEtcd } from '../../model/roles';
import type { Step } from '../runtime/step';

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
