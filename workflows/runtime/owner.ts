import { log, setHandler, upsertMemo, workflowInfo } from '@temporalio/workflow';
import type { OwnerKind } from '../../model/owner';
import { applyChange, changeConflict, isUnchangedBy, type OwnerChange } from '../../model/owner-changes';
import { cancel, changeRequest } from '../messages/definitions';
import { rejection } from '../messages/rejections';
import { hasVersion } from './version';

type AnyOwner = Parameters<typeof applyChange>[0];

/**
 * Serves the requests to a pool or a cluster. `onChange` must update the record's status, because the record is the
 * answer. Returns the handler for a cancellation, and a function that says whether the run should continue as new.
 */
export function serveChanges(
  kind: OwnerKind,
  record: AnyOwner,
  onChange: (change: OwnerChange) => void,
): { onCancel: () => void; shouldContinueAsNew: () => boolean } {
  const make = (change: OwnerChange): AnyOwner => {
    applyChange(record, change, new Date());
    if (change.by) {
      log.info(`${kind} ${record.metadata.name}: ${change.action}`, {
        [kind]: record.metadata.name,
        by: change.by,
      });
    }
    onChange(change);
    upsertMemo({ record, status: record.status });
    return record;
  };
  setHandler(changeRequest, make, {
    validator(change: OwnerChange) {
      if (change.action === 'delete' && change.uid && change.uid !== record.metadata.uid) {
        throw rejection('NotFound', 'It has another UID.');
      }
      const conflict = changeConflict(kind, record, change);
      if (conflict) throw rejection('Conflict', conflict);
      if (isUnchangedBy(record, change)) throw rejection('Unchanged', 'It is so already.', record);
    },
  });
  const remove = (): void => void make({ action: 'delete' });
  setHandler(cancel, remove, { description: `Deletes the ${kind} and its machines.` });
  // Temporal delivers a cancellation only once in a run. A second one has to retry failed teardowns, so the workflow
  // continues as new after the first.
  let cancelled = false;
  return {
    onCancel() {
      cancelled = true;
      remove();
    },
    shouldContinueAsNew: () => workflowInfo().continueAsNewSuggested || (cancelled && hasVersion(2)),
  };
}
