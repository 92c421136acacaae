import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { ageOf } from '../../model/duration';
import { clusterHeadline, concernOf, CONCERNS, headline, waitingSince } from '../../model/machine/attention';
import { Link } from './address';
import { DestroyOrphanDialog } from './deleting';
import { Opens } from './dialog';
import type { Fleet } from './live';
import { Badge, inLocalTime, MachineLink, Panel } from './parts';

interface Entry {
  key: string;
  state: string;
  subject: VNode | string;
  why: string;
  aside?: VNode | string;
}

const FIRST = 6;
const MORE = 50;

/**
 * Causes are listed before their effects: unreachable providers and clusters, then machines, then orphans and hosts.
 */
function entriesOf(fleet: Fleet, now: number): Entry[] {
  const machines = fleet.machine
    .flatMap((machine) => {
      const concern = concernOf(machine, now);
      return concern ? [{ machine, rank: CONCERNS.indexOf(concern), since: waitingSince(machine) }] : [];
    })
    .sort((one, other) => one.rank - other.rank || (one.since ?? 0) - (other.since ?? 0));
  return [
    ...fleet.provider
      .filter(({ state }) => state === 'Unreachable')
      .map(({ name, state, message }) => ({
        key: `provider/${name}`,
        state,
        subject: <Link to={{ provider: name }}>provider {name}</Link>,
        why: message,
      })),
    ...fleet.cluster
      .filter(
        ({ status }) =>
          status.state === 'Unreachable' || status.stalled || status.snapshotError || status.snapshotMissedAt,
      )
      .map((cluster) => ({
        key: cluster.metadata.uid,
        state: cluster.status.state,
        subject: (
          <Link to={{ show: 'cluster', cluster: cluster.metadata.name }}>
            cluster {cluster.metadata.name}
          </Link>
        ),
        why: clusterHeadline(cluster),
      })),
    ...machines.map(({ machine, since }) => ({
      key: machine.metadata.uid,
      state: machine.status.phase,
      subject: <MachineLink machine={machine} />,
      why: machine.status.failure
        ? `${headline(machine)}: ${machine.status.failure.message}`
        : headline(machine),
      aside: since ? `for ${ageOf(since, now)}` : undefined,
    })),
    ...fleet.pool
      .filter(({ status }) => status.lastFailure)
      .map(({ metadata: { name, uid }, status }) => ({
        key: uid,
        state: 'Failed',
        subject: <Link to={{ show: 'pool', pool: name }}>pool {name}</Link>,
        why: status.message,
      })),
    ...fleet.host
      .filter(({ state }) => state === 'Quarantined')
      .map(({ provider, name, state, message }) => ({
        key: `host/${provider}/${name}`,
        state,
        subject: `host ${name}`,
        why: message,
      })),
    ...fleet.orphan.map((orphan) => ({
      key: `orphan/${orphan.provider}/${orphan.instanceId}`,
      state: 'Orphan',
      subject: `${orphan.provider}/${orphan.instanceId}`,
      why:
        orphan.waitingFor ??
        `It is ${orphan.state}, and was made for ${orphan.name}, which no longer claims it.`,
      aside: <Opens dialog={<DestroyOrphanDialog orphan={orphan} />}>Destroy…</Opens>,
    })),
  ];
}

export function Attention({ fleet, now }: { fleet: Fleet; now: number }): VNode {
  const [shown, setShown] = useState(FIRST);
  const entries = entriesOf(fleet, now);
  return (
    <Panel title="Needs attention">
      {entries.length === 0 && <p class="empty">Nothing has failed, and nothing has waited for long.</p>}
      <ul class="attention">
        {entries.slice(0, shown).map(({ key, state, subject, why, aside }) => (
          <li key={key}>
            <Badge state={state} />
            <strong>{subject}</strong>
            <span>{inLocalTime(why)}</span>
            <span class="quiet">{aside}</span>
          </li>
        ))}
      </ul>
      {entries.length > shown && (
        <footer>
          <button onClick={() => setShown(shown + MORE)}>Show more of {entries.length}</button>
        </footer>
      )}
    </Panel>
  );
}
