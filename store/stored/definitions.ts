// Every workflow whose memo Tenure reads. What they store outlives releases: a field may be added, and any other change
// needs a migration.
import { z } from 'zod';
import { metadata } from '../../model/manifests/metadata';
import { addressState } from '../../model/stored/addresses';
import { auditEntry, resourceEvents } from '../../model/stored/audit';
import * as records from '../../model/stored/installation';
import { machineRecord, progress, type SagaKind } from '../../model/stored/machine';
import { failedMachine } from '../../model/stored/notifications';
import { clusterRecord, type PlainRecord, plainRecord, poolRecord } from '../../model/stored/owners';
import { claim, providerReport } from '../../model/stored/providers';
import { reservation } from '../../model/stored/quotas';
import { addressMemo, addressStateIn } from '../../workflows/messages/address-memo';
import type { Memo } from '../../workflows/messages/memo';
import { workflowId } from '../../workflows/messages/names';
import { nameAttributes } from '../../workflows/messages/search-attributes';
import { entriesOf } from '../audit/entries';
import { define, type Definition, type Stored } from './definition';
import { notifier } from './notifications';
import { withLatestProgress } from './progress';
import { recoverMachines } from './recovery';

const sagaState = z.object({
  progress: progress.optional(),
  /** In a delete: why the create that it waits for cannot go on. */
  createStuck: z.string().optional(),
  /** In a create that has failed: the end of the instance's output. */
  log: z.string().optional(),
  /** In a delete: the machine's events. */
  audit: resourceEvents.optional(),
  /** In a delete: the failures that the machine has had before it. */
  failed: failedMachine.optional(),
});
export type SagaState = z.output<typeof sagaState>;

/** A saga is started by its machine, which also decides what follows its termination. */
const saga = (kind: SagaKind, type: string): Stored<SagaState, [uid: string]> =>
  define({
    type,
    id: workflowId[kind],
    schema: sagaState,
    stateIn: (memo) => memo,
    catchUp: withLatestProgress,
  });

export const sagas = {
  create: saga('create', 'createMachine'),
  delete: saga('delete', 'deleteMachine'),
  maintenance: saga('maintenance', 'maintainMachine'),
};

/** The machine that has the name comes first, and then the one that waits for it. */
export const machine = define({
  type: 'machine',
  id: workflowId.machine,
  formerId: (name) => `machine/${name}`,
  schema: z.array(machineRecord),
  // Temporal drops a memo's field when it is set to an empty list.
  stateIn: ({ machines = [] }) => machines,
  start: (machines) => ({
    args: [{ machines }],
    memo: { machines },
    typedSearchAttributes: nameAttributes(machines[0]!, machines),
    staticSummary: `Holds the name ${machines[0]!.metadata.name}. Cancel deletes the machine.`,
  }),
  recover: (machines, run) => recoverMachines(machines, run, sagas, run.clock),
});

type Owner = NonNullable<Memo['record']>;

function owner<State extends Owner>(
  type: string,
  schema: z.ZodType<State>,
): Omit<Definition<State>, 'id' | 'formerId'> {
  return {
    type,
    schema,
    // The status changes much more often than the rest, so the memo has a separate field for it.
    stateIn: ({ record, status }) => record && { ...record, status: status ?? record.status },
    start: (record) => ({
      args: [{ record }],
      memo: { record },
      staticSummary: `The ${type} ${record.metadata.name}. Cancel deletes it and its machines.`,
    }),
  };
}

export const pool = define({ ...owner('pool', poolRecord), id: workflowId.pool });

export const cluster = define({
  ...owner('cluster', clusterRecord),
  id: workflowId.cluster,
  formerId: (name) => `cluster/${name}`,
});

/** Every plain kind has this type of workflow, with the kind's word at the start of its ID. */
export const resource = define({
  ...owner<PlainRecord>('resource', plainRecord),
  id: workflowId.resource,
  start: (record) => ({
    args: [{ record }],
    memo: { record },
    staticSummary: 'Holds a manifest. Cancel deletes it.',
  }),
});

export const keys = define({
  type: 'keys',
  id: workflowId.keys,
  schema: records.jsonPayload,
  stateIn: ({ sealed }) => sealed,
  start: (sealed) => ({
    memo: { sealed },
    staticSummary: "Holds a cluster's sealed keys until the cluster is deleted",
  }),
});

