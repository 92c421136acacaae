// How far the work on pools and clusters has got, so that its end can be reported.
import type { Subject } from '../stored/notifications';
import type { ClusterRecord, PoolRecord } from '../stored/owners';
import { count } from '../text';
import { subjectOfCluster, subjectOfPool, type Surveyed } from './problems';
import type { EndingType } from './types';

/** It has ended if it is over, and its goal is another than the one that the resource had reached before. */
export interface Work {
  type: EndingType;
  subject: Subject;
  goal: string;
  isOver: boolean;
  /** What counts as reached if the resource is seen for the first time. It is the goal if there is nothing to report. */
  from: string;
  message: string;
}

/** Work that was over before the `horizon` is no news. */
export function workIn({ pools, clusters }: Surveyed, horizon: number): Work[] {
  return [
    ...pools.flatMap((pool) => [rolloutOf, refreshOf, rebootOf].flatMap((workOf) => workOf(pool, horizon))),
    ...clusters.flatMap((cluster) => [...restoreOf(cluster, horizon), ...upgradeOf(cluster)]),
  ];
}

function rolloutOf(record: PoolRecord, horizon: number): Work[] {
  const { status, history } = record;
  const revision = history?.at(-1);
  const goal = String(revision?.number ?? 1);
  const isNews = revision && (status.updated < status.machines || Date.parse(revision.time) >= horizon);
  return [
    {
      type: 'tenure.pool.rolledout',
      subject: subjectOfPool(record),
      goal,
      isOver: status.settled,
      from: isNews && revision.number > 1 ? '' : goal,
      message:
        `It has ${count(status.ready, 'machine')} of revision ${goal}. ${revision?.change ?? ''}`.trim(),
    },
  ];
}

/** Without a window, each machine that grows old is a round of its own. So the goal is the day, which is reported once. */
function refreshOf(record: PoolRecord, horizon: number): Work[] {
  const { agedOutAt, settled, ready } = record.status;
  if (!agedOutAt) return [];
  const goal = agedOutAt.split('T')[0]!;
  return [
    {
      type: 'tenure.pool.refreshed',
      subject: subjectOfPool(record),
      goal,
      isOver: settled,
      from: Date.parse(agedOutAt) >= horizon ? '' : goal,
      message: `It has replaced the machines that were older than maxAge, and has ${count(ready, 'machine')} ready.`,
    },
  ];
}

function rebootOf(record: PoolRecord, horizon: number): Work[] {
  const { reboot, status, deletion } = record;
  if (!reboot) return [];
  const goal = String(reboot.since);
  return [
    {
      type: 'tenure.pool.rebooted',
      subject: subjectOfPool(record),
      goal,
      isOver: !status.reboot && !deletion,
      from: status.reboot || reboot.since >= horizon ? '' : goal,
      message: `The rolling reboot that ${reboot.by} has asked for is over.`,
    },
  ];
}

function restoreOf(record: ClusterRecord, horizon: number): Work[] {
  const { restore } = record.status;
  if (!restore) return [];
  const { snapshot, phase, by, startedAt, finishedAt, message } = restore;
  const work = {
    subject: subjectOfCluster(record),
    goal: startedAt,
    from: finishedAt && Date.parse(finishedAt) < horizon ? startedAt : '',
    message:
      `The restore of the snapshot ${snapshot}, which ${by} has asked for, is ${phase}. ${message}`.trim(),
  };
  return [
    { ...work, type: 'tenure.cluster.restored', isOver: phase === 'Succeeded' },
    { ...work, type: 'tenure.cluster.notrestored', isOver: phase === 'Failed' || phase === 'Cancelled' },
  ];
}

function upgradeOf(record: ClusterRecord): Work[] {
  const { spec, status, managed } = record;
  if (!managed || !spec.version) return [];
  return [
    {
      type: 'tenure.cluster.upgraded',
      subject: subjectOfCluster(record),
      goal: spec.version,
      isOver: status.version === spec.version && managed.workerVersion === spec.version && !status.waitingFor,
      from: status.versions?.[0]?.version ?? managed.workerVersion,
      message: `All of its machines run ${spec.version}.`,
    },
  ];
}
