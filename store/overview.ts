import type { Client } from '@temporalio/client';
import type { UnreadableResource } from '../model/kinds/unreadable';
import { TenureError } from '../model/problem';
import type { MachineRecord } from '../model/stored/machine';
import type { ClusterRecord, PoolRecord } from '../model/stored/owners';
import type { Claim, ProviderReport } from '../model/stored/providers';
import type { Fleet } from './fleet';
import { addProgress, listSagas } from './machine-lists';
import type { Stored } from './stored/definition';
import { cluster, host, pool, sagas, watch } from './stored/definitions';
import { tryRead } from './unreadable';
import { allVisible, newestRuns } from './visibility';

export interface UnreadableRecord extends Required<UnreadableResource> {
  /** Only a machine has any. */
  keywords: string[];
}

export interface Overview {
  machines: MachineRecord[];
  pools: PoolRecord[];
  clusters: ClusterRecord[];
  claims: Claim[];
  reports: ProviderReport[];
  /** These exist too, and are not among the others. */
  unreadable: UnreadableRecord[];
}

const OTHERS = `WorkflowType IN ('createMachine', 'deleteMachine', 'maintainMachine', 'pool', 'cluster', 'host', 'watch') AND ExecutionStatus = 'Running'`;

/** Everything that exists, in two queries, and a third if a saga has just begun or ended. It lags a moment behind single reads. */
export async function readOverview(
  client: Client,
  fleet: Fleet,
  options: { isForUser: boolean },
): Promise<Overview> {
  const [listed, runs] = await Promise.all([
    fleet.newestFirst(0, options),
    allVisible(client, OTHERS).then(newestRuns),
  ]);
  const records = listed.sorted.map(({ record }) => record);
  const open = new Set(runs.map(({ workflowId }) => workflowId));
  const missing = records
    .flatMap((record) =>
      record.sagas
        .filter((saga) => saga !== 'maintenance')
        .map((saga) => sagas[saga].id(record.metadata.uid)),
    )
    .filter((id) => !open.has(id));
  const machines = addProgress(records, [...runs, ...(await listSagas(client, missing))]);
  const unreadable = [...listed.unreadable, ...machines.unreadable].map((machine): UnreadableRecord => ({
    kind: 'machine',
    ...machine,
  }));

  function readable<State>(kind: UnreadableRecord['kind'], definition: Stored<State>): State[] {
    const states: State[] = [];
    for (const run of runs.filter(({ type }) => type === definition.type)) {
      const state = tryRead(() => definition.read(run));
      if (state instanceof TenureError) {
        const name = run.workflowId.slice(`${run.type}/`.length);
        unreadable.push({ kind, name, message: state.message, keywords: [] });
      } else states.push(state);
    }
    return states;
  }
  return {
    machines: machines.records,
    pools: readable('pool', pool),
    clusters: readable('cluster', cluster),
    claims: readable('host', host),
    reports: readable('provider', watch).filter((report) => report !== undefined),
    unreadable,
  };
}
