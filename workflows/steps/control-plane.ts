// The steps that bring up a control plane. All but the handover of keys are only for managed clusters.
import type { Admission } from '../../activities/clusters/founding';
import { isServer } from '../../model/machine/roles';
import type { MachineFacts } from '../../model/machine/step-results';
import { inManagedCluster } from '../../model/machine/teardown';
import { type Step, teardownStep } from '../runtime/step';
import { hasVersion } from '../runtime/version';
import { isEtcdMember } from './etcd';

const isFounder = ({ footprint }: MachineFacts): boolean => footprint.founds === true;
const isRestorer = (machine: MachineFacts): boolean =>
  isFounder(machine) && machine.footprint.restores !== undefined;

export const waitForControlPlane: Step<Admission> = {
  name: 'waitForControlPlane',
  summary: 'Take the right to found the cluster, or wait until it can be joined',
  applies: inManagedCluster,
  untimed: true,
  run: (saga) => saga.wait((activities, poll) => activities.waitForControlPlane(saga.ref, poll)),
  record: ({ founds, isFirst, version, restores }) => ({
    footprint: {
      founds,
      neverReady: isFirst || undefined,
      ...(restores && { restores }),
      ...(founds && { etcd: { before: [] } }),
    },
    status: { version },
  }),
};

export const handOverKeys: Step<string[] | null> = {
  name: 'handOverKeys',
  summary: "Send the cluster's keys to the host",
  applies: (machine) =>
    isServer(machine.spec.roles) && !isRestorer(machine) && (inManagedCluster(machine) || hasVersion(6)),
  timeoutReason: () => 'JoinFailed',
  async run(saga, machine) {
    // A host adds its etcd member as soon as it has the keys. Until that member has started, it is known only by its
    // address, which the provider forgets with the instance. So the address is stored first.
    if (isEtcdMember(machine) && !isFounder(machine) && hasVersion(8)) {
      saga.recordSoFar(
        await saga.wait((activities, poll) => activities.waitForHandoverAddress(saga.ref, poll)),
      );
      saga.report(undefined);
    }
    return saga.wait((activities, poll) => activities.handOverKeys(saga.ref, poll));
  },
  record: (addresses) => (addresses?.length ? { footprint: { addresses } } : undefined),
};

export const handOverSnapshot: Step = {
  name: 'handOverSnapshot',
  summary: "Send the cluster's keys and its snapshot to the host",
  applies: isRestorer,
  timeoutReason: () => 'JoinFailed',
  run: (saga) => saga.wait((activities, poll) => activities.handOverSnapshot(saga.ref, poll)),
};

export const repairCluster: Step = {
  name: 'repairCluster',
  summary: "Bring the snapshot's Nodes, fences and join tokens up to date",
  applies: isRestorer,
  timeoutReason: () => 'JoinFailed',
  run: (saga) => saga.wait((activities, poll) => activities.repairCluster(saga.ref, poll)),
};

export const waitForApiServer: Step = {
  name: 'waitForApiServer',
  summary: "Wait for the new cluster's API server to answer at its endpoint",
  applies: (machine) => isFounder(machine) && !isRestorer(machine),
  timeoutReason: () => 'JoinFailed',
  run: (saga) => saga.wait((activities, poll) => activities.waitForApiServer(saga.ref, poll)),
};

export const waitForControlPlanePods: Step = {
  name: 'waitForControlPlanePods',
  summary: "Wait for the Node's API server, controller manager and scheduler to be ready",
  applies: (machine) => inManagedCluster(machine) && machine.spec.roles!.includes('control-plane'),
  timeoutReason: () => 'JoinFailed',
  run: (saga) => saga.wait((activities, poll) => activities.waitForControlPlanePods(saga.ref, poll)),
};

/** Until this step, nobody else has joined the cluster or got credentials for it, so nothing is lost with the founder. */
export const finishFounding: Step = {
  name: 'finishFounding',
  summary: 'Record that the cluster exists, and must never be founded again',
  applies: isFounder,
  run: (saga) => saga.create((activities) => activities.finishFounding(saga.ref)),
  record: () => ({ footprint: { founds: false } }),
};

/** The cluster's workflow decides whether the founding counts, because the reply to `finishFounding` may have been lost. */
export const resignAsFounder = teardownStep<boolean>({
  name: 'resignAsFounder',
  summary: 'Give up founding the cluster, unless that has already succeeded',
  run: (saga) => saga.call((activities) => activities.resignAsFounder(saga.ref)),
  // Without a cluster, the other steps have nothing to drain or to remove from it.
  record: (isFounded) =>
    isFounded
      ? undefined
      : { footprint: { cluster: undefined, etcd: undefined }, status: { node: undefined } },
});
