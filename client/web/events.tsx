import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { AuditEvent, AuditFilter } from '../../model/audit';
import type { Evidence } from '../../model/proof';
import { go, Link, type View } from './address';
import { usePage } from './dialog';
import { usePolled } from './live';
import { Headings, Panel, Whole } from './parts';

const PAGE = 100;
/** A search reads every record, so it is sent only once the typing has stopped. */
const TYPING_MS = 250;

/** Who has done what, newest first. `version` is any value that changes when there may be a new event. */
export function Events({
  view,
  subject = {},
  version,
}: {
  view: View;
  subject?: Pick<AuditFilter, 'kind' | 'name' | 'uid'>;
  version?: unknown;
}): VNode {
  const { client } = usePage();
  const search = useSettled(view.event ?? '');
  const { value: trail, problem } = usePolled(
    () => client.events({ ...subject, search, limit: PAGE, continue: view.before }),
    [subject.kind, subject.name, subject.uid, search, view.before, version],
  );
  const items = trail?.items.toReversed() ?? [];
  const top = useRef<HTMLDivElement>(null);
  const showTop = (): void => top.current!.scrollIntoView({ block: 'nearest' });
  return (
    <Panel title="Events">
      <div class="filters" role="search" ref={top}>
        <input
          id={subject.name ? undefined : 'search'}
          type="search"
          aria-label="Search events"
          placeholder="Search by name, action, token or reason"
          value={view.event ?? ''}
          onInput={(event) => go({ ...view, before: '', event: event.currentTarget.value }, 'replaceState')}
        />
      </div>
      {(problem || !items[0]) && (
        <p class="empty">
          {problem ?? (!trail ? 'Loading…' : search ? 'No event matches.' : 'There are no events.')}
        </p>
      )}
      {items[0] && (
        <div class="scroll">
          <table class="wraps">
            <Headings names={['Time', ...(subject.name ? [] : ['Object']), 'Action', 'By', 'Reason']} />
            <tbody>
              {items.map((event, index) => (
                <tr key={index}>
                  <td title={event.time}>
                    <Whole>{new Date(event.time).toLocaleString()}</Whole>
                  </td>
                  {!subject.name && (
                    <td>
                      <Whole>{linkTo(event)}</Whole>
                    </td>
                  )}
                  <td>{event.action}</td>
                  <td>
                    <Whole>{event.by}</Whole>
                  </td>
                  <td class="sentence quiet">
                    {event.proof && <strong>Proof: {PROOFS[event.proof.kind]}. </strong>}
                    {event.reason}
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      )}
      {trail && (
        <footer>
          {view.before && (
            <Link to={{ ...view, before: '' }} onFollowed={showTop}>
              Newest
            </Link>
          )}
          {trail.continue ? (
            <Link to={{ ...view, before: trail.continue }} onFollowed={showTop}>
              Older
            </Link>
          ) : (
            <span class="quiet">The list is complete since {new Date(trail.since).toLocaleString()}.</span>
          )}
        </footer>
      )}
    </Panel>
  );
}

const PROOFS: Record<Evidence['kind'], string> = {
  neverServed: 'never served',
  drained: 'drained',
  stoppedServing: 'stopped serving',
  nothingSurvives: 'nothing survives',
  toldTo: 'told to',
};

function linkTo({ kind, name, uid }: AuditEvent): VNode | string {
  const label = kind === 'installation' ? kind : `${kind} ${name}`;
  if (kind === 'machine') return <Link to={{ machine: name, uid }}>{label}</Link>;
  const hasPage = ['pool', 'cluster', 'addresspool'].includes(kind);
  return hasPage ? <Link to={{ show: kind, [kind]: name }}>{label}</Link> : label;
}

/** Returns the text once it has stopped changing. */
function useSettled(text: string): string {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), TYPING_MS);
    return () => clearTimeout(timer);
  }, [text]);
  return settled;
}
