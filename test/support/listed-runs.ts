import { defaultPayloadConverter as payloadConverter } from '@temporalio/common';
import { changeKey, keysOf } from '../../model/machine/filter';
import { newRecord } from '../../model/machine/record';
import { machineSpec } from '../../model/machine/schema';
import type { MachineRecord } from '../../model/stored/machine';
import { Store } from '../../store';
import { parseQuery } from '../simulation/temporal/query';
import { TestClock } from './clock';

interface Run {
  type: string;
  memo: object;
  name?: string;
  keys?: string[];
  startedAt: number;
  closedAt?: number;
}

/** A memo in which no definition finds what it expects. */
export const OF_A_LATER_RELEASE = Object.fromEntries(
  ['machines', 'record', 'progress', 'audit', 'claim', 'report', 'entries'].map((field) => [field, 'later']),
);

const payloadsOf = (fields: object) =>
  Object.fromEntries(
    Object.entries(fields).flatMap(([name, value]) =>
      value === undefined ? [] : [[name, payloadConverter.toPayload(value)]],
    ),
  );

/** A Temporal that runs no workflow, and lists the runs that a test or a store has put into it. */
export function listedRuns() {
  const clock = new TestClock();
  const runs = new Map<string, Run>();
  /** The ID of each run that a list has returned, with repeats. */
  const returned: string[] = [];

  async function listWorkflowExecutions({ query }: { query: string }) {
    const conditions = parseQuery(query);
    const found = [...runs].reverse().filter(([id, { type, name, keys, startedAt, closedAt }]) => {
      const fields: Record<string, string | string[] | number | undefined> = {
        WorkflowId: id,
        WorkflowType: type,
        ExecutionStatus: closedAt ? 'Completed' : 'Running',
        StartTime: startedAt,
        CloseTime: closedAt,
        TenureName: name,
        TenureKeys: keys,
      };
      return conditions.every(({ field, holds }) => holds(fields[field]));
    });
    returned.push(...found.map(([id]) => id));
    return {
      executions: found.map(([workflowId, { type, memo, name, keys, closedAt }]) => ({
        execution: { workflowId, runId: workflowId },
        type: { name: type },
        memo: { fields: payloadsOf(memo) },
        closeTime: closedAt && { seconds: Math.floor(closedAt / 1_000) },
        searchAttributes: { indexedFields: payloadsOf({ TenureName: name, TenureKeys: keys }) },
      })),
      nextPageToken: Buffer.alloc(0),
    };
  }

  const put = (id: string, type: string, memo: object, more: Partial<Run> = {}) =>
    void runs.set(id, { type, memo, startedAt: clock.now(), ...more });

  const client = {
    workflowService: { listWorkflowExecutions },
    workflow: {
      async start(
        type: string,
        options: { workflowId: string; memo: object; typedSearchAttributes: { value: never }[] },
      ) {
        const [name, keys] = options.typedSearchAttributes.map(({ value }) => value);
        put(options.workflowId, type, options.memo, { name, keys });
      },
      getHandle: () => ({ describe: async () => undefined, terminate: async () => {} }),
    },
    withAbortSignal: (_: AbortSignal, work: () => unknown) => work(),
    options: { loadedDataConverter: { payloadCodecs: [], payloadConverter } },
  };

  const metadataOf = (name: string) => ({
    name,
    uid: clock.chance.uuid(),
    labels: {},
    creationTimestamp: new Date(clock.now()).toISOString(),
  });

  return {
    clock,
    runs,
    returned,
    put,
    metadataOf,
    newStore: () => new Store(client as never, undefined, clock),
    newMachine: (name: string, spec: object = {}) =>
      newRecord(metadataOf(name), machineSpec.parse({ provider: 'one', ...spec })),
    putMachine(record: MachineRecord, memo: object = { machines: [record] }) {
      const { name } = record.metadata;
      put(`machine/${name}`, 'machine', memo, { name, keys: [...keysOf(record), changeKey(clock.now())] });
    },
    /** Lets time pass until the work has ended. */
    async settled<Result>(work: Promise<Result>) {
      let ended = false;
      const end = () => (ended = true);
      work.then(end, end);
      while (!ended) await clock.advance(200);
      return work;
    },
  };
}
