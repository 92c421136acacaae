import type { Client } from '@temporalio/client';
import type { MachineRecord } from '../model/stored/machine';
import type { ClusterRecord, PoolRecord } from '../model/stored/owners';
import type { Claim, ProviderReport } from '../model/stored/providers';
import { listSagas, progressIn } from './machine-lists';
import type { Stored } from './stored/definition';
import { cluster, host, pool, sagas, watch } from './stored/definitions';
import { allVisible, newestRuns } from './visibility';

export interface Overview {
  machines: MachineRecord[];
  pools: PoolRecord[];
  clusters: ClusterRecord[];
  claims: Claim[];
  reports: ProviderReport[];
}

const OTHERS = `WorkflowType IN ('createMachine', 'deleteMachine', 'maintainMachine', 'pool', 'cluster', 'host', 'watch') AND ExecutionStatus = 'Running'`;

/** Everything that exists, in two queries, and a third if a saga has just begun or ended. It lags a moment behind single reads. */
export async function readOverview(client: Client, machines: Promise<MachineRecord[]>): Promise<Overview> {
  const [records, runs] = await Promise.all([machines, allVisible(client, OTHERS).then(newestRuns)]);
  const open = new Set(runs.map(({ workflowId }) => workflowId));
  const missing = records
    .flatMap((record) =>
      record.sagas
        .filter((saga) => saga !== 'maintenance')
        .map((saga) => sagas[saga].id(record.metadata.uid)),
    )
    .filter((id) => !open.has(id));
  const sagaRuns = [...runs, ...(await listSagas(client, missing))];
  const all = <State>(definition: Stored<State>): State[] =>
    runs.filter(({ type }) => type === definition.type).map((run) => definition.read(run));
  return {
    machines: records.map(progressIn(sagaRuns)),
    pools: all(pool),
    clusters: all(cluster),
    claims: all(host),
    reports: all(watch).filter((report) => report !== undefined),
  };
}
