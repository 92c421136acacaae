// What the dashboard shows of pools and clusters.
import type { VNode } from 'preact';
import { takesSnapshots } from '../../model/cluster/managed/state';
import type { Cluster } from '../../model/cluster/schema';
import { ageOf } from '../../model/duration';
import { OPERATIONS, rolloutActions } from '../../model/kinds/operations';
import { clusterHeadline, poolHeadline } from '../../model/machine/attention';
import type { Pool } from '../../model/pool/schema';
import { AdoptDialog } from './actions';
import { actionButtons, Opens, usePage } from './dialog';
import type { KindView } from './kind-view';
import { usePolled } from './live';
import { MachineTable } from './machine-table';
import { SpecPanel } from './manifests';
import { ClusterBadge, ClusterFacts, PoolBadges, PoolFacts, ReadyBadge, Zones } from './owner-status';
import { Badge, Panel } from './parts';
import { IgnoreWindowsDialog, RolloutDialog, ScaleDialog, UndoDialog } from './pool-dialogs';
import { SnapshotButton, Snapshots } from './snapshots';

const { resume, scale, undo } = OPERATIONS.Pool;

const main: KindView<unknown>['main'] = (_, fleet, view, now) => (
  <MachineTable fleet={fleet} view={view} now={now} />
);

export const poolView: KindView<Pool> = {
  badge: (pool) =>
    pool.status.phase === 'Deleting' ? <Badge state="Deleting" /> : <ReadyBadge pool={pool} />,
  badges: (pool) => <PoolBadges pool={pool} />,
  headline: poolHeadline,
  listButtons: (pool) => (
    <Opens
      role={scale.role}
      dialog={<ScaleDialog pool={pool} />}
      aria-label={`Scale pool ${pool.metadata.name}`}
    >
      Scale…
    </Opens>
  ),
  buttons: (pool) => (
    <>
      {pool.spec.template.cluster && (
        <Opens dialog={<AdoptDialog cluster={pool.spec.template.cluster} pool={pool} />}>Adopt…</Opens>
      )}
      <Opens role={scale.role} dialog={<ScaleDialog pool={pool} />}>
        Scale…
      </Opens>
      {actionButtons(rolloutActions(), pool.status, (action) => (
        <RolloutDialog pool={pool} action={action} />
      ))}
      {pool.status.window && (
        <Opens role={resume.role} dialog={<IgnoreWindowsDialog pool={pool} />}>
          Go on now…
        </Opens>
      )}
    </>
  ),
  main,
  aside: (pool, now) => (
    <>
      <PoolFacts pool={pool} />
      <Zones pool={pool} />
      <SpecPanel resource={pool} />
      <Revisions pool={pool} now={now} />
    </>
  ),
};

export const clusterView: KindView<Cluster> = {
  badge: (cluster) => <ClusterBadge cluster={cluster} />,
  headline: clusterHeadline,
  buttons: (cluster) => (
    <>
      <Opens dialog={<AdoptDialog cluster={cluster.metadata.name} />}>Adopt…</Opens>
      <SnapshotButton cluster={cluster} />
    </>
  ),
  main,
  aside: (cluster, now) => (
    <>
      <ClusterFacts cluster={cluster} now={now} />
      {takesSnapshots(cluster.status) && <Snapshots cluster={cluster} now={now} />}
      <SpecPanel resource={cluster} />
    </>
  ),
};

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
              role={undo.role}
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
