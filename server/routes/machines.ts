import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { uuidFrom } from '../../io/ids';
import { manifestDifferences } from '../../model/difference';
import { labelKey, name, oneOf, uid } from '../../model/fields';
import { type Machine, machine as machineSchema, machineManifest } from '../../model/machine';
import { nameConflict } from '../../model/names';
import { PHASES } from '../../model/phases';
import { POOL_LABEL } from '../../model/pool/members';
import { TenureError } from '../../model/problem';
import { type MachineRecord, newRecord } from '../../model/record';
import { parseSelector } from '../../model/selector';
import { admit, refuseIfClusterCloses } from '../admit';
import type { Backend } from '../backend';
import { presentMachine } from '../present';
import { found, refusals } from '../problems';
import { type Api, byName, dryRunQuery, flag, listOf, pageQuery, query } from '../routing';

const machine = machineSchema.meta({ id: 'Machine' });

export function machineRoutes(api: Api, backend: Backend): void {
  const present = (record: MachineRecord): Machine => presentMachine(backend, record);
  const what = (named: string, withUid: string | undefined): string =>
    `machine ${named}${withUid ? ` with the UID ${withUid}` : ''}`;

  api.post(
    '/machines',
    {
      schema: {
        operationId: 'createMachine',
        summary: 'Create a machine, or queue it behind a holder of its name that is being deleted',
        headers: z.looseObject({ 'idempotency-key': z.string().min(1).max(255).optional() }),
        querystring: dryRunQuery,
        body: machineManifest,
        response: { 202: machine, ...refusals(409, 413) },
      },
    },
    async ({ body: { metadata, spec }, headers, grant, query: { dryRun, assumeCluster } }, reply) => {
      const key = headers['idempotency-key'];
      const record = newRecord(
        {
          name: metadata.name,
          // The UID is derived from the key, so that a repeated request finds its own machine.
          uid: key ? uuidFrom(`${metadata.name}\n${key}`) : randomUUID(),
          labels: metadata.labels,
          creationTimestamp: new Date().toISOString(),
          createdBy: grant.name,
        },
        spec,
      );
      const accept = async (): Promise<MachineRecord> => {
        await admit(backend, { name: metadata.name, spec }, 'spec', dryRun && assumeCluster);
        if (dryRun) {
          const conflict = nameConflict(await backend.use(({ machines }) => machines.holders(metadata.name)));
          if (conflict) throw new TenureError(409, conflict);
          return record;
        }
        const created = await backend.use(({ machines }) => machines.create(record));
        const request = { uid: created.metadata.uid, withCluster: true, by: `cluster/${spec.cluster}` };
        await refuseIfClusterCloses(backend, spec.cluster, () =>
          backend.use(({ machines }) => machines.delete(metadata.name, request)),
        );
        return created;
      };
      const earlier = key
        ? await backend.use(({ machines }) => machines.read(metadata.name, record.metadata.uid))
        : undefined;
      const accepted = earlier ?? (await accept());
      const changed = manifestDifferences(accepted, record);
      if (changed.length > 0) {
        throw new TenureError(
          409,
          `This Idempotency-Key was used before, with another ${changed.join(', ')}.`,
        );
      }
      return reply
        .code(202)
        .header('location', `/v1/machines/${metadata.name}?uid=${accepted.metadata.uid}`)
        .send(present(accepted));
    },
  );

  api.get(
    '/machines',
    {
      schema: {
        operationId: 'listMachines',
        summary: 'List machines; may lag a moment behind a single read',
        querystring: query({
          phase: oneOf(...PHASES).optional(),
          provider: name.optional(),
          pool: name.optional(),
          cluster: name.optional(),
          ...pageQuery,
        }),
        response: { 200: listOf(machine), ...refusals() },
      },
    },
    async ({ query: { phase, provider, pool, cluster, labelSelector, limit, continue: position } }) => {
      const labels = [...parseSelector(labelSelector), ...parseSelector(pool ? `${POOL_LABEL}=${pool}` : '')];
      const page = await backend.use(({ lists }) =>
        lists.page({ phase, provider, cluster, labels }, limit, position),
      );
      return { items: page.records.map(present), continue: page.continue };
    },
  );

  api.get(
    '/machines/:name',
    {
      schema: {
        operationId: 'getMachine',
        summary: "Read the name's newest machine, or the one with a UID, also when that is Deleted",
        params: byName,
        querystring: query({ uid: uid.optional() }),
        response: { 200: machine, ...refusals(404) },
      },
    },
    async ({ params, query }) =>
      present(
        found(
          await backend.use(({ machines }) => machines.read(params.name, query.uid)),
          what(params.name, query.uid),
        ),
      ),
  );

  api.get(
    '/machines/:name/holders',
    {
      schema: {
        operationId: 'listHolders',
        summary: 'List who waits for the name, who holds it, and the last five who held it; newest first',
        params: byName,
        response: { 200: listOf(machine), ...refusals() },
      },
    },
    async ({ params: { name } }) => {
      const [open, former] = await backend.use(({ machines }) =>
        Promise.all([machines.holders(name), machines.formerHolders(name)]),
      );
      const records = new Map([...open.reverse(), ...former].map((record) => [record.metadata.uid, record]));
      return { items: [...records.values()].map(present), continue: '' };
    },
  );

  api.delete(
    '/machines/:name',
    {
      schema: {
        operationId: 'deleteMachine',
        summary: "Delete the name's newest machine, or the one with a UID, in any phase",
        params: byName,
        querystring: query({ uid: uid.optional(), force: flag, abandon: flag }, { blankMeansUnset: false }),
        response: { 202: machine, ...refusals(404) },
      },
    },
    async ({ params, query, grant }, reply) => {
      const record = await backend.useAtOnce(({ machines }) =>
        machines.delete(params.name, { ...query, by: grant.name }),
      );
      return reply.code(202).send(present(found(record, what(params.name, query.uid))));
    },
  );

  api.delete(
    '/machines/:name/hooks/:hook',
    {
      schema: {
        operationId: 'releaseHook',
        summary: "Release a hook, so that it does not hold the machine's teardown",
        params: byName.extend({ hook: labelKey }),
        querystring: query({ uid: uid.optional() }, { blankMeansUnset: false }),
        response: { 202: machine, ...refusals(404) },
      },
    },
    async ({ params: { name, hook }, query: { uid } }, reply) => {
      const record = await backend.useAtOnce(({ machines }) => machines.releaseHook(name, uid, hook));
      return reply.code(202).send(present(found(record, `hook ${hook} on a ${what(name, uid)}`)));
    },
  );
}
