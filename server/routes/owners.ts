import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { cluster, clusterManifest, type ClusterSpec } from '../../model/cluster';
import { uid } from '../../model/fields';
import { isManaged, versionFor } from '../../model/managed/state';
import type { Metadata } from '../../model/metadata';
import type { ClusterRecord, OwnerKind } from '../../model/owner';
import { changeConflict, type OwnerChange } from '../../model/owner-changes';
import type { PoolRecord } from '../../model/pool/members';
import { plan } from '../../model/pool/plan';
import { pool, poolManifest, type PoolSpec, type PoolStatus } from '../../model/pool/schema';
import { statusOf } from '../../model/pool/status';
import { TenureError } from '../../model/problem';
import type { MachineRecord } from '../../model/record';
import { parseSelector, selects } from '../../model/selector';
import type { Store } from '../../store';
import type { OwnerStore } from '../../store/owners';
import { admit, poolWarnings, refuseIfClusterCloses } from '../admit';
import type { Backend } from '../backend';
import { presentOwner } from '../present';
import { found, refusals } from '../problems';
import { type Api, byName, dryRunQuery, flag, listOf, pageQuery, query } from '../routing';
import { withUserDataDrift } from '../user-data-drift';

type Owner = PoolRecord | ClusterRecord;

export const SCHEMAS = {
  pool: { Kind: 'Pool', manifest: poolManifest, resource: pool.meta({ id: 'Pool' }) as z.ZodType },
  cluster: {
    Kind: 'Cluster',
    manifest: clusterManifest,
    resource: cluster.meta({ id: 'Cluster' }) as z.ZodType,
  },
};

export const resourceVersion = z
  .string()
  .min(1)
  .optional()
  .describe('Refuse the request if the resource has changed since this version.');

const storeOf = (store: Store, kind: OwnerKind): OwnerStore<Owner> =>
  kind === 'pool' ? store.pools : store.clusters;

export async function changeOwner(
  backend: Backend,
  kind: OwnerKind,
  name: string,
  request: OwnerChange,
): Promise<object> {
  const changed = found(
    await backend.use((store) => storeOf(store, kind).change(name, request)),
    `${kind} ${name}`,
  );
  return request.action === 'scale' ? presentChanged(backend, kind, changed) : presentOwner(kind, changed);
}

/** The answer to a change of a pool's spec also has the warnings about it. */
async function presentChanged(backend: Backend, kind: OwnerKind, record: Owner): Promise<object> {
  const warnings = kind === 'pool' ? await poolWarnings(backend, record as PoolRecord) : undefined;
  return presentOwner(
    kind,
    warnings ? ({ ...record, status: { ...record.status, warnings } } as Owner) : record,
  );
}

