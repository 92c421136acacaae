import type { VNode } from 'preact';
import type { AuditFilter } from '../../model/audit';
import { Link } from './address';
import { usePage } from './dialog';
import { usePolled } from './live';
import { Headings, Panel } from './parts';

const SHOWN = 100;

/** Who has done what, newest first. `version` is any value that changes when there may be a new event. */
export function Events({ filter, version }: { filter: AuditFilter; version?: unknown }): VNode {
  const { client } = usePage();
  const { value: trail, problem } = usePolled(
    () => client.events(filter),
    [filter.kind, filter.name, version],
  );
  const items = trail?.items.slice(-SHOWN).reverse() ?? [];
  const since = trail && (trail.items.length > SHOWN ? items.at(-1)!.time : trail.since);
  return (
    <Panel title="Events">
      {(problem || !trail) && <p class="empty">{problem ?? 'Loading…'}</p>}
      {items[0] && (
        <div class="scroll">
          <table class="wraps">
            <Headings names={['Time', ...(filter.name ? [] : ['Object']), 'Action', 'By', 'Reason']} />
            <tbody>
              {items.map(({ time, kind, name, uid, action, by, reason }, index) => (
                <tr key={index}>
                  <td title={time}>{new Date(time).toLocaleString()}</td>
                  {!filter.name && (
                    <td>
                      {kind === 'orphan' || kind === 'addresspool' ? (
                        `${kind} ${name}`
                      ) : (
                        <Link to={kind === 'machine' ? { machine: name, uid } : { show: kind, [kind]: name }}>
                          {kind} {name}
                        </Link>
                      )}
                    </td>
                  )}
                  <td>{action}</td>
                  <td>{by}</td>
                  <td class="quiet">{reason}</td>
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      )}
      {since && (
        <footer class="quiet">These are all the events since {new Date(since).toLocaleString()}.</footer>
      )}
    </Panel>
  );
}
