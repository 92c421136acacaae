// The state of a pool or a cluster. Its phase says only whether it is being deleted.
import type { ComponentChildren, VNode } from 'preact';
import type { Cluster } from '../../model/cluster/schema';
import { ageOf } from '../../model/duration';
import { clusterWarnings } from '../../model/machine/attention';
import { describePlacement } from '../../model/pool/placements';
import type { Pool } from '../../model/pool/schema';
import { count } from '../../model/text';
import type { Windows } from '../../model/windows';
import { Link } from './address';
import { Badge, FactList, inLocalTime, Panel } from './parts';

export function ReadyBadge({ pool: { status } }: { pool: Pool }): VNode {
  const isDown = status.lastFailure || (status.ready === 0 && status.desired > 0);
  return (
    <span class={`badge ${status.settled ? 'good' : isDown ? 'bad' : 'warn'}`}>
      {status.ready} / {status.desired} ready
    </span>
  );
}

export function PoolBadges({ pool }: { pool: Pool }): VNode {
  const { phase, lastFailure, failedUpgrade, paused, window, reboot, heldUpBy } = pool.status;
  if (phase === 'Deleting') return <Badge state={phase} />;
  return (
    <>
      <ReadyBadge pool={pool} />
      {(lastFailure ?? failedUpgrade) && <Badge state="Failing" />}
      {paused && <Badge state="Paused" />}
      {(reboot?.stoppedAt ?? heldUpBy) && <Badge state="Stalled" />}
      {window && <Badge state="Waits for a window" />}
    </>
  );
}

export function ClusterBadge({ cluster: { spec, status } }: { cluster: Cluster }): VNode {
  if (status.phase === 'Deleting') return <Badge state={status.phase} />;
  if (status.restore?.phase === 'Running') return <Badge state={status.stalled ? 'Stalled' : 'Restoring'} />;
  if (spec.endpoint && !status.foundedAt) return <Badge state={status.stalled ? 'Stalled' : 'Not founded'} />;
  return <Badge state={status.stalled && status.state !== 'Unreachable' ? 'Stalled' : status.state} />;
}

function windowFacts(windows: Windows, opensAt: string | undefined): Record<string, ComponentChildren> {
  return {
    Windows: windows?.map(({ schedule, duration, timeZone = 'UTC' }, index) => (
      <div key={index}>
        <code>{schedule}</code> in {timeZone}, for {duration}
      </div>
    )),
    'Waits until': opensAt && inLocalTime(opensAt),
  };
}

export function PoolFacts({ pool: { metadata, spec, status } }: { pool: Pool }): VNode {
  const { cluster } = spec.template;
  return (
    <FactList
      facts={{
        Replicas: `${spec.replicas}${spec.autoscale ? `, autoscaled from ${spec.autoscale.min} to ${spec.autoscale.max}` : ''}`,
        Machines: String(status.machines),
        Ready: String(status.ready),
        Updated: String(status.updated),
        Failed: status.failed,
        Upgrades: spec.inPlace && 'In place',
        Cluster: cluster && <Link to={{ show: 'cluster', cluster }}>{cluster}</Link>,
        ...windowFacts(spec.windows, status.window?.opensAt),
        'Maximum age': spec.maxAge,
        Healing: spec.healing?.join(', then '),
        'Left to reboot': status.reboot?.left,
        'No capacity': status.shortages?.map((shortage, index) => (
          <div key={index}>
            {inLocalTime(`For ${describePlacement(shortage)}, until ${shortage.until}. ${shortage.message}`)}
          </div>
        )),
        UID: metadata.uid,
      }}
    />
  );
}

export function Zones({ pool: { status } }: { pool: Pool }): VNode | null {
  return status.zones?.[0] ? (
    <Panel title="Zones">
      {status.zones.map(({ name, machines, ready }) => (
        <div key={name} class="item">
          <strong>{name}</strong>
          <span
            class={`badge ${machines === 0 ? 'quiet' : ready === machines ? 'good' : ready ? 'warn' : 'bad'}`}
          >
            {ready} / {machines} ready
          </span>
        </div>
      ))}
    </Panel>
  ) : null;
}

export function ClusterFacts({ cluster, now }: { cluster: Cluster; now: number }): VNode {
  const { metadata, spec, status } = cluster;
  const snapshot = status.snapshots?.at(-1);
  return (
    <FactList
      facts={{
        Versions: status.versions?.map(({ version, controlPlane, workers }) => (
          <div key={version}>
            {version}: {controlPlane} control plane, {count(workers, 'worker node')}
          </div>
        )),
        Founded: status.foundedAt && `${ageOf(status.foundedAt, now)} ago`,
        'Taken over':
          status.takeover && `${ageOf(status.takeover.time, now)} ago, at ${status.takeover.endpoint}`,
        Snapshot: spec.version && (snapshot ? `${ageOf(snapshot.time, now)} ago` : 'None yet'),
        ...windowFacts(spec.windows, status.window?.opensAt),
        Warnings: clusterWarnings(cluster).join(' '),
        UID: metadata.uid,
      }}
    />
  );
}
