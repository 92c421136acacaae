// Holds a confined token's requests to its scope. What lies outside it is reported as something that does not exist.
import { type Identity, identityConflict, NO_UID } from '../model/assumptions';
import { type ClusterSpec, secretsOf } from '../model/cluster';
import type { MachineSpec } from '../model/machine';
import { revisionToRestore } from '../model/pool/history';
import type { PoolRecord } from '../model/pool/members';
import { currentPlacements, type Templates } from '../model/pool/placements';
import { TenureError } from '../model/problem';
import {
  hasAddressPool,
  hasCluster,
  hasProvider,
  hasSecret,
  includes,
  placeOfMachine,
  placeOfPool,
} from '../model/scope';
import { type Grant, requireUnconfined } from './access';
import type { Backend } from './backend';
import { found, refuseIf } from './problems';

declare module 'fastify' {
  interface FastifyRequest {
    /** For a confined token: the UID of the pool that was checked, which is `none` if it did not exist. */
    ownerUid?: string;
  }
}

interface Request<Body = unknown> {
  grant: Grant;
  params: { name: string };
  query: { uid?: string; cluster: string; provider: string; pool?: string };
  body: Body;
  ownerUid?: string;
}

type Manifest<Spec> = Request<{ metadata: { name: string }; spec: Spec }>;

export type Check =
  | 'installation'
  | 'adoption'
  | 'addressPool'
  | 'machine'
  | 'newMachine'
  | 'pool'
  | 'poolManifest'
  | 'poolRevision'
  | 'cluster'
  | 'wholeCluster'
  | 'clusterManifest';

function refuse({ name }: Grant, what: string): never {
  throw new TenureError(403, `The token ${name} may not use ${what}.`);
}

const nameIsTaken = (kind: string, name: string): TenureError =>
  new TenureError(409, `The name ${name} is taken by a ${kind} that this token cannot see.`);

/** A spec may go on naming what it names already, so that a team can change a resource that an admin has set up. */
function assertMayName(grant: Grant, spec: MachineSpec, existing: MachineSpec[] = []): void {
  const { cluster, provider, addressPool, userData } = spec;
  if (!hasProvider(grant, provider)) refuse(grant, `the provider ${provider}`);
  if (!hasCluster(grant, cluster)) {
    refuse(grant, cluster ? `the cluster ${cluster}` : 'a machine outside its clusters');
  }
  if (
    addressPool &&
    !hasAddressPool(grant, addressPool) &&
    !existing.some((each) => each.addressPool === addressPool)
  ) {
    refuse(grant, `the address pool ${addressPool}`);
  }
  const secret = typeof userData === 'object' ? userData.secret : undefined;
  const isNamed = existing.some(
    (each) => typeof each.userData === 'object' && each.userData.secret === secret,
  );
  if (secret && !hasSecret(grant, secret) && !isNamed) refuse(grant, `the secret ${secret}`);
}

const specsOf = (templates: Templates): MachineSpec[] => currentPlacements(templates).map(({ spec }) => spec);

