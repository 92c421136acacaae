import type { ComponentChildren, VNode } from 'preact';
import { formatDuration } from '../../model/duration';
import type { Machine } from '../../model/machine';
import { Link } from './address';

const TONES: Record<string, string> = {
  Running: 'good',
  Ready: 'good',
  Provisioning: 'busy',
  Deleting: 'warn',
  Cleaning: 'warn',
  Quarantined: 'bad',
  Unreachable: 'bad',
  Failed: 'bad',
};
export const toneOf = (state: string): string => TONES[state] ?? 'quiet';

export function Badge({ state }: { state: string }): VNode {
  return <span class={`badge ${toneOf(state)}`}>{state}</span>;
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

export const ageOf = (since: string | number, now: number): string =>
  formatDuration(Math.max(1_000, now - new Date(since).getTime()));

/** The service writes the times in its sentences in UTC. */
export const inLocalTime = (sentence: string): string =>
  sentence.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, (time) => new Date(time).toLocaleString());
