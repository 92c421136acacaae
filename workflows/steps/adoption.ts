import { isManaged } from '../../model/managed/state';
import { runsEtcd } from '../../model/roles';
import type { Step, TeardownStep } from '../runtime/step';
import { deleteWithCluster } from './node';

export const adoptInstance: Step = {
  name: 'adoptInstance',
  summary: "Check the Cluster and the instance, and tag the instance with the machine's UID",
  async run(saga) {
    const { spec, status, footprint } = saga.machine;
    const { instanceId, unverified } = spec.adopt!;
    const adopted = await saga.create((activities) =>
      activities.adoptInstance(saga.ref, instanceId, unverified),
    );
    if (!adopted) return deleteWithCluster(saga.machine);
    const { id = instanceId, ...found } = adopted;
    Object.assign(footprint, found, {
      served: true,
      instance: { id, createdAt: Date.now(), confirmed: true },
    });
    Object.assign(status, { instanceId: id, instanceState: 'running', addresses: adopted.addresses });
  },
};

export const adoptNode: Step = {
  name: 'adoptNode',
  summary: "Label the Node with the machine's UID",
  applies: ({ footprint }) => footprint.cluster !== undefined,
  async run(saga) {
    const { spec, status, footprint } = saga.machine;
    const { systemUuid, version, health, warnings } = await saga.create((activities) =>
      activities.adoptNode(saga.ref, spec.node),
    );
    footprint.systemUuid = systemUuid;
    if (runsEtcd(footprint.cluster!.spec, spec.roles)) footprint.etcd = { before: [] };
    if (isManaged(footprint.cluster!.spec)) status.version ??= version;
    status.node = health;
    if (warnings.length > 0) status.warnings = warnings;
  },
};

export const releaseNode: TeardownStep = {
  name: 'releaseNode',
  summary: "Take Tenure's label and annotations off the Node",
  applies: ({ footprint }) => footprint.cluster !== undefined,
  run: (saga) => saga.call((activities) => activities.releaseNode(saga.ref)),
  leftover: ({ metadata, spec }) =>
    `The label tenure/uid=${metadata.uid} on any Node in cluster ${spec.cluster}`,
};

export const releaseInstance: TeardownStep = {
  name: 'releaseInstance',
  summary: "Take Tenure's tags off the instance, and see that they are off",
  async run(saga) {
    const adopted = saga.machine.spec.adopt?.instanceId;
    const state = await saga.wait((activities, poll) => activities.releaseInstance(saga.ref, adopted, poll));
    if (state) saga.machine.status.instanceState = state;
  },
  leftover: ({ metadata, spec }) => `The tag ${metadata.uid} on any instance of provider ${spec.provider}`,
};
