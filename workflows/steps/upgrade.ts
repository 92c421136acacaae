// The steps of an upgrade in place.
import type { Undrained } from '../../activities/nodes/upgrade';
import { milliseconds } from '../../model/duration';
import type { Step } from '../runtime/step';
import { type Completion, cordonNode, drainNode } from './drain';
import { isEtcdMember } from './etcd';

export const inspectCluster: Step<Undrained | null> = {
  name: 'inspectCluster',
  summary: "See whether the Node's pods have anywhere to go",
  run: (saga, { status }) =>
    saga.call((activities) => activities.inspectCluster(saga.ref, status.maintenance!.upgrade!)),
  record: (undrained) => ({ footprint: { undrained: undrained ?? undefined } }),
};

/** A cluster's only Node is cordoned, and keeps its pods. */
export const unlessUndrained = (step: Step): Step => ({
  ...step,
  async run(saga, machine, outcomes) {
    const { undrained } = machine.footprint;
    const isLeftOut = step === cordonNode ? undrained === 'clusterDown' : undrained;
    return isLeftOut ? undefined : step.run(saga, machine, outcomes);
  },
});

export const waitForUpgradeTurn: Step<Completion> = {
  name: 'waitForUpgradeTurn',
  summary: 'Wait until every other etcd member is healthy, and see that the Node is still drained',
  async run(saga, machine, outcomes) {
    const { undrained, drainTimedOut } = machine.footprint;
    for (let drain: Completion = drainTimedOut ? 'timedOut' : 'inTime'; ;) {
      if (isEtcdMember(machine) && undrained !== 'clusterDown') {
        await saga.wait((activities, poll) => activities.waitForUpgradeTurn(saga.ref, poll));
      }
      if (undrained || drain === 'timedOut') return drain;
      if (await saga.call((activities) => activities.isStillDrained(saga.ref))) return drain;
      drain = await drainNode.run(saga, machine, outcomes);
    }
  },
  record: (drain, machine) => drainNode.record!(drain, machine),
};

export const upgradeHost: Step<number | null> = {
  name: 'upgradeHost',
  summary:
    "Run the install command and the distribution's upgrade, and wait for a Ready Node of the new version",
  runsToEnd: true,
  run(saga, { spec, status }) {
    const { upgrade, since } = status.maintenance!;
    saga.timeout.start(milliseconds(spec.timeouts.create), 'upgrade');
    return saga.wait((activities, poll) => activities.upgradeHost(saga.ref, { ...upgrade!, since }, poll));
  },
  record: (certifiedAt) => ({ footprint: { upgraded: true, ...(certifiedAt && { certifiedAt }) } }),
};
