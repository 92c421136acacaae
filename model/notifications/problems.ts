// What needs a person now, apart from the failures of machines.
import { whyAssumedPaused } from '../installation/pause';
import { headline, isServing, maintenanceWaitingSince, waitingSince } from '../machine/attention';
import type { Machine } from '../machine/schema';
import { limitsOf } from '../pool/limits';
import type { Pause } from '../stored/installation';
import type { MachineRecord } from '../stored/machine';
import type { Subject } from '../stored/notifications';
import type { ClusterRecord, PoolRecord } from '../stored/owners';
import type { Claim, ProviderReport } from '../stored/providers';
import { subjectOfMachine } from './failures';
import { PROBLEMS, type ProblemType } from './types';

export interface Problem {
  type: ProblemType;
  subject: Subject;
  message: string;
  reason?: string;
  /** When it began, if its record says so. */
  since?: number;
  /** It cannot mend itself, so it is reported at once. */
  isFinal?: boolean;
  /** How long it must last, if that is not what its type says. */
  afterMs?: number;
}

export interface Surveyed {
  machines: MachineRecord[];
  pools: PoolRecord[];
  clusters: ClusterRecord[];
  claims: Claim[];
  reports: ProviderReport[];
  pause?: Pause;
}

export function problemsIn({ machines, pools, clusters, claims, reports, pause }: Surveyed): Problem[] {
  // Causes come before their effects.
  return [
    ...pauseProblems(pause),
    ...reports.flatMap(providerProblems),
    ...clusters.flatMap(clusterProblems),
    ...machines.flatMap(machineProblems),
    ...pools.flatMap(poolProblems),
    ...claims.flatMap(hostProblems),
  ].filter((problem) => typeof problem === 'object');
}

type Found = (Problem | false | undefined)[];

export function subjectOfPool({ metadata: { name, uid }, spec: { template } }: PoolRecord): Subject {
  return { name, uid, cluster: template.cluster, pool: name, provider: template.provider };
}

export const subjectOfCluster = ({ metadata: { name, uid } }: ClusterRecord): Subject => ({
  name,
  uid,
  cluster: name,
});

function machineProblems(record: MachineRecord): Found {
  const machine: Machine = { apiVersion: 'tenure/v1', kind: 'Machine', ...record };
  const { phase, maintenance, waitingFor } = record.status;
  const found = (type: ProblemType, more?: Partial<Problem>): Found => [
    { type, subject: subjectOfMachine(record), message: headline(machine), ...more },
  ];
  if (phase === 'Failed') return [];
  if (maintenance?.problem) return found('tenure.machine.stuck', { isFinal: true });
  const since = maintenanceWaitingSince(machine) ?? waitingSince(machine);
  if (since !== undefined) return waitingFor ? found('tenure.machine.stuck', { since }) : [];
  return maintenance || isServing(machine) ? [] : found('tenure.machine.unhealthy');
}

function poolProblems(record: PoolRecord): Found {
  const { lastFailure, ready, desired, updated, machines, reboot, window, heldUpBy, message } = record.status;
  // A rollout and a rolling reboot take machines out of service on purpose.
  const isRolling = reboot !== undefined || (updated < machines && !window?.isIdle);
  const mayLack = isRolling ? Math.max(1, limitsOf(record.spec).unavailable) : 0;
  const subject = subjectOfPool(record);
  const stalled = { type: 'tenure.pool.stalled', subject, message } as const;
  return [
    lastFailure && { type: 'tenure.pool.failing', subject, message, reason: lastFailure.reason },
    reboot?.stoppedAt !== undefined || (window && !window.opensAt)
      ? stalled
      : // Whoever has drained a machine may be about to uncordon it.
        heldUpBy && {
          ...stalled,
          reason: heldUpBy.reason,
          afterMs: PROBLEMS['tenure.machine.stuck'].afterMs,
        },
    ready < desired - mayLack && {
      type: 'tenure.pool.degraded',
      subject,
      message: `${ready} of its ${desired} machines are ready. ${message}`,
    },
  ];
}

function clusterProblems(record: ClusterRecord): Found {
  const {
    phase,
    state,
    message,
    stalled,
    waitingFor,
    restore,
    snapshotMissedAt,
    snapshotError = '',
  } = record.status;
  const subject = subjectOfCluster(record);
  // Nothing updates these parts of the status during a delete.
  if (phase === 'Deleting') return [];
  const isRestoreStalled = restore?.phase === 'Running' && restore.stalled;
  return [
    state === 'Unreachable' && { type: 'tenure.cluster.unreachable', subject, message },
    isRestoreStalled
      ? { type: 'tenure.cluster.stalled', subject, message: restore.message }
      : stalled && { type: 'tenure.cluster.stalled', subject, message: waitingFor },
    snapshotMissedAt !== undefined && {
      type: 'tenure.cluster.snapshotmissed',
      subject,
      message:
        `The etcd snapshot that was due at ${snapshotMissedAt} has not been taken. ${snapshotError}`.trim(),
    },
  ];
}

function providerProblems({ name: provider, state, message, since, orphans }: ProviderReport): Found {
  return [
    state === 'Unreachable' && {
      type: 'tenure.provider.unreachable',
      subject: { name: provider, provider },
      message,
      since: since ? Date.parse(since) : undefined,
    },
    ...orphans.map(({ instanceId, name, state }): Problem => ({
      type: 'tenure.orphan.found',
      subject: { name: `${provider}/${instanceId}`, provider },
      message: `It is ${state}, and was made for ${name}, which no longer claims it.`,
    })),
  ];
}

function hostProblems({ provider, host, stage, message, tenant }: Claim): Found {
  const subject = { name: `${provider}/${host}`, provider, cluster: tenant?.cluster?.name };
  return [stage === 'quarantined' && { type: 'tenure.host.quarantined', subject, message }];
}

/** Whoever has asked for a pause knows of it. */
function pauseProblems(pause: Pause | undefined): Found {
  return [
    pause?.restore?.differs && {
      type: 'tenure.installation.paused',
      subject: { name: 'installation' },
      message: pause.unreadable
        ? whyAssumedPaused(pause.unreadable)
        : 'Its records were restored, and differ from the platforms. Settle what tenure get installation lists, and then run tenure resume.',
    },
  ];
}
