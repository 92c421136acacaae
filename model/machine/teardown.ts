import { isManaged } from '../cluster/managed/state';
import { mayHaveUnknownInstance } from './record';
import { usesJoinToken } from './roles';
import type { MachineFacts } from './step-results';

/** The whole teardown, in the order of a delete: what each step is needed for. */
const NEEDED = {
  recallCreate: ({ footprint }) => footprint.rewoundAt && !footprint.instance,
  resignAsFounder: (machine) =>
    inManagedCluster(machine) && machine.footprint.founds !== false && !machine.spec.adopt,
  // A Node can turn Ready after its create has timed out, was kept, or was terminated.
  lookForNode: (machine, hasVersion) =>
    drains(machine) && machine.footprint.instance && !machine.footprint.served && hasVersion(2),
  waitForPreDrainHooks: (machine) => waitsForHooks(machine, 'preDrain') && !machine.deletion?.withCluster,
  cordonNode: mayHaveWorkloads,
  drainNode: mayHaveWorkloads,
  waitForVolumes: mayHaveWorkloads,
  waitForPreTerminateHooks: (machine) => waitsForHooks(machine, 'preTerminate'),
  removeEtcdMember: mayHaveEtcdMember,
  // A create whose reply was lost has left no result, so an instance is always looked for.
  destroyInstance: () => true,
  // A host that was still joining can add its member after the first removal and before it is destroyed. So can an RKE2
  // or k3s server that restarts, because it finds its member removed and joins again.
  removeLateEtcdMember: (machine, hasVersion) =>
    mayHaveEtcdMember(machine) &&
    (!machine.footprint.etcd?.memberId ||
      (machine.footprint.cluster?.spec.distribution !== 'kubeadm' && hasVersion(2))),
  revokeJoinToken: (machine) => clusterStays(machine) && hasJoinToken(machine),
  fenceNode: (machine, hasVersion) =>
    clusterStays(machine) &&
    (machine.footprint.instance
      ? machine.status.instanceState !== 'gone'
      : mayHaveUnknownInstance(machine.footprint) && hasVersion(8)),
  deleteNode: clusterStays,
  // A machine that is kept has these two in place of those that drain, remove and destroy.
  releaseNode: ({ footprint }) => footprint.cluster,
  releaseInstance: () => true,
  releaseAddress: addressPoolOf,
} satisfies Record<string, (machine: MachineFacts, hasVersion: (version: 2 | 8) => boolean) => unknown>;

export type TeardownStepName = keyof typeof NEEDED;

/**
 * Whether the step is left to do, given the results so far and the delete's options. Ask it one step at a time, because
 * a workflow's `hasVersion` leaves a marker at that point of its history.
 */
export function isLeftToDo(
  step: TeardownStepName,
  machine: MachineFacts,
  hasVersion: (version: 2 | 8) => boolean,
): boolean {
  return Boolean(NEEDED[step](machine, hasVersion));
}

export function inManagedCluster({ footprint }: MachineFacts): boolean {
  return Boolean(footprint.cluster && isManaged(footprint.cluster.spec));
}

export function hasJoinToken({ footprint: { cluster, founds }, spec }: MachineFacts): boolean {
  return Boolean(cluster && !founds && !spec.adopt && usesJoinToken(cluster.spec, spec.roles));
}

export function addressPoolOf({ spec, footprint }: MachineFacts): string | undefined {
  return spec.addressPool ?? footprint.claimedIn;
}

function drains({ footprint, deletion }: MachineFacts): boolean {
  return footprint.cluster !== undefined && !deletion?.force && !deletion?.withCluster;
}

function mayHaveWorkloads(machine: MachineFacts): boolean {
  const { footprint, status } = machine;
  const isAlive = status.instanceState !== 'gone' && status.instanceState !== 'remnant';
  return drains(machine) && Boolean(footprint.served) && isAlive;
}

function waitsForHooks(
  { spec, footprint, deletion }: MachineFacts,
  moment: 'preDrain' | 'preTerminate',
): boolean {
  return Boolean(spec.hooks?.[moment]?.length && footprint.served && !deletion?.force);
}

function mayHaveEtcdMember({ footprint, deletion }: MachineFacts): boolean {
  return footprint.etcd !== undefined && !deletion?.withCluster;
}

/** A managed cluster ends with its machines, so nothing needs to be removed from it. A restore tidies up after its own deletes. */
function clusterStays(machine: MachineFacts): boolean {
  const { footprint, deletion } = machine;
  const ends = inManagedCluster(machine) && deletion?.withCluster && !deletion.keep;
  return footprint.cluster !== undefined && !ends && !deletion?.forRestore;
}