export function confinement(backend: Backend): Record<Check, (request: never) => void | Promise<void>> {
  async function visiblePool(grant: Grant, name: string): Promise<PoolRecord> {
    const pool = await backend.use(({ pools }) => pools.read(name));
    return found(pool && includes(grant, placeOfPool(pool.spec)) ? pool : undefined, `pool ${name}`);
  }

  function cluster({ grant, params: { name } }: Request): void {
    if (!hasCluster(grant, name)) found(undefined, `cluster ${name}`);
  }

  /** A change to a cluster reaches all its machines. */
  async function wholeCluster(request: Request): Promise<void> {
    cluster(request);
    const {
      grant,
      params: { name },
    } = request;
    const [machines, pools] = await backend.use((store) =>
      Promise.all([store.fleet.machines({ cluster: name }), store.pools.list()]),
    );
    const places = [
      ...machines.map(({ spec }) => placeOfMachine(spec)),
      ...pools.map(({ spec }) => placeOfPool(spec)),
    ];
    if (places.some((place) => place.cluster === name && !includes(grant, place))) {
      refuse(grant, `every provider on which the cluster ${name} has machines`);
    }
  }

  return {
    cluster,
    wholeCluster,
    installation: ({ grant }: Request): void => requireUnconfined(grant),

    addressPool({ grant, params: { name } }: Request): void {
      if (!hasAddressPool(grant, name)) found(undefined, `address pool ${name}`);
    },

    /** The request is then bound to the UID, so that it cannot reach the name's next machine. */
    async machine({
      grant,
      params: { name },
      query,
      body,
    }: Request<{ metadata?: Identity } | undefined>): Promise<void> {
      const record = await backend.use(({ machines }) => machines.read(name, query.uid));
      const visible = record && includes(grant, placeOfMachine(record.spec)) ? record : undefined;
      if (!visible) refuseIf(identityConflict(`machine ${name}`, body?.metadata ?? {}, undefined));
      query.uid = found(
        visible,
        `machine ${name}${query.uid ? ` with the UID ${query.uid}` : ''}`,
      ).metadata.uid;
    },

    async newMachine({
      grant,
      body: {
        metadata: { name },
        spec,
      },
    }: Manifest<MachineSpec>): Promise<void> {
      assertMayName(grant, spec);
      if (spec.adopt?.unverified) refuse(grant, 'spec.adopt.unverified');
      if (spec.adopt?.pool) await visiblePool(grant, spec.adopt.pool);
      const holders = await backend.use(({ machines }) => machines.holders(name));
      if (holders.some((holder) => !includes(grant, placeOfMachine(holder.spec)))) {
        throw nameIsTaken('machine', name);
      }
    },

    async pool(request: Request): Promise<void> {
      request.ownerUid = (await visiblePool(request.grant, request.params.name)).metadata.uid;
    },

    async poolManifest(request: Manifest<Templates>): Promise<void> {
      const {
        grant,
        params: { name },
        body,
      } = request;
      const existing = await backend.use(({ pools }) => pools.read(name));
      if (existing && !includes(grant, placeOfPool(existing.spec))) throw nameIsTaken('pool', name);
      for (const spec of specsOf(body.spec)) assertMayName(grant, spec, existing && specsOf(existing.spec));
      request.ownerUid = existing?.metadata.uid ?? NO_UID;
    },

    async poolRevision(request: Request<{ toRevision?: number } | null | undefined>): Promise<void> {
      const pool = await visiblePool(request.grant, request.params.name);
      const past = revisionToRestore(pool, request.body?.toRevision);
      for (const spec of past ? specsOf(past) : []) assertMayName(request.grant, spec, specsOf(pool.spec));
      request.ownerUid = pool.metadata.uid;
    },

    async clusterManifest(request: Manifest<ClusterSpec>): Promise<void> {
      const {
        grant,
        params: { name },
        body,
      } = request;
      if (!hasCluster(grant, name)) refuse(grant, `the cluster ${name}`);
      await wholeCluster(request);
      const existing = await backend.use(({ clusters }) => clusters.read(name));
      // Only the same field counts, because an add-on, for one, would put its secret into the cluster.
      const named = new Map(secretsOf(existing?.spec ?? {}).map(([field, { secret }]) => [field, secret]));
      for (const [field, { secret }] of secretsOf(body.spec)) {
        if (!hasSecret(grant, secret) && named.get(field) !== secret) refuse(grant, `the secret ${secret}`);
      }
    },

    async adoption({ grant, query: { cluster: name, provider, pool } }: Request): Promise<void> {
      if (!hasProvider(grant, provider)) found(undefined, `provider ${provider}`);
      if (!hasCluster(grant, name)) found(undefined, `cluster ${name}`);
      if (pool) await visiblePool(grant, pool);
    },
  };
}
