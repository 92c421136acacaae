import type { AdoptedInstance, AdoptedNode } from '../../activities/adoption';
import { isManaged } from '../../model/cluster/managed/state';
import { canAskEtcd, runsEtcd } from '../../model/machine/roles';
import { type Step, teardownStep } from '../runtime/step';
import { isEtcdMember, waitForEtcdMember } from './etcd';
import { DELETE_WITH_CLUSTER } from './node';

export const adoptInstance: Step<(AdoptedInstance & { id: string; createdAt: number }) | null> = {
  name: 'adoptInstance',
  summary: "Check the Cluster and the instance, and tag the instance with the machine's UID",
  async run(saga, { spec }) {
    const { instanceId, unverified } = spec.adopt!;
    const adopted = await saga.create((activities) =>
      activities.adoptInstance(saga.ref, instanceId, unverified),
    );
    return adopted && { ...adopted, id: adopted.id ?? instanceId, createdAt: Date.now() };
  },
  record(adopted) {
    if (!adopted) return DELETE_WITH_CLUSTER;
    const { id, createdAt, ...found } = adopted;
    return {
      footprint: { ...found, served: true, instance: { id, createdAt, confirmed: true } },
      status: { instanceId: id, instanceState: 'running', addresses: found.addresses },
    };
  },
};

export const adoptNode: Step<AdoptedNode> = {
  name: 'adoptNode',
  summary: "Label the Node with the machine's UID",
  applies: ({ footprint }) => footprint.cluster !== undefined,
  run: (saga, { spec }) => saga.create((activities) => activities.adoptNode(saga.ref, spec.node)),
  record: ({ systemUuid, version, health, warnings }, { spec, status, footprint: { cluster } }) => ({
    footprint: { systemUuid, ...(runsEtcd(cluster!.spec, spec.roles) && { etcd: { before: [] } }) },
    status: {
      node: health,
      ...(isManaged(cluster!.spec) && { version: status.version ?? version }),
      ...(warnings.length > 0 && { warnings }),
    },
  }),
};

/** Without a key for etcd, the member is found when its cluster is taken over. */
export const findEtcdMember: typeof waitForEtcdMember = {
  ...waitForEtcdMember,
  applies: (machine) => isEtcdMember(machine) && canAskEtcd(machine.footprint.cluster!.spec),
};

export const releaseNode = teardownStep({
  name: 'releaseNode',
  summary: "Take Tenure's label and annotations off the Node",
  run: (saga) => saga.call((activities) => activities.releaseNode(saga.ref)),
  leftover: ({ metadata, spec }) =>
    `The label tenure/uid=${metadata.uid} on any Node in cluster ${spec.cluster}`,
});

export const releaseInstance = teardownStep<'gone' | null>({
  name: 'releaseInstance',
  summary: "Take Tenure's tags off the instance, and see that they are off",
  run: (saga, { spec }) =>
    saga.wait((activities, poll) => activities.releaseInstance(saga.ref, spec.adopt?.instanceId, poll)),
  record: (instanceState) => (instanceState ? { status: { instanceState } } : undefined),
  leftover: ({ metadata, spec }) => `The tag ${metadata.uid} on any instance of provider ${spec.provider}`,
});
