import type { ComponentChildren, VNode } from 'preact';
import { concernOf } from '../../model/machine/attention';
import type { Machine } from '../../model/machine/schema';
import { Link, type View } from './address';

const TONES: Record<string, string> = {
  Running: 'good',
  Ready: 'good',
  Provisioning: 'busy',
  Restoring: 'busy',
  Succeeded: 'good',
  Deleting: 'warn',
  Cleaning: 'warn',
  Quarantined: 'bad',
  Unreachable: 'bad',
  Failed: 'bad',
  Failing: 'bad',
  Stalled: 'bad',
  Paused: 'warn',
};
export const toneOf = (state: string): string => TONES[state] ?? 'quiet';

export function Badge({ state }: { state: string }): VNode {
  return <span class={`badge ${toneOf(state)}`}>{state}</span>;
}

/** A Running machine is green only while it is healthy. */
export function PhaseBadge({ machine, now }: { machine: Machine; now: number }): VNode {
  const { phase } = machine.status;
  return (
    <span class={`badge ${concernOf(machine, now) === 'unhealthy' ? 'warn' : toneOf(phase)}`}>{phase}</span>
  );
}

/** A name or a label in a table. It stays on one line, unless it is too long for any column. */
export function Whole({ children }: { children: ComponentChildren }): VNode {
  return <span class="whole">{children}</span>;
}

export function MachineLink({
  machine: { metadata },
  children,
}: {
  machine: Machine;
  children?: ComponentChildren;
}): VNode {
  return <Link to={{ machine: metadata.name, uid: metadata.uid }}>{children ?? metadata.name}</Link>;
}

export function Panel({ title, children }: { title: string; children: ComponentChildren }): VNode {
  return (
    <section class="panel" aria-label={title}>
      <h2>{title}</h2>
      {children}
    </section>
  );
}

export function Headings({ names }: { names: string[] }): VNode {
  return (
    <thead>
      <tr>
        {names.map((name) => (
          <th key={name} scope="col">
            {name}
          </th>
        ))}
      </tr>
    </thead>
  );
}

/** A fact without a value is left out. */
export function FactList({ facts }: { facts: Record<string, ComponentChildren> }): VNode {
  return (
    <Panel title="Facts">
      <dl>
        {Object.entries(facts)
          .filter(([, fact]) => [fact].flat()[0])
          .map(([label, fact]) => (
            <div key={label}>
              <dt class="quiet">{label}</dt>
              <dd>{fact}</dd>
            </div>
          ))}
      </dl>
    </Panel>
  );
}

const PAGE = 50;

const pageNumber = (total: number, view: View): number =>
  Math.max(1, Math.min(Math.ceil(total / PAGE), parseInt(view.page ?? '') || 1));

export function pageOf<Row>(rows: Row[], view: View): Row[] {
  const page = pageNumber(rows.length, view);
  return rows.slice((page - 1) * PAGE, page * PAGE);
}

export function Pager({ total, view }: { total: number; view: View }): VNode | null {
  if (total <= PAGE) return null;
  const page = pageNumber(total, view);
  return (
    <footer>
      {page > 1 && <Link to={{ ...view, page: String(page - 1) }}>Previous</Link>}
      <span class="quiet">
        {(page - 1) * PAGE + 1} to {Math.min(total, page * PAGE)} of {total}
      </span>
      {page * PAGE < total && <Link to={{ ...view, page: String(page + 1) }}>Next</Link>}
    </footer>
  );
}

/** The service writes the times in its sentences in UTC. */
export const inLocalTime = (sentence: string): string =>
  sentence.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, (time) => new Date(time).toLocaleString());
