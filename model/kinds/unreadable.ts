/** Something that exists, and whose record Tenure cannot read. A provider's record also has its orphans. */
export interface UnreadableResource {
  kind: 'machine' | 'pool' | 'cluster' | 'provider' | 'host';
  /** That of a host is `PROVIDER/HOST`. It is left out for a confined token that may have no right to know it. */
  name?: string;
  /** Why it cannot be read, and what to do. */
  message: string;
}

/** Whether this may be one of those, whose absence then says nothing. An orphan's name is `PROVIDER/INSTANCE`. */
export function mayBeAmong(unreadable: UnreadableResource[], kind: string, name: string): boolean {
  if (kind === 'orphan') return mayBeAmong(unreadable, 'provider', name.split('/')[0]!);
  return unreadable.some((each) => each.kind === kind && mayBeCalled(each, name));
}

/** A name may come from a workflow's ID, which has only the start of a very long one, and then `~` and a hash. */
function mayBeCalled({ name: known }: UnreadableResource, name: string): boolean {
  if (known === undefined) return true;
  return known.includes('~') ? name.startsWith(known.split('~')[0]!) : name === known;
}
