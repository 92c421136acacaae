import type { Client } from '@temporalio/client';
import type { Claim } from '../model/claim';
import type { ClusterRecord } from '../model/owner';
import type { PoolRecord } from '../model/pool/members';
import type { ProviderReport } from '../model/provider';
import { type MachineRecord, mergeSagas } from '../model/record';
import { workflowId } from '../workflows/messages/names';
import type { Fleet } from './fleet';
import { ownerIn } from './owners';
import { allVisible, newestRuns } from './visibility';

export interface Overview {
  machines: MachineRecord[];
  pools: PoolRecord[];
  clusters: ClusterRecord[];
  claims: Claim[];
  reports: ProviderReport[];
}

const OTHERS = `WorkflowType IN ('createMachine', 'deleteMachine', 'maintainMachine', 'pool', 'cluster', 'host', 'watch') AND ExecutionStatus = 'Running'`;

/** Everything that exists, in two queries. It lags a moment behind single reads. */
export async function readOverview(client: Client, fleet: Fleet): Promise<Overview> {
  const [records, runs] = await Promise.all([fleet.machines(), allVisible(client, OTHERS).then(newestRuns)]);
  const memos = new Map(runs.map((run) => [run.workflowId, run.memo]));
  const memosOf = (type: string): Record<string, unknown>[] =>
    runs.filter((run) => run.workflowId.startsWith(`${type}/`)).map(({ memo }) => memo);
  return {
    machines: records.map((record) => {
      if (!record.sagas[0]) return record;
      const current = { ...record };
      mergeSagas(current, (saga) => memos.get(workflowId[saga](record.metadata.uid)));
      return current;
    }),
    pools: memosOf('pool').map(ownerIn<PoolRecord>),
    clusters: memosOf('cluster').map(ownerIn<ClusterRecord>),
    claims: memosOf('host').map(({ claim }) => claim as Claim),
    reports: memosOf('watch').flatMap(({ report }) => (report as ProviderReport | undefined) ?? []),
  };
}
