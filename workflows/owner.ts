import { setHandler, upsertMemo } from '@temporalio/workflow';
import type { OwnerKind } from '../model/owner';
import { applyChange, changeConflict, isUnchangedBy, type OwnerChange } from '../model/owner-changes';
import { cancel, changeRequest, rejection } from './messages';

type AnyOwner = Parameters<typeof applyChange>[0];

/**
 * Serves the requests to a pool or a cluster. `onChange` must bring the record's status up to date, because
 * the record is the answer. Returns what the Cancel button does.
 */
export function serveChanges(
  kind: OwnerKind,
  record: AnyOwner,
  onChange: (change: OwnerChange) => void,
): () => void {
  const make = (change: OwnerChange): AnyOwner => {
    applyChange(record, change, new Date());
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
  return remove;
}
