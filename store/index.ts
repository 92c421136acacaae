import { setMaxListeners } from 'node:events';
import type { Client } from '@temporalio/client';
import { allVisible } from './executions';
import { MachineLists } from './machine-lists';
import { MachineStore } from './machines';
import { WatcherStore } from './watchers';

/** Everything that Tenure knows, which all lives in one Temporal namespace. */
export class Store {
  readonly machines: MachineStore;
  readonly lists: MachineLists;
  readonly watchers: WatcherStore;

  constructor(readonly client: Client) {
    this.machines = new MachineStore(client);
    this.lists = new MachineLists(client);
    this.watchers = new WatcherStore(client);
  }

  /** Gives up on Temporal's calls within `work` when the signal aborts. */
  until<Result>(signal: AbortSignal, work: () => Promise<Result>): Promise<Result> {
    // The client leaves a listener on the signal for each call, so the signal must be a short-lived one.
    setMaxListeners(0, signal);
    return this.client.withAbortSignal(signal, work);
  }

  /** Starts terminated workflows again, and a missing watcher for any provider. `handled` remembers the runs that need no second look. */
  async reviveTerminated(providers: string[], handled: Set<string>): Promise<void> {
    const query = `ExecutionStatus = 'Terminated' AND WorkflowType IN ('machine')`;
    for (const { workflowId, runId } of await allVisible(this.client, query)) {
      if (handled.has(runId)) continue;
      await this.machines.openRun(workflowId.slice(workflowId.indexOf('/') + 1));
      handled.add(runId);
    }
    await this.watchers.ensure(providers);
  }
}
