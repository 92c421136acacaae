// A managed cluster's snapshots, and its restore from one of them.
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { takesSnapshots } from '../../model/cluster/managed/state';
import type { Cluster } from '../../model/cluster/schema';
import type { SnapshotReason } from '../../model/cluster/snapshots/schema';
import { ageOf } from '../../model/duration';
import { OPERATIONS } from '../../model/kinds/operations';
import { someOf } from '../../model/text';
import { Dialog, NotLoaded, Opens, Option, usePage } from './dialog';
import { useReadOnce } from './live';
import { Badge, inLocalTime, Panel } from './parts';

const { snapshot, restore, cancelRestore } = OPERATIONS.Cluster;

const REASONS: Record<SnapshotReason, string> = {
  schedule: 'scheduled',
  request: 'requested',
  upgrade: 'before an upgrade',
  restore: 'before a restore',
  delete: 'before a delete',
};

export function SnapshotButton({ cluster }: { cluster: Cluster }): VNode | null {
  return takesSnapshots(cluster.status) && cluster.status.phase === 'Running' ? (
    <Opens role={snapshot.role} dialog={<SnapshotDialog cluster={cluster} />}>
      Snapshot…
    </Opens>
  ) : null;
}

function SnapshotDialog({ cluster: { metadata } }: { cluster: Cluster }): VNode {
  const { client } = usePage();
  const act = (): Promise<string> =>
    client.clusters.snapshot(metadata.name, { uid: metadata.uid }).then(() => 'The snapshot is saved.');
  return (
    <Dialog title={`Take a snapshot of cluster ${metadata.name}?`} verb="Take it" act={act}>
      <p>It has all of etcd. If the cluster then has more than it keeps, the oldest is removed.</p>
    </Dialog>
  );
}

export function Snapshots({ cluster, now }: { cluster: Cluster; now: number }): VNode {
  const { metadata, spec, status } = cluster;
  // A list costs a bucket a request for each snapshot, so it is read again only when it has changed.
  const version = [metadata.uid, status.snapshots?.at(-1)?.time, spec.snapshots?.store].join();
  return (
    <Panel title="Snapshots">
      {status.restore && <LatestRestore cluster={cluster} now={now} />}
      <SnapshotList key={version} cluster={cluster} now={now} />
    </Panel>
  );
}

function SnapshotList({ cluster, now }: { cluster: Cluster; now: number }): VNode {
  const { client } = usePage();
  const { metadata, status } = cluster;
  const { value: snapshots, problem } = useReadOnce(() => client.clusters.snapshots(metadata.name));
  return (
    <>
      {problem && <p class="empty">{problem}</p>}
      {snapshots?.length === 0 && <p class="empty">None yet.</p>}
      {snapshots?.toReversed().map(({ id, time, version, size, reason }) => (
        <div key={id} class="item">
          <strong>{ageOf(time, now)} ago</strong>
          {status.phase === 'Running' && (
            <Opens
              role={restore.role}
              dialog={<RestoreDialog cluster={cluster} id={id} />}
              aria-label={`Restore snapshot ${id}`}
            >
              Restore…
            </Opens>
          )}
          <p class="quiet">
            {[id, version, `${(size / 2 ** 20).toFixed(1)} MiB`, reason && REASONS[reason]]
              .filter(Boolean)
              .join(' · ')}
          </p>
        </div>
      ))}
    </>
  );
}

function LatestRestore({ cluster, now }: { cluster: Cluster; now: number }): VNode {
  const { phase, step, snapshot: id, message, by, startedAt } = cluster.status.restore!;
  return (
    <div class="item">
      <strong>Restore</strong>
      {step === 'verifySnapshot' || step === 'savePresentState' ? (
        <Opens role={cancelRestore.role} dialog={<CancelDialog cluster={cluster} />}>
          Cancel it…
        </Opens>
      ) : (
        <Badge state={phase === 'Running' ? 'Restoring' : phase} />
      )}
      <p class="quiet">
        From {id}, asked for {ageOf(startedAt, now)} ago by {by}. {inLocalTime(message)}
      </p>
    </div>
  );
}

function CancelDialog({ cluster: { metadata } }: { cluster: Cluster }): VNode {
  const { client } = usePage();
  const act = (): Promise<string> =>
    client.clusters
      .cancelRestore(metadata.name, { uid: metadata.uid })
      .then(() => 'The restore is cancelled.');
  return (
    <Dialog title={`Cancel the restore of ${metadata.name}?`} verb="Cancel the restore" act={act}>
      <p>The cluster stays as it is. This is refused once the old control plane is being destroyed.</p>
    </Dialog>
  );
}

function RestoreDialog({
  cluster: {
    metadata: { name, uid },
  },
  id,
}: {
  cluster: Cluster;
  id: string;
}): VNode {
  const { client } = usePage();
  const [assumeOff, setAssumeOff] = useState(false);
  const { value, problem } = useReadOnce(() =>
    client.clusters.restore(name, { snapshot: id, uid, dryRun: true }),
  );
  const preview = value?.status.restorePreview;
  const isUnconfirmed = Boolean(preview?.unconfirmed.length);
  const act = async (): Promise<string> => {
    await client.clusters.restore(name, {
      snapshot: id,
      uid,
      assumeOff,
      maxDestroy: preview!.destroy.length,
    });
    return `Restoring ${name}.`;
  };
  return (
    <Dialog
      title={`Restore cluster ${name}?`}
      verb="Restore"
      danger
      act={preview && (assumeOff || !isUnconfirmed) ? act : undefined}
    >
      {preview ? (
        preview.losses.map((loss) => <p key={loss}>{inLocalTime(loss)}</p>)
      ) : (
        <NotLoaded problem={problem} />
      )}
      {isUnconfirmed && (
        <Option name="They are off" checked={assumeOff} onChange={setAssumeOff}>
          Tenure cannot confirm that {someOf(preview!.unconfirmed, 10)} is off. You have made sure that those
          hosts stay off.
        </Option>
      )}
    </Dialog>
  );
}
