import { log, setHandler, workflowInfo } from '@temporalio/workflow';
import { trackChanges } from '../../model/audit/changes';
import { logEvent } from '../../model/audit/event-log';
import { isOwnerKind } from '../../model/kinds/owner';
import {
  applyChange,
  applyPoolChange,
  changeConflict,
  isUnchangedBy,
  type OwnerChange,
} from '../../model/kinds/owner-changes';
import { cancelRefusal } from '../../model/kinds/protection';
import { LIMITS } from '../../model/limits';
import type { PoolRecord } from '../../model/stored/owners';
import { cancel, changeRequest } from '../messages/definitions';
import { rejection } from '../messages/rejections';
import { refuseIfHistoryIsFull } from './history';
import { upsertMemo } from './memo';
import { whyCancelIsRefused } from './protection';
import { hasVersion } from './version';
import { serveWithdrawals } from './withdrawals';

type AnyOwner = Parameters<typeof applyChange>[0];

/**
 * Serves the requests to a pool, a cluster or a plain resource. `onChange` must update the record's status, because the record is the
 * answer. `ownConflict` refuses what the record alone cannot show to be wrong. Returns the handler for a cancellation,
 * and a function that says whether the run should continue as new.
 */
export function serveChanges(
  kind: string,
  record: AnyOwner,
  onChange: () => void,
  ownConflict?: (change: OwnerChange) => string | undefined,
): { onCancel: () => void; shouldContinueAsNew: () => boolean } {
  const publish = (): void => {
    onChange();
    upsertMemo({ record, status: record.status });
  };
  const make = (change: OwnerChange): AnyOwner => {
    const changed = trackChanges(record);
    if (kind === 'pool' && hasVersion(3)) {
      applyPoolChange(record as PoolRecord, change, new Date(), hasVersion(5) ? 5 : 3);
    } else applyChange(record, change, new Date());
    if (change.by) {
      log.info(`${kind} ${record.metadata.name}: ${change.action}`, {
        [kind]: record.metadata.name,
        by: change.by,
      });
    }
    publish();
    return changed();
  };
  setHandler(changeRequest, make, {
    validator(change: OwnerChange) {
      if (change.action === 'delete' && change.uid && change.uid !== record.metadata.uid) {
        throw rejection('NotFound', 'It has another UID.');
      }
      const conflict = changeConflict(kind, record, change) ?? ownConflict?.(change);
      if (conflict) throw rejection('Conflict', conflict);
      if (isUnchangedBy(record, change)) throw rejection('Unchanged', 'It is so already.', record);
      if (change.action !== 'delete' || record.deletion) {
        refuseIfHistoryIsFull(`${kind} ${record.metadata.name}`);
      }
    },
  });
  serveWithdrawals();
  let checks = 0;
  const removeUnless = (refusal: string | null): void => {
    const reason = cancelRefusal(record, refusal);
    if (!reason) return void make({ action: 'delete' });
    logEvent(record, LIMITS.ownerEvents, {
      time: new Date().toISOString(),
      action: 'refuse',
      by: 'temporal',
      reason,
    });
    publish();
  };
  const remove = (): void => {
    if (record.deletion || record.spec.protected || !isOwnerKind(kind) || !hasVersion(5)) {
      return removeUnless(null);
    }
    checks++;
    void whyCancelIsRefused(kind, record.metadata.name, record.metadata.uid).then((refusal) => {
      checks--;
      removeUnless(refusal);
    });
  };
  setHandler(cancel, remove, {
    description: `Deletes the ${kind} and its machines, unless it is protected.`,
  });
  // Temporal delivers a cancellation only once in a run. A second one has to retry failed teardowns, so the workflow
  // continues as new after the first.
  let cancelled = false;
  return {
    onCancel() {
      cancelled = true;
      remove();
    },
    shouldContinueAsNew: () =>
      workflowInfo().continueAsNewSuggested || (cancelled && checks === 0 && hasVersion(2)),
  };
}
