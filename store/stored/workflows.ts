import { status as Status } from '@grpc/grpc-js';
import { Client, type WorkflowHandle, type WorkflowStartOptions } from '@temporalio/client';
import type { SignalDefinition } from '@temporalio/common';
import type { Clock } from '../../io/clock';
import { describe, isOpen, type Run, startUnlessTaken, unlessMissing, wasTerminated } from '../executions';
import { grpcCodeOf } from '../grpc';
import { allVisible, newestRuns, openOfType } from '../visibility';
import type { Stored } from './definition';

type StartOptions = Pick<WorkflowStartOptions, 'workflowIdReusePolicy' | 'workflowIdConflictPolicy' | 'args'>;

/** Only a Temporal worker can change a memo. This replaces the open run instead, and so needs none. */
export const REPLACE: StartOptions = { workflowIdConflictPolicy: 'TERMINATE_EXISTING' };
/** The ID can be started only once, so the first state stays. */
export const ONCE: StartOptions = { workflowIdReusePolicy: 'REJECT_DUPLICATE' };
/** A slow caller cannot bring back a workflow that has completed in the meantime. */
export const UNLESS_COMPLETED: StartOptions = { workflowIdReusePolicy: 'ALLOW_DUPLICATE_FAILED_ONLY' };

export interface StoredRun<State> {
  run: Run;
  state: State;
}

/** Reads and starts the workflows of one definition. */
export class StoredWorkflows<State, Key extends unknown[]> {
  private plain?: Client;
  /** The terminated runs whose workflows have been restarted, and have ended since. */
  private readonly ended = new Set<string>();

  constructor(
    private readonly encoding: Client,
    private readonly definition: Stored<State, Key>,
    private readonly clock: Clock,
  ) {}

  private get client(): Client {
    if (!this.definition.isPlain) return this.encoding;
    const { connection, options } = this.encoding;
    return (this.plain ??= new Client({ connection, namespace: options.namespace }));
  }

  async idOf(...key: Key): Promise<string> {
    const id = this.definition.id(...key);
    const former = this.definition.formerId?.(...key) ?? id;
    if (former === id) return id;
    // Some of Temporal's databases refuse an ID that is too long for them.
    const run = await describe(this.client, former, this.clock).catch((error: unknown) => {
      if (grpcCodeOf(error) === Status.INVALID_ARGUMENT) return undefined;
      throw error;
    });
    return run && run.status.name !== 'COMPLETED' ? former : id;
  }

  /** The state of the open workflow, read consistently. */
  async read(...key: Key): Promise<State | undefined> {
    return (await this.open(await this.idOf(...key)))?.state;
  }

  /** The open run. Terminating a workflow runs no code and must lose nothing, so such a run is first started again. */
  async open(workflowId: string): Promise<StoredRun<State> | undefined> {
    const { client, definition } = this;
    for (;;) {
      const run = await describe(client, workflowId, this.clock);
      if (run && isOpen(run)) return { run, state: definition.read(run) };
      if (!run || !wasTerminated(run) || !definition.start) return undefined;
      const last = definition.read(run);
      const state = definition.recover
        ? await definition.recover(last, { client, clock: this.clock, wasReset: run.wasReset ?? false })
        : last;
      if (definition.recover && state === undefined) return undefined;
      await this.startAs(workflowId, state!, UNLESS_COMPLETED);
    }
  }

  /** The newest run, whether it is open or not. This starts nothing again. */
  async latest(...key: Key): Promise<StoredRun<State> | undefined> {
    const { client, definition } = this;
    const run = await describe(client, await this.idOf(...key), this.clock);
    if (run && definition.catchUp) run.memo = await definition.catchUp(client, run);
    return run && { run, state: definition.read(run) };
  }

  /**
   * The state of each open workflow, by its ID. It lags a moment behind {@link read}, and like that it does not take a
   * terminated workflow for one that is gone. `terms` narrow its query.
   */
  async list(terms: string[] = []): Promise<Map<string, State>> {
    const { client, definition } = this;
    const query = definition.start
      ? `WorkflowType = '${definition.type}' AND ExecutionStatus IN ('Running', 'Terminated', 'Failed')`
      : openOfType(definition.type);
    const runs = await allVisible(client, [query, ...terms].join(' AND '));
    const open = newestRuns(runs.filter(({ closedAt }) => !closedAt));
    const states = new Map(open.map((run) => [run.workflowId, definition.read(run)]));
    for (const { workflowId, runId } of runs) {
      if (states.has(workflowId) || this.ended.has(runId)) continue;
      const restarted = await this.open(workflowId);
      if (restarted) states.set(workflowId, restarted.state);
      else this.ended.add(runId);
    }
    return states;
  }

  /** Returns false if the ID is taken. */
  async start(key: Key, state: State, options?: StartOptions): Promise<boolean> {
    return this.startAs(await this.idOf(...key), state, options);
  }

  async handle(...key: Key): Promise<WorkflowHandle> {
    return this.client.workflow.getHandle(await this.idOf(...key));
  }

  /** Returns false if the workflow is not open. */
  async signal<Args extends unknown[]>(
    key: Key,
    signal: SignalDefinition<Args>,
    ...args: Args
  ): Promise<boolean> {
    const handle = await this.handle(...key);
    return (await unlessMissing(handle.signal(signal, ...args).then(() => true))) ?? false;
  }

  private startAs(workflowId: string, state: State, options?: StartOptions): Promise<boolean> {
    const { type } = this.definition;
    return startUnlessTaken(this.client, type, { ...this.definition.start!(state), ...options, workflowId });
  }
}
