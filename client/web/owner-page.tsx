import type { VNode } from 'preact';
import { clusterHeadline, poolHeadline } from '../../model/attention';
import type { Cluster } from '../../model/cluster';
import { writeYaml } from '../../model/documents';
import type { OwnerKind } from '../../model/owner';
import type { Pool } from '../../model/pool/schema';
import { AdoptDialog } from './actions';
import { Link, type View } from './address';
import { DeleteDialog } from './deleting';
import { Opens, usePage } from './dialog';
import { Events } from './events';
import { type Fleet, useNow, usePolled } from './live';
import { MachineTable } from './machine-table';
import { EditDialog } from './manifests';
import { ClusterBadge, ClusterFacts, PoolBadges, PoolFacts, Zones } from './owner-status';
import { ageOf, Badge, inLocalTime, Panel } from './parts';
import { RolloutDialog, ScaleDialog, UndoDialog } from './pool-dialogs';

/** The page of a pool or a cluster. That of one that has been deleted still has its events. */
export function OwnerPage({ fleet, view, kind }: { fleet: Fleet; view: View; kind: OwnerKind }): VNode {
  const now = useNow();
  const name = view[kind] ?? '';
  const owner = (fleet[kind] as (Pool | Cluster)[]).find(({ metadata }) => metadata.name === name);
  const events = (
    <Events
      view={view}
      subject={{ kind, name, uid: owner?.metadata.uid }}
      version={owner?.status.lastChange?.time}
    />
  );
  return (
    <>
      <div class="title">
        <h1>
          <Link to={{}}>{kind === 'pool' ? 'Pools' : 'Clusters'}</Link> / {name}
        </h1>
        {owner && (owner.kind === 'Pool' ? <PoolBadges pool={owner} /> : <ClusterBadge cluster={owner} />)}
        {owner?.spec.protected && <Badge state="Protected" />}
        {owner && <Actions owner={owner} />}
      </div>
      <p role="status">
        {!owner
          ? `There is no ${kind} ${name}.`
          : inLocalTime(owner.kind === 'Pool' ? poolHeadline(owner) : clusterHeadline(owner))}
      </p>
      {!owner ? (
        events
      ) : (
        <div class="columns">
          <div>
            <MachineTable fleet={fleet} view={view} now={now} />
            {events}
          </div>
          <aside>
            {owner.kind === 'Pool' ? <PoolFacts pool={owner} /> : <ClusterFacts cluster={owner} now={now} />}
            {owner.kind === 'Pool' && <Zones pool={owner} />}
            <Panel title="Spec">
              <pre>{writeYaml(owner.spec)}</pre>
            </Panel>
            {owner.kind === 'Pool' && <Revisions pool={owner} now={now} />}
          </aside>
        </div>
      )}
    </>
  );
}

function Actions({ owner }: { owner: Pool | Cluster }): VNode {
  const isLive = owner.status.phase !== 'Deleting';
  const pool = isLive && owner.kind === 'Pool' ? owner : undefined;
  const cluster = owner.kind === 'Pool' ? owner.spec.template.cluster : owner.metadata.name;
  return (
    <p class="buttons">
      {isLive && <Opens dialog={<EditDialog target={owner} />}>Edit…</Opens>}
      {isLive && cluster && <Opens dialog={<AdoptDialog cluster={cluster} pool={pool} />}>Adopt…</Opens>}
      {pool && (
        <>
          <Opens forOperators dialog={<ScaleDialog pool={pool} />}>
            Scale…
          </Opens>
          <Opens
            forOperators
            dialog={<RolloutDialog pool={pool} action={pool.status.paused ? 'resume' : 'pause'} />}
          >
            {pool.status.paused ? 'Resume…' : 'Pause…'}
          </Opens>
          <Opens forOperators dialog={<RolloutDialog pool={pool} action="restart" />}>
            Restart…
          </Opens>
        </>
      )}
      <Opens dialog={<DeleteDialog target={owner} />} class="danger">
        Delete…
      </Opens>
    </p>
  );
}

function Revisions({ pool, now }: { pool: Pool; now: number }): VNode {
  const { client } = usePage();
  const { value: history = [], problem } = usePolled(
    () => client.pools.history(pool.metadata.name),
    [pool.status.lastChange?.time],
  );
  return (
    <Panel title="Revisions">
      {problem && <p class="empty">{problem}</p>}
      {history.toReversed().map((revision) => (
        <div key={revision.number} class="item">
          <strong>Revision {revision.number}</strong>
          {revision.current ? (
            <Badge state="Current" />
          ) : (
            <Opens
              dialog={<UndoDialog pool={pool} number={revision.number} />}
              aria-label={`Roll back to revision ${revision.number}`}
            >
              Roll back…
            </Opens>
          )}
          <p class="quiet">
            {ageOf(revision.time, now)} ago, by {revision.by}. {revision.change}
          </p>
        </div>
      ))}
    </Panel>
  );
}
