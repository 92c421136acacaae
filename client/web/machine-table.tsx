import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { headline } from '../../model/attention';
import type { Machine } from '../../model/machine';
import type { Phase } from '../../model/phases';
import { POOL_LABEL } from '../../model/pool/members';
import { parseSelector, type Requirement, selects } from '../../model/selector';
import { formatLabels } from '../../model/text';
import { go, Link, type View } from './address';
import type { Fleet } from './live';
import { ageOf, Badge, Headings, MachineLink, Panel } from './parts';

const PAGE = 50;
const ORDER: Phase[] = ['Failed', 'Deleting', 'Provisioning', 'Pending', 'Running'];

const searchTexts = new WeakMap<Machine, string>();
function searchTextOf(machine: Machine): string {
  if (!searchTexts.has(machine)) {
    const { metadata, spec, status } = machine;
    const words = [
      metadata.name,
      formatLabels(metadata.labels),
      spec.provider,
      spec.cluster,
      status.phase,
      status.instanceId,
      ...status.addresses,
      headline(machine),
    ];
    searchTexts.set(machine, words.join(' ').toLowerCase());
  }
  return searchTexts.get(machine)!;
}

/** A word with `=` or `!` is a label selector. Any other word is searched for in the text of the row. */
function searchOf(q: string): { requirements: Requirement[]; words: string[] } {
  const search = { requirements: [] as Requirement[], words: [] as string[] };
  for (const word of q.replace(/\s*(!?==?|,)\s*/g, '$1').split(/\s+/)) {
    try {
      if (/[=!]/.test(word)) search.requirements.push(...parseSelector(word));
      else search.words.push(word.toLowerCase());
    } catch {
      // The selector is not valid yet, probably because the user is still typing it.
      search.words.push(word.toLowerCase());
    }
  }
  return search;
}

function selected(machines: Machine[], { q = '', phase, provider, pool, cluster }: View): Machine[] {
  const { requirements, words } = searchOf(q);
  const is = (wanted: string | undefined, value: string | undefined): boolean =>
    !wanted || wanted.toLowerCase() === value?.toLowerCase();
  return machines
    .filter(
      ({ metadata, spec, status }) =>
        is(phase, status.phase) &&
        is(provider, spec.provider) &&
        is(cluster, spec.cluster) &&
        is(pool, metadata.labels[POOL_LABEL]),
    )
    .filter(({ metadata }) => selects(requirements, metadata.labels))
    .filter((machine) =>
      words.every((word) => searchTextOf(machine).includes(word) || machine.metadata.uid === word),
    )
    .sort((one, other) => ORDER.indexOf(one.status.phase) - ORDER.indexOf(other.status.phase));
}

export function MachineTable({ fleet, view, now }: { fleet: Fleet; view: View; now: number }): VNode {
  const machines = useMemo(() => selected(fleet.machine, view), [fleet.machine, view]);
  const pages = Math.ceil(machines.length / PAGE);
  const page = Math.max(1, Math.min(pages, parseInt(view.page ?? '') || 1));
  const choices = {
    provider: fleet.provider.map(({ name }) => name),
    pool: fleet.pool.map(({ metadata }) => metadata.name),
    cluster: fleet.cluster.map(({ metadata }) => metadata.name),
  };

  return (
    <Panel title="Machines">
      <div class="filters" role="search">
        <input
          id="search"
          type="search"
          aria-label="Search machines"
          placeholder="Search by name, address, message or team=blue  ( / )"
          value={view.q ?? ''}
          onInput={(event) => go({ ...view, page: '', q: event.currentTarget.value }, 'replaceState')}
        />
        {(['provider', 'pool', 'cluster'] as const).map((filter) => {
          const names = [...new Set([...choices[filter], view[filter] ?? []].flat())];
          return names.length === 0 ? null : (
            <select
              key={filter}
              aria-label={`Filter by ${filter}`}
              value={view[filter] ?? ''}
              onChange={(event) => go({ ...view, page: '', [filter]: event.currentTarget.value })}
            >
              <option value="">Any {filter}</option>
              {names.map((name) => (
                <option key={name}>{name}</option>
              ))}
            </select>
          );
        })}
      </div>
      {machines.length === 0 ? (
        <p class="empty">
          {fleet.machine.length === 0 ? (
            'There are no machines yet. Apply a manifest to make the first.'
          ) : (
            <>
              No machine matches. <Link to={{}}>Clear the filters</Link>
            </>
          )}
        </p>
      ) : (
        <div class="scroll">
          <table>
            <Headings names={['Name', 'Phase', 'Provider', 'Address', 'Age', 'Labels', 'Detail']} />
            <tbody>
              {machines.slice((page - 1) * PAGE, page * PAGE).map((machine) => (
                <tr key={machine.metadata.uid}>
                  <th scope="row">
                    <MachineLink machine={machine} />
                  </th>
                  <td>
                    <Badge state={machine.status.phase} />
                  </td>
                  <td>{machine.spec.provider}</td>
                  <td>{machine.status.addresses[0]}</td>
                  <td>{ageOf(machine.metadata.creationTimestamp, now)}</td>
                  <td class="labels quiet">{formatLabels(machine.metadata.labels)}</td>
                  <td class="rest quiet" title={headline(machine)}>
                    {headline(machine)}
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      )}
      {pages > 1 && (
        <footer>
          {page > 1 && <Link to={{ ...view, page: String(page - 1) }}>Previous</Link>}
          <span class="quiet">
            {(page - 1) * PAGE + 1} to {Math.min(machines.length, page * PAGE)} of {machines.length}
          </span>
          {page < pages && <Link to={{ ...view, page: String(page + 1) }}>Next</Link>}
        </footer>
      )}
    </Panel>
  );
}
