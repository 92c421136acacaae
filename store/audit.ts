import { randomUUID } from 'node:crypto';
import type { Client } from '@temporalio/client';
import { uuidFrom } from '../io/ids';
import {
  type AuditEvent,
  type AuditFilter,
  type AuditTrail,
  type ResourceEvents,
  trailOf,
} from '../model/audit';
import type { OwnerKind, OwnerRecord } from '../model/owner';
import type { Templates } from '../model/pool/placements';
import { machineEvents, ownerEvents } from '../model/resource-events';
import {
  includes,
  type Place,
  placeOfCluster,
  placeOfPool,
  placeOnProvider,
  type Scope,
} from '../model/scope';
import { RESET_MEMO, workflowId } from '../workflows/messages/names';
import { SEARCH_ATTRIBUTES } from '../workflows/messages/search-attributes';
import type { AddressStore } from './addresses';
import { startUnlessTaken } from './executions';
import type { Fleet } from './fleet';
import { eachVisible, type ListedRun } from './visibility';

/** One request reads at most this many closed workflows of each type, the latest first. */
const RUNS_READ = 1_000;

/** Reads the audit trail from the memos of workflows, open and closed. It lags a moment behind single reads. */
export class AuditStore {
  constructor(
    private readonly client: Client,
    private readonly fleet: Fleet,
    private readonly addresses: AddressStore,
  ) {}

  /** Records an event that changes no machine, pool or cluster. */
  record(event: Omit<AuditEvent, 'time'>): Promise<void> {
    return this.start(randomUUID(), event);
  }

  /** Does nothing if an event with this key has been recorded before. By default that is the same action on the same thing. */
  recordOnce(
    event: Omit<AuditEvent, 'time'>,
    { key = [event.action, event.name, event.uid].join('\n'), place }: { key?: string; place?: Place } = {},
  ): Promise<void> {
    return this.start(uuidFrom(key), event, place);
  }

  async trail(filter: AuditFilter, scope: Scope = {}): Promise<AuditTrail> {
    const { kind, name } = filter;
    const wants = (...kinds: string[]): boolean => !kind || kinds.includes(kind);
    const limits = [await this.retainedSince()];
    const read = async (query: string): Promise<ListedRun[]> => {
      const runs: ListedRun[] = [];
      for await (const run of eachVisible(this.client, query)) {
        if (run.closedAt && runs.length >= RUNS_READ) {
          limits.push(run.closedAt);
          break;
        }
        if (!run.memo[RESET_MEMO]) runs.push(run);
      }
      return runs;
    };
    const stored = async (query: string): Promise<ResourceEvents[]> =>
      (await read(query)).flatMap(({ memo }) => (memo.audit as ResourceEvents | undefined) ?? []);
    const owners = async (type: OwnerKind): Promise<ResourceEvents[]> =>
      (await read(`WorkflowType = '${type}' AND ExecutionStatus IN ('Running', 'Completed')`)).map(
        ({ memo }) => {
          const record = memo.record as OwnerRecord<Templates, unknown>;
          const place = type === 'pool' ? placeOfPool(record.spec) : placeOfCluster(record.metadata.name);
          return { ...ownerEvents(type, record), place };
        },
      );
    // A pool's decisions are in the records of the machines that it has replaced. A machine's name needs no escaping.
    const named = kind === 'machine' && name ? ` AND ${SEARCH_ATTRIBUTES.name.name} = '${name}'` : '';
    const [live, deleted, pools, clusters, addresses, others, destructions] = await Promise.all([
      wants('machine', 'pool') ? this.fleet.machines() : [],
      wants('machine', 'pool')
        ? stored(`WorkflowType = 'deleteMachine' AND ExecutionStatus IN ('Running', 'Completed')${named}`)
        : [],
      wants('pool') ? owners('pool') : [],
      wants('cluster') ? owners('cluster') : [],
      wants('addresspool') ? this.addresses.read() : undefined,
      wants('cluster', 'orphan', 'addresspool', 'installation')
        ? stored(`WorkflowType = 'auditEvent' AND ${SEARCH_ATTRIBUTES.name.name} IS NULL`)
        : [],
      wants('machine')
        ? stored(`WorkflowType = 'auditEvent' AND ${SEARCH_ATTRIBUTES.name.name} IS NOT NULL${named}`)
        : [],
    ]);
    // For a moment, one resource can be listed twice.
    const resources = new Map(
      [...live.map(machineEvents), ...deleted, ...pools.reverse(), ...clusters.reverse()].map((each) => [
        each.events[0]!.uid,
        each,
      ]),
    );
    const addressPools = addresses?.pools.map((record) => ownerEvents('addresspool', record)) ?? [];
    const isVisible = ({ events: [first], place }: ResourceEvents): boolean => {
      if (first!.kind === 'orphan') return includes(scope, placeOnProvider(first!.name.split('/')[0]!));
      return includes(scope, first!.kind === 'cluster' ? placeOfCluster(first!.name) : place);
    };
    return trailOf(
      [...resources.values(), ...addressPools, ...others, ...destructions].filter(isVisible),
      filter,
      limits.sort().at(-1)!,
    );
  }

  private async retainedSince(): Promise<string> {
    const { namespace } = this.client.options;
    const { config } = await this.client.workflowService.describeNamespace({ namespace });
    return new Date(
      Date.now() - Number(config!.workflowExecutionRetentionTtl!.seconds) * 1_000,
    ).toISOString();
  }

  private async start(key: string, event: Omit<AuditEvent, 'time'>, place?: Place): Promise<void> {
    const audit: ResourceEvents = { events: [{ time: new Date().toISOString(), ...event }], place };
    await startUnlessTaken(this.client, 'auditEvent', {
      workflowId: workflowId.event(key),
      workflowIdReusePolicy: 'REJECT_DUPLICATE',
      memo: { audit },
      typedSearchAttributes:
        event.kind === 'machine' ? [{ key: SEARCH_ATTRIBUTES.name, value: event.name }] : [],
      staticSummary: 'Holds one event of the audit trail',
    });
  }
}
