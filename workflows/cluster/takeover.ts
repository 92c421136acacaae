import {
  ActivityCancellationType,
  CancellationScope,
  condition,
  log,
  proxyActivities,
} from '@temporalio/workflow';
import type { Activities } from '../../activities';
import { logEvent } from '../../model/audit/event-log';
import { awaitsTakeover } from '../../model/cluster/managed/state';
import type { Takeover } from '../../model/cluster/managed/takeover';
import { LIMITS } from '../../model/limits';
import type { ClusterRecord } from '../../model/stored/owners';
import { upsertMemo } from '../runtime/memo';
import { watchOptions } from '../runtime/watch-options';

const { takeOverCluster } = proxyActivities<Activities>({
  ...watchOptions(),
  cancellationType: ActivityCancellationType.TRY_CANCEL,
  summary: "Read the cluster's settings and keys, check them, and seal the keys",
});

/** The part of `cluster/<name>` that takes a cluster over once its Cluster has a version. Until then, it does nothing. */
export class PendingTakeover {
  private round?: CancellationScope;

  constructor(private readonly record: ClusterRecord) {}

  /** Starts again from the record as it is now. */
  wake(): void {
    const { record } = this;
    if (!this.round || record.managed) return;
    Object.assign(record.status, { waitingFor: '', stalled: undefined });
    this.round.cancel();
  }

  /** Runs until the cluster is a managed one or is being deleted, or until `shouldStop` holds. */
  async run(shouldStop: () => boolean): Promise<void> {
    const { record } = this;
    do {
      await condition(() => awaitsTakeover(record) && !record.deletion);
      record.triedTakeover = true;
      upsertMemo({ record, status: record.status });
      const scope = (this.round = new CancellationScope());
      const outcome = await scope
        .run(() => takeOverCluster(record))
        .catch((error: unknown) => {
          if (!scope.consideredCancelled) throw error;
        });
      if (!outcome || scope.consideredCancelled) continue;
      if ('takeover' in outcome) this.finish(outcome.takeover);
      else Object.assign(record.status, outcome);
    } while (!record.managed && !shouldStop());
  }

  private finish(takeover: Takeover): void {
    const { record } = this;
    const { time, version, endpoint, network } = takeover;
    const versions = { controlPlaneVersion: version, workerVersion: version };
    record.managed = { takeover, hasKeys: true, controlPlaneComplete: true, ...versions };
    record.founding = { foundedAt: time };
    const host = endpoint.host.includes(':') ? `[${endpoint.host}]` : endpoint.host;
    Object.assign(record.status, {
      waitingFor: 'Setting the cluster up.',
      stalled: false,
      takeover: { time, endpoint: `${host}:${endpoint.port}`, ...network },
    });
    logEvent(record, LIMITS.ownerEvents, {
      time,
      action: 'takeover',
      by: `cluster/${record.metadata.name}`,
      reason: `Tenure has sealed its keys, and manages it from ${version} on.`,
    });
    upsertMemo({ record, status: record.status });
    log.info(`cluster ${record.metadata.name} is taken over`, { cluster: record.metadata.name });
  }
}
