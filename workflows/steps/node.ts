import { proxyActivities } from '@temporalio/workflow';
import type { Activities } from '../../activities';
import { escalated } from '../../model/deletion';
import type { MachineRecord } from '../../model/record';
import { usesJoinToken } from '../../model/roles';
import type { Step, StepContext, TeardownStep } from '../runtime/step';

const joins = ({ footprint }: MachineRecord): boolean => footprint.cluster !== undefined;
const hasToken = ({ footprint, spec }: MachineRecord): boolean =>
  Boolean(
    footprint.cluster &&
    !footprint.founds &&
    !spec.adopt &&
    usesJoinToken(footprint.cluster.spec, spec.roles),
  );
const joinFailed = (): 'JoinFailed' => 'JoinFailed';

/** Deletes a machine that has found its cluster being deleted, because that delete may have missed it. */
export function deleteWithCluster(machine: MachineRecord): void {
  machine.deletion = escalated(machine.deletion, { withCluster: true });
}

export const checkCluster: Step = {
  name: 'checkCluster',
  summary: 'Copy the Cluster, and check its credentials',
  applies: ({ spec }) => spec.cluster !== undefined,
  timeoutReason: joinFailed,
  async run(saga) {
    const { machine } = saga;
    const cluster = await saga.call((activities) => activities.checkCluster(saga.ref, machine.spec.cluster!));
    if (cluster) machine.footprint.cluster = cluster;
    else deleteWithCluster(machine);
  },
};

export const waitForNodeName: Step = {
  name: 'waitForNodeName',
  summary: "Make sure that nothing in the cluster has the machine's name",
  applies: (machine) => joins(machine) && !machine.footprint.founds,
  timeoutReason: joinFailed,
  async run(saga) {
    await saga.wait((activities, poll) => activities.waitForNodeName(saga.ref, poll));
  },
};

export const issueJoinToken: Step = {
  name: 'issueJoinToken',
  summary: "Make a join token that is good until the create's timeout",
  applies: hasToken,
  timeoutReason: joinFailed,
  async run(saga) {
    await saga.create((activities) =>
      activities.issueJoinToken(saga.ref, Date.now() + saga.timeout.remainingMs),
    );
  },
};

const { issueJoinToken: issueAgain } = proxyActivities<Activities>({
  summary: "Make the join token good until the create's extended timeout",
  scheduleToCloseTimeout: '5m',
  heartbeatTimeout: '10s',
  retry: { maximumInterval: '5s' },
});

/**
 * Extends the join token after the create's timeout has been extended. The activity does nothing once the create has
 * begun to revoke the token.
 */
export async function extendJoinToken(saga: StepContext): Promise<void> {
  const { machine } = saga;
  const began = (step: Step): boolean => machine.status.steps.some(({ name }) => name === step.name);
  if (!began(issueJoinToken) || began(revokeJoinToken)) return;
  await issueAgain(saga.ref, Date.now() + saga.timeout.remainingMs).catch(() => {});
}

export const waitForNode: Step = {
  name: 'waitForNode',
  summary: "Wait for this machine's Node to be Ready",
  applies: joins,
  timeoutReason: joinFailed,
  async run(saga) {
    const { status, footprint } = saga.machine;
    const { systemUuid, health } = await saga.wait((activities, poll) =>
      activities.waitForNode(saga.ref, poll),
    );
    Object.assign(footprint, { systemUuid, served: true });
    if (health.healthy) footprint.neverReady = undefined;
    status.node = health;
  },
};

export const labelNode: Step = {
  name: 'labelNode',
  summary: 'Set the labels that a kubelet may not set itself',
  applies: joins,
  timeoutReason: joinFailed,
  run: (saga) =>
    saga.call((activities) => activities.labelNode(saga.ref, saga.machine.spec.node?.labels ?? {})),
};

export const revokeJoinToken: TeardownStep = {
  name: 'revokeJoinToken',
  summary: 'Revoke the join token',
  applies: hasToken,
  inCluster: true,
  run: (saga) => saga.call((activities) => activities.revokeJoinToken(saga.ref)),
  leftover: ({ metadata, spec }) =>
    `Any join token labelled tenure/uid=${metadata.uid} in cluster ${spec.cluster}, until it expires`,
};

const unfenced = ({ spec }: MachineRecord): string =>
  `Its kubelet's credentials, which are not fenced in cluster ${spec.cluster}`;

export const fenceNode: TeardownStep = {
  name: 'fenceNode',
  summary: 'Keep the host that could not be cleaned from registering again',
  applies: (machine) =>
    joins(machine) && machine.footprint.instance !== undefined && machine.status.instanceState !== 'gone',
  inCluster: true,
  async run(saga) {
    const refusal = await saga.call((activities) => activities.fenceNode(saga.ref));
    if (refusal) saga.machine.status.leftovers.push(`${unfenced(saga.machine)}: ${refusal}`);
  },
  leftover: unfenced,
};

export const deleteNode: TeardownStep = {
  name: 'deleteNode',
  summary: 'Delete the Node and what belongs to it',
  applies: joins,
  inCluster: true,
  async run(saga) {
    await saga.wait((activities, poll) => activities.deleteNode(saga.ref, poll));
    saga.machine.status.node = undefined;
  },
  leftover: ({ metadata, spec }) => `Any Node labelled tenure/uid=${metadata.uid} in cluster ${spec.cluster}`,
};
