import { AUDIT_KINDS, type AuditEvent } from '../../model/audit';
import { TenureError } from '../../model/problem';
import type { Tenure } from '../tenure';
import { print, printData, remark, Table } from './output';
import { parseTarget } from './resources';

/** `subject` is a kind, or a kind and a name with a slash between them. */
export async function events(
  tenure: Tenure,
  subject: string | undefined,
  output: string | undefined,
): Promise<void> {
  if (output === 'name') throw new TenureError(400, 'Events have no names.');
  const { kind, names = [] } = subject === undefined ? {} : parseTarget([subject], AUDIT_KINDS);
  const trail = await tenure.events({ kind, name: names[0] });
  if (output === 'json' || output === 'yaml') return printData(output, trail);
  if (trail.items.length > 0) print(...eventTable(trail.items, output === 'wide'));
  remark(`${trail.items.length > 0 ? 'These are all the' : 'There are no'} events since ${trail.since}.`);
}

function eventTable(items: AuditEvent[], isWide: boolean): string[] {
  const rows = items.map(({ time, kind, name, uid, action, by, reason }) => [
    time,
    `${kind}/${name}`,
    ...(isWide ? [uid] : []),
    action,
    by,
    reason,
  ]);
  return new Table().format([
    ['TIME', 'OBJECT', ...(isWide ? ['UID'] : []), 'ACTION', 'BY', 'REASON'],
    ...rows,
  ]);
}
