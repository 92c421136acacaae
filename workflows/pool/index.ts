import { log, makeContinueAsNewFunc, setHandler } from '@temporalio/workflow';
import { whyReplicasAreFilled } from '../../model/pool/autoscale';
import type { PoolState } from '../../model/pool/members';
import type { PoolRecord } from '../../model/stored/owners';
import { endBackoff, memberChanged, providerChanged, windowsChanged } from '../messages/definitions';
import { withCancelHandler } from '../runtime/cancellation';
import { serveChanges } from '../runtime/owner';
import { PoolReconciler } from './reconciler';

/** `pool/<name>` keeps a number of machines of one template. It wakes only for signals, requests and deadlines. */
export async function pool(input: Partial<PoolState> & { record: PoolRecord }): Promise<void> {
  const reconciler = new PoolReconciler({ members: [], slots: [], ...input });
  const { record } = input;
  const { onCancel, shouldContinueAsNew } = serveChanges(
    'pool',
    record,
    () => reconciler.wake(),
    (change) =>
      change.action === 'scale' && change.onlyUnfilled
        ? whyReplicasAreFilled(reconciler.state.members, change.replicas)
        : undefined,
  );
  setHandler(memberChanged, (poolUid, member) => {
    if (poolUid === record.metadata.uid) reconciler.onMemberUpdate(member);
  });
  setHandler(providerChanged, (provider, answers) => {
    const others = (record.unreachable ?? []).filter((name) => name !== provider);
    record.unreachable = answers ? others : [...others, provider];
    reconciler.wake();
  });
  setHandler(endBackoff, () => {
    reconciler.state.backoff = reconciler.state.streaks = undefined;
    reconciler.wake();
  });
  setHandler(windowsChanged, () => reconciler.wake());

  await withCancelHandler(onCancel, async () => {
    void reconciler.reports.run(shouldContinueAsNew);
    if (!input.members) await reconciler.recover();
    while (!shouldContinueAsNew()) {
      if (record.deletion && reconciler.state.members.length === 0) {
        return log.info(`pool ${record.metadata.name} is deleted`);
      }
      await reconciler.reconcile();
    }
    await makeContinueAsNewFunc<typeof pool>({ memo: { record } })(reconciler.state);
  });
}
