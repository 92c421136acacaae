// Reads all of an installation's records, and writes them into another Temporal.
import pLimit from 'p-limit';
import { type Records, withoutSagas } from '../model/installation/export';
import { isMemberOf, memberOf } from '../model/pool/members';
import { workflowId } from '../workflows/messages/names';
import { sagaAttributes } from '../workflows/messages/search-attributes';
import type { Store } from '.';
import { entriesSince } from './audit/batches';
import { AuditCollector } from './audit/collector';
import { awaitsActivity, describe, startUnlessTaken } from './executions';
import { IMPORT_UNFINISHED, readInstallation } from './installation';
import { resource, sagas } from './stored/definitions';
import { kindIn } from './stored/plain';
import { StoredWorkflows } from './stored/workflows';
import { TerminatedWorkflows } from './terminated';
import { allVisible, newestRuns, openOfType } from './visibility';

const AT_ONCE = 16;
/** The visibility store lags by less than this, unless Temporal is overloaded. */
const VISIBLE_WITHIN_MS = 2_000;

async function forEach<Item, Result>(
  items: Item[],
  work: (item: Item) => Promise<Result | undefined>,
): Promise<Result[]> {
  const limit = pLimit(AT_ONCE);
  return (await Promise.all(items.map((item) => limit(() => work(item))))).filter(
    (result) => result !== undefined,
  );
}

/** Lists find the records, and each is then read consistently. Records that change meanwhile may be of different moments. */
export async function readRecords(store: Store): Promise<Records> {
  const { client, machines } = store;
  const { id, state } = await readInstallation(client, store.clock);
  if (state === 'importing') throw new Error(IMPORT_UNFINISHED);
  await new TerminatedWorkflows(client, store.clock).restartTerminated();
  await store.clock.sleep(VISIBLE_WITHIN_MS);
  const listed = new Set((await store.fleet.machines()).map(({ metadata }) => metadata.name));
  const names = await forEach([...listed], async (name) => {
    const holders = await forEach(await machines.holders(name), async (holder) =>
      holder.sagas.length > 0 ? machines.read(name, holder.metadata.uid) : holder,
    );
    const live = holders.filter(({ status }) => status.phase !== 'Deleted');
    return live.length > 0 ? live.map((record) => withoutSagas(record, store.clock.now())) : undefined;
  });
  const deletes = newestRuns(
    await allVisible(client, "WorkflowType = 'deleteMachine' AND ExecutionStatus = 'Completed'"),
  );
  const withLeftovers = deletes.filter((run) => sagas.delete.read(run).progress?.status.leftovers.length);
  const clusters = await forEach(await store.clusters.list(), ({ metadata }) =>
    store.clusters.read(metadata.name),
  );
  const keys = await forEach(
    clusters,
    async ({ metadata: { uid } }) =>
      (await store.keys.readSealed(uid)) && ([uid, await store.keys.read<object>(uid)] as const),
  );
  return {
    installation: id,
    pause: await store.pause.read(),
    outboxes: await store.notifications.exportAll(),
    names,
    deleted: await forEach(withLeftovers, (run) =>
      machines.readDeleted(undefined, run.workflowId.split('/')[1]!),
    ),
    pools: await forEach(await store.pools.list(), ({ metadata }) => store.pools.read(metadata.name)),
    clusters,
    plain: await forEach(
      [...(await new StoredWorkflows(client, resource, store.clock).list())],
      async ([id, listed]) => {
        const record = await store.plain(kindIn(id)).read(listed.metadata.name);
        return record && [kindIn(id), record];
      },
    ),
    keys: Object.fromEntries(keys),
    claims: await forEach(await store.claims.list(), ({ provider, host }) =>
      store.claims.read(provider, host),
    ),
    audit: [...(await new AuditCollector(store).uncollected()), ...(await entriesSince(client, 0))],
    // This comes last, so that it has the lease of every machine above.
    addresses: await store.addresses.read(),
  };
}

/** It can be repeated, because a workflow that is open is not started again. No Temporal worker may be running. */
export async function writeRecords(store: Store, records: Records): Promise<void> {
  const { client } = store;
  const machines = records.names.flat();
  await store.audit.writer.write(records.audit ?? []);
  await store.notifications.importAll(records.outboxes ?? []);
  if (records.addresses.pools.length > 0) await store.addresses.start(records.addresses);
  await forEach(Object.entries(records.keys), ([uid, keys]) => store.keys.putOnce(uid, keys));
  await forEach(records.plain ?? [], ([kind, record]) => store.plain(kind).start(record));
  await forEach(records.claims, (claim) => store.claims.start(claim));
  await forEach(records.clusters, (record) => store.clusters.start(record));
  await forEach(records.names, (holders) => store.machines.start(holders));
  // A pool is given its machines, so that it never takes one that a list lacks for one that is missing.
  await forEach(records.pools, (record) => {
    const members = machines
      .filter((machine) => isMemberOf(machine, record.metadata.uid))
      .map((machine) => ({
        ...memberOf(machine),
        failure: undefined,
        adjusts: undefined,
        settings: undefined,
      }));
    return store.pools.start(record, members);
  });
  // A delete that finds nothing to tear down ends at once, with the record as its result.
  await forEach(records.deleted, (record) =>
    startUnlessTaken(client, 'deleteMachine', {
      workflowId: workflowId.delete(record.metadata.uid),
      args: [{ ...record, footprint: { ...record.footprint, clean: true } }],
      typedSearchAttributes: sagaAttributes(record),
    }),
  );
  // A managed cluster plans from lists, so they have to be whole before it runs.
  for (const [type, { length }] of Object.entries({
    machine: records.names,
    pool: records.pools,
    cluster: records.clusters,
  })) {
    while ((await client.workflow.count(openOfType(type))).count < length) await store.clock.sleep(500);
  }
}

/** Whether any Temporal worker still answers, or is in the middle of an activity. */
export async function hasActiveWorker(store: Store, patienceMs: number): Promise<boolean> {
  const { client } = store;
  const open = await allVisible(client, "WorkflowType != 'machine' AND ExecutionStatus = 'Running'");
  const providers = open
    .filter(({ type }) => type === 'watch')
    .map((run) => run.workflowId.slice('watch/'.length));
  const ping = store.until(store.clock.timeout(patienceMs), () => store.watchers.pingWorker(providers));
  if (
    await ping.then(
      () => true,
      () => false,
    )
  ) {
    return true;
  }
  const runs = await forEach(open, (run) => describe(client, run.workflowId, store.clock));
  return runs.some((run) => awaitsActivity(run));
}
