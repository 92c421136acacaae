import type { MachineRecord } from '../../model/record';
import { runsEtcd } from '../../model/roles';
import type { Step, TeardownStep } from '../runtime/step';
import { hasVersion } from '../runtime/version';

const isMember = ({ footprint, spec }: MachineRecord): boolean =>
  Boolean(footprint.cluster && runsEtcd(footprint.cluster.spec, spec.roles));
const mayHaveMember = ({ footprint, deletion }: MachineRecord): boolean =>
  footprint.etcd !== undefined && !deletion?.withCluster;

export const waitForEtcdTurn: Step = {
  name: 'waitForEtcdTurn',
  summary: 'Wait until etcd is healthy, and no other member is joining or leaving',
  applies: (machine) => isMember(machine) && !machine.footprint.founds,
  timeoutReason: () => 'JoinFailed',
  async run(saga) {
    saga.machine.footprint.etcd = {
      before: await saga.wait((activities, poll) => activities.waitForEtcdTurn(saga.ref, poll)),
    };
  },
};

export const waitForEtcdMember: Step = {
  name: 'waitForEtcdMember',
  summary: "Wait for the machine's etcd member to vote",
  applies: isMember,
  timeoutReason: () => 'JoinFailed',
  async run(saga) {
    saga.machine.footprint.etcd!.memberId = await saga.wait((activities, poll) =>
      activities.waitForEtcdMember(saga.ref, poll),
    );
  },
};

export const removeEtcdMember: TeardownStep = {
  name: 'removeEtcdMember',
  summary: 'Remove the etcd member, if quorum survives',
  applies: mayHaveMember,
  async run(saga) {
    const leftover = await saga.wait((activities, poll) => activities.removeEtcdMember(saga.ref, poll));
    const { leftovers, instanceState } = saga.machine.status;
    // The leftover is recorded only once the host is gone, because until then its member can still appear in the list.
    if (
      leftover &&
      (instanceState === 'gone' || instanceState === 'quarantined') &&
      !leftovers.includes(leftover)
    ) {
      leftovers.push(leftover);
    }
  },
  leftover: ({ metadata, spec }) => `Any etcd member of ${metadata.name} in cluster ${spec.cluster}`,
};

/**
 * A host that was still joining can add its member after the first removal and before it is destroyed. So can an RKE2
 * or k3s server that restarts, because it finds its member removed and joins again.
 */
export const removeLateEtcdMember: TeardownStep = {
  ...removeEtcdMember,
  name: 'removeLateEtcdMember',
  summary: 'Remove an etcd member that the host added at the last moment',
  applies: (machine) =>
    mayHaveMember(machine) &&
    (!machine.footprint.etcd?.memberId ||
      (machine.footprint.cluster?.spec.distribution !== 'kubeadm' && hasVersion(2))),
};
