import { CancellationScope } from '@temporalio/workflow';
import type { Created } from '../../activities/instances/create';
import type { Step, TeardownStep } from '../runtime/step';

export const checkProvider: Step = {
  name: 'checkProvider',
  summary: "Check the provider's credentials, and note which account they open",
  short: true,
  async run(saga) {
    saga.machine.footprint.scope = await saga.call((activities) => activities.checkProvider(saga.ref));
  },
};

export const createInstance: Step = {
  name: 'createInstance',
  summary: 'Create the instance, tagged with its UID',
  // A create that has been moved from another Temporal may have its instance already.
  applies: ({ footprint }) => !footprint.instance,
  async run(saga) {
    const { metadata, spec, footprint, status } = saga.machine;
    const scope = CancellationScope.current();
    const created = await saga
      .create((activities) =>
        activities.createInstance(saga.ref, {
          fields: spec.instance,
          labels: metadata.labels,
          userData: spec.userData,
          node: spec.node,
          again: saga.retrying,
          askedAt: Date.parse(metadata.creationTimestamp),
        }),
      )
      .catch((error: unknown) => {
        if (saga.retrying || scope.consideredCancelled) footprint.unansweredAt = Date.now();
        throw error;
      });
    // In old histories, the result is the ID alone.
    const { id, userDataDigest } = typeof created === 'string' ? ({ id: created } as Created) : created;
    footprint.userDataDigest = userDataDigest;
    // A repeated call may have created a second instance. From here on, the history says which one may boot.
    footprint.instance = { id, createdAt: Date.now(), confirmed: typeof created !== 'string' || undefined };
    Object.assign(status, { instanceId: id, instanceState: 'held' });
  },
};

export const startInstance: Step = {
  name: 'startInstance',
  summary: 'Boot the instance',
  async run(saga) {
    await saga.create((activities) => activities.startInstance(saga.ref));
    saga.machine.status.instanceState = 'starting';
  },
};

export const waitForAddress: Step = {
  name: 'waitForAddress',
  summary: 'Wait for the instance to run and have an address',
  short: true,
  async run(saga) {
    const addresses = await saga.wait((activities, poll) => activities.waitForAddress(saga.ref, poll));
    const { status, footprint, spec } = saga.machine;
    Object.assign(status, { instanceState: 'running', addresses });
    Object.assign(footprint, { addresses, served: !spec.cluster });
  },
};

export const destroyInstance: TeardownStep = {
  name: 'destroyInstance',
  summary: 'Destroy the instance, and wait until it is gone',
  short: true,
  async run(saga) {
    const { status, footprint } = saga.machine;
    await saga.call((activities) => activities.destroyInstance(saga.ref));
    if (footprint.instance) status.instanceState = 'terminating';
    const quarantine = await saga.wait((activities, poll) => activities.waitUntilGone(saga.ref, poll));
    if (footprint.instance) status.instanceState = quarantine ? 'quarantined' : 'gone';
    if (quarantine) status.leftovers.push(quarantine);
    status.addresses = [];
  },
  leftover({ metadata, spec, footprint: { instance, addresses } }) {
    // An ID that was never confirmed to carry the machine's tags may belong to someone else, so it is not named.
    const isOwn = instance && (instance.confirmed || addresses?.length);
    return `${isOwn ? `Instance ${instance.id}` : `Any instance tagged ${metadata.uid}`} on provider ${spec.provider}, with its disks`;
  },
};