export const keyring = define({
  type: 'keyring',
  id: workflowId.keyring,
  schema: records.jsonPayload,
  stateIn: ({ sealed }) => sealed,
  start: (sealed) => ({
    memo: { sealed },
    staticSummary: 'Says which key seals, and holds the earlier ones, sealed with it',
  }),
  // It is read before the codec has all its keys.
  isPlain: true,
});

export const addressPools = define({
  type: 'addressPools',
  id: () => workflowId.addressPools,
  schema: addressState,
  // Up to format 2, the memo itself was what is now its field `state`.
  migrations: [(memo) => (memo.state ? memo : { state: memo })],
  stateIn: ({ state }) => addressStateIn(state!),
  start(addresses) {
    const state = addressMemo(addresses);
    return {
      args: [state, addresses.released],
      memo: { state },
      staticSummary: 'Holds every address pool, and their leases',
    };
  },
});

export const addressPoolLabels = define({
  type: 'addressPoolLabels',
  id: workflowId.addressLabels,
  schema: metadata.pick({ labels: true, annotations: true }),
  stateIn: ({ labels }) => labels,
  start: (labels) => ({ memo: { labels }, staticSummary: "Holds an address pool's labels and annotations" }),
});

export const host = define({
  type: 'host',
  id: workflowId.host,
  schema: claim,
  stateIn: (memo) => memo.claim,
  start: (held) => ({
    args: [held],
    memo: { claim: held },
    staticSummary: `Says who has the host ${held.host}`,
  }),
});

export const adoptionClaim = define({
  type: 'adoptionClaim',
  id: workflowId.adoption,
  schema: claim.shape.machine,
  stateIn: ({ adopter }) => adopter,
  start: (adopter) => ({
    memo: { adopter },
    staticSummary: `The claim of ${adopter.name} on what it adopts`,
  }),
});

export const quotaLedger = define({
  type: 'quotaLedger',
  id: workflowId.quota,
  schema: z.array(reservation),
  stateIn: ({ reservations = [] }) => reservations,
  start: (reservations) => ({ memo: { reservations }, staticSummary: 'The latest requests under a quota' }),
});

export const watch = define({
  type: 'watch',
  id: workflowId.watch,
  schema: providerReport.optional(),
  stateIn: ({ report }) => report,
});

/** Its state is what the delete waits for. */
export const deleteOrphan = define({
  type: 'deleteOrphan',
  id: workflowId.orphan,
  schema: z.string().optional(),
  stateIn: ({ waitingFor }) => waitingFor,
});

export const auditBatch = define({
  type: 'auditEvent',
  id: workflowId.audit,
  schema: z.object({
    entries: z.array(auditEntry),
    /** When a collection began that this batch has completed. */
    collectedAt: z.number().optional(),
  }),
  // Up to format 2, each held one event, in the form in which a machine's delete holds its events.
  migrations: [(memo) => (memo.audit ? { entries: entriesOf(memo.audit) } : memo)],
  stateIn: (memo) => memo,
});

export const installation = define({
  type: 'installation',
  id: () => workflowId.installation,
  schema: records.installation,
  stateIn: (memo) => memo.installation,
  start: (held) => ({
    memo: { installation: held },
    staticSummary: `Holds the installation's tag. It is ${held.state}.`,
  }),
});

/** A run without reasons ends a pause, and then itself. */
export const pause = define({
  type: 'pause',
  id: () => workflowId.pause,
  schema: records.pauseState,
  stateIn: (memo) => memo,
  start: ({ pause: reasons, restoredAt }) => ({
    args: reasons ? [reasons] : [],
    memo: { ...(reasons && { pause: reasons }), ...(restoredAt && { restoredAt }) },
    staticSummary: reasons ? 'Tenure decides nothing by itself while this is open' : 'Ends a pause',
  }),
});

/** The workflows that must stay open although nobody may read them for long. Each Temporal worker restarts these. */
export const KEPT_OPEN: Stored<unknown>[] = [
  machine,
  pool,
  cluster,
  resource,
  keys,
  keyring,
  addressPools,
  addressPoolLabels,
  host,
  notifier,
];
