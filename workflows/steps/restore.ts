// A restore takes a create back to an earlier step, and leaves what it has made since. A create that goes on finds all
// that again. A teardown that comes first has to look for it.
import { proxyActivities } from '@temporalio/workflow';
import type { Activities } from '../../activities';
import { isFromKey } from '../../model/machine/record';
import type { Changes, MachineFacts } from '../../model/machine/step-results';
import type { MachineRecord } from '../../model/stored/machine';
import { type TeardownStep, teardownStep } from '../runtime/step';
import { hasVersion } from '../runtime/version';

const { lastRestore } = proxyActivities<Activities>({
  summary: 'See whether a restore has taken the create back',
  startToCloseTimeout: '10s',
  retry: { maximumInterval: '10s' },
});

/**
 * Call it before a teardown's steps are chosen. A create that has recorded its instance has registered every undo, and
 * an adoption makes nothing, so neither needs to know.
 */
export async function noteRestore({ metadata, spec, footprint }: MachineRecord): Promise<void> {
  if (footprint.instance || footprint.rewoundAt || spec.adopt || !hasVersion(8)) return;
  const rewoundAt = await lastRestore();
  if (!rewoundAt) return;
  // A request that is younger than the restore can repeat one that the restore has forgotten, and gets the same UID.
  const isYounger = rewoundAt < Date.parse(metadata.creationTimestamp);
  if (isYounger && !(isFromKey(metadata.uid) && hasVersion(10))) return;
  const unansweredAt = Math.max(rewoundAt, footprint.unansweredAt ?? 0);
  Object.assign(footprint, { clean: false, rewoundAt, unansweredAt });
}

const recallCreate = teardownStep<Changes>({
  name: 'recallCreate',
  summary: 'Find what the create has made since the backup',
  inCluster: true,
  run: (saga) => saga.call((activities) => activities.recallCreate(saga.ref)),
  record: (found) => found,
  leftover: ({ metadata, spec }) =>
    `Any instance, Node, join token or etcd member that was made for ${metadata.uid} after the backup${spec.cluster ? ', and is not fenced' : ''}`,
});

export const withRecall = ({ footprint }: MachineFacts, steps: TeardownStep[]): TeardownStep[] =>
  footprint.rewoundAt ? [recallCreate, ...steps] : steps;
