// What one viewer gets of a snapshot.
import { hasCluster, hasProvider, isConfined, type NamedScope } from '../../model/access/scope';
import type { Change, Kind } from '../../model/kinds/events';
import { mayBeAmong, type UnreadableResource } from '../../model/kinds/unreadable';
import { mayMatch } from '../../model/machine/filter';
import type { UnreadableRecord } from '../../store/overview';
import { ASK_AN_ADMIN, itemsIn } from '../access/scoped-view';
import type { Snapshot } from './feed';

export type View = Omit<Snapshot, 'unreadable'> & { unreadable: UnreadableResource[] };

/** `kind` is the one that the viewer has asked for, if any. */
export function viewOf(snapshot: Snapshot, scope: NamedScope, kind?: Kind): View {
  const items = itemsIn(scope, snapshot.items);
  const named = snapshot.unreadable
    .filter((record) => mayName(scope, record))
    .map(({ kind, name, message }): UnreadableResource => ({ kind, name, message }));
  const unnamed = new Set<UnreadableResource['kind']>();

  if (isConfined(scope) && snapshot.unreadable.length > 0) {
    for (const record of snapshot.unreadable) {
      // Only the record itself says whose it is.
      if (record.kind === 'pool' || (record.kind === 'cluster' && !scope.clusters)) unnamed.add(record.kind);
    }
    for (const [id, change] of snapshot.items) {
      if (change.kind === 'cluster' && lacksMembers(scope, change.item.metadata.name, snapshot.unreadable)) {
        items.delete(id);
        unnamed.add('cluster');
      } else if (!items.has(id) && hasUnreadableMachine(scope, change, named)) unnamed.add('host');
    }
  }

  const unreadable = [...named, ...[...unnamed].map((each) => ({ kind: each, message: ASK_AN_ADMIN }))];
  const recordKind = kind === 'orphan' ? 'provider' : kind;
  return {
    items,
    departed: snapshot.departed,
    unreadable: unreadable.filter((each) => !recordKind || each.kind === recordKind),
  };
}

function mayName(scope: NamedScope, record: UnreadableRecord): boolean {
  switch (record.kind) {
    case 'machine':
      return mayMatch({ scope }, record.keywords);
    case 'pool':
      return !isConfined(scope);
    case 'cluster':
      return scope.clusters?.some((name) => mayBeAmong([record], 'cluster', name)) ?? !isConfined(scope);
    case 'provider':
    case 'host':
      return hasProvider(scope, record.name.split('/')[0]!);
  }
}

/** What a token with providers may see of a cluster follows from the providers of all the cluster's pools and machines. */
function lacksMembers(scope: NamedScope, cluster: string, unreadable: UnreadableRecord[]): boolean {
  if (!scope.providers || !hasCluster(scope, cluster)) return false;
  return unreadable.some(
    ({ kind, keywords }) => kind === 'pool' || (kind === 'machine' && mayMatch({ cluster }, keywords)),
  );
}

/** A confined token sees a claimed host only if it sees the machine. */
function hasUnreadableMachine(scope: NamedScope, change: Change, named: UnreadableResource[]): boolean {
  if (change.kind !== 'host' || !change.item.machine) return false;
  return hasProvider(scope, change.item.provider) && mayBeAmong(named, 'machine', change.item.machine.name);
}