/** The routes that pools and clusters have alike. */
export function ownerRoutes(api: Api, backend: Backend, kind: OwnerKind): void {
  const { Kind, manifest, resource } = SCHEMAS[kind];
  const machines = (): Promise<MachineRecord[]> => backend.use(({ fleet }) => fleet.machines());
  const show = async (record: Owner): Promise<object> =>
    presentOwner(
      kind,
      kind === 'pool'
        ? await withUserDataDrift(record as PoolRecord, machines, backend.admission.secrets)
        : record,
    );

  api.put(
    `/${kind}s/:name`,
    {
      schema: {
        operationId: `put${Kind}`,
        summary: `Create or update a ${kind}`,
        params: byName,
        querystring: dryRunQuery,
        body: manifest,
        response: { 202: resource, ...refusals(409, 413) },
      },
    },
    async ({ params: { name }, body, grant, query: { dryRun, assumeCluster } }, reply) => {
      if (body.metadata.name !== name) {
        throw TenureError.invalid([{ field: 'metadata.name', message: 'must be the name in the path' }]);
      }
      const metadata: Metadata = {
        name,
        uid: randomUUID(),
        labels: body.metadata.labels,
        creationTimestamp: new Date().toISOString(),
        createdBy: grant.name,
      };
      const { resourceVersion } = body.metadata;
      let record: Owner;
      if (body.kind === 'Pool') {
        const cluster = await admit(
          backend,
          { name: `${body.metadata.name}-xxxxx`, spec: body.spec.template },
          'spec.template',
          dryRun && assumeCluster,
        );
        record = newPool(metadata, body.spec, versionFor(cluster, body.spec.template.roles));
      } else {
        const errors = await backend.admission.cluster(body.spec);
        if (errors.length > 0) throw TenureError.invalid(errors);
        if (isManaged(body.spec)) await backend.useAtOnce(({ keys }) => keys.sealing());
        record = newCluster(metadata, body.spec);
      }

      const accepted = await backend.use(async (store) => {
        if (!dryRun) return storeOf(store, kind).put(record, resourceVersion);
        const existing = await storeOf(store, kind).read(name);
        const conflict =
          existing && changeConflict(kind, existing, { action: 'put', ...record, resourceVersion });
        if (conflict) throw new TenureError(409, conflict);
        return record;
      });
      if (body.kind === 'Pool' && !dryRun) {
        await refuseIfClusterCloses(backend, body.spec.template.cluster, () =>
          changeOwner(backend, kind, name, { action: 'delete', by: `cluster/${body.spec.template.cluster}` }),
        );
      }
      return reply.code(202).send(await presentChanged(backend, kind, accepted));
    },
  );

  api.get(
    `/${kind}s`,
    {
      schema: {
        operationId: `list${Kind}s`,
        summary: `List the ${kind}s; may lag a moment behind a single read`,
        querystring: query(pageQuery),
        response: { 200: listOf(resource), ...refusals() },
      },
    },
    async ({ query: { labelSelector, limit, continue: after = '' } }) => {
      const requirements = parseSelector(labelSelector);
      const all = await backend.use((store) => storeOf(store, kind).list());
      const rest = all.filter(
        ({ metadata }) => metadata.name > after && selects(requirements, metadata.labels),
      );
      const page = rest.slice(0, limit);
      return {
        items: await Promise.all(page.map(show)),
        continue: rest.length > limit ? page.at(-1)!.metadata.name : '',
      };
    },
  );

  api.get(
    `/${kind}s/:name`,
    {
      schema: {
        operationId: `get${Kind}`,
        summary: `Read a ${kind}`,
        params: byName,
        response: { 200: resource, ...refusals(404) },
      },
    },
    async ({ params: { name } }) =>
      show(found(await backend.use((store) => storeOf(store, kind).read(name)), `${kind} ${name}`)),
  );

  api.delete(
    `/${kind}s/:name`,
    {
      schema: {
        operationId: `delete${Kind}`,
        summary: `Delete a ${kind} and all its machines; again, to resume teardowns that have failed`,
        params: byName,
        querystring: query(
          { uid: uid.optional(), resourceVersion, force: flag, abandon: flag },
          { blankMeansUnset: false },
        ),
        response: { 202: resource, ...refusals(404, 409) },
      },
    },
    async ({ params, query, grant }, reply) =>
      reply
        .code(202)
        .send(await changeOwner(backend, kind, params.name, { action: 'delete', ...query, by: grant.name })),
  );
}

function newCluster(metadata: Metadata, spec: ClusterSpec): ClusterRecord {
  const status = {
    phase: 'Running',
    state: 'Unknown',
    message: 'Not checked yet.',
    waitingFor: '',
    machines: 0,
  } as const;
  if (!isManaged(spec)) return { metadata, spec, status };
  const managed = { controlPlaneVersion: spec.version!, workerVersion: spec.version! };
  return { metadata, spec, managed, status: { ...status, message: 'Not founded yet.' } };
}

function newPool(metadata: Metadata, spec: PoolSpec, version: string | undefined): PoolRecord {
  const state = { record: { metadata, spec, status: {} as PoolStatus }, members: [], slots: [] };
  return { metadata, spec, version, status: statusOf(state, plan(state, Date.now(), false)) };
}
