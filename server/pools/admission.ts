import type { z } from 'zod';
import { evenEtcdWarning } from '../../model/cluster/managed/inventory';
import { versionFor } from '../../model/cluster/managed/state';
import { isServer } from '../../model/machine/roles';
import { machineSpec } from '../../model/machine/schema';
import { check } from '../../model/manifests/check';
import type { Metadata } from '../../model/manifests/metadata';
import type { Effects } from '../../model/manifests/preview';
import { replicasAfterApply } from '../../model/pool/autoscale';
import { poolEffects } from '../../model/pool/effects';
import { placementsByZone } from '../../model/pool/placements';
import { plan } from '../../model/pool/plan';
import type { poolManifest, PoolStatus } from '../../model/pool/schema';
import { statusOf } from '../../model/pool/status';
import { TenureError } from '../../model/problem';
import type { ClusterRecord, PoolRecord } from '../../model/stored/owners';
import { closedUntil, neverMeets, nextOpening } from '../../model/windows';
import type { Backend } from '../backend';
import { takenWithCluster } from '../clusters/protection';
import { admitMachine, type AdmitOptions } from '../machines/admission';

/** Admits every machine that the pool can make. An error is reported at the first zone or fallback that has it. */
export async function admitPool(
  backend: Backend,
  { metadata, spec: given }: { metadata: Metadata; spec: z.output<typeof poolManifest>['spec'] },
  existing: PoolRecord | undefined,
  options: AdmitOptions,
): Promise<PoolRecord> {
  let cluster: ClusterRecord | undefined;
  // A control plane is adopted into its pool before its cluster is taken over, and has given Tenure its keys.
  const joins = replicasAfterApply(existing, given, given.replicas) > (existing?.spec.replicas ?? 0);
  for (const { zone, fallback, spec } of placementsByZone(given).flat()) {
    const inZone = zone && `spec.zones[${given.zones!.findIndex((each) => each.name === zone)}]`;
    const at = fallback === undefined ? (inZone ?? 'spec.template') : `spec.fallbacks[${fallback}]`;
    const machine = { name: `${metadata.name}-xxxxx`, spec: check(machineSpec, spec, [at]) };
    const allowDeletingCluster = existing?.spec.protected;
    cluster = await admitMachine(backend, machine, at, { ...options, allowDeletingCluster, joins });
  }
  const ofCluster = options.assumeCluster ? undefined : cluster?.spec.windows;
  if (!nextOpening([given.windows, ofCluster], backend.clock.now())) {
    throw TenureError.invalid([
      { field: 'spec.windows', message: neverMeets(`the cluster ${given.template.cluster}`) },
    ]);
  }
  // The workflow of a pool that exists works its replicas out itself, because an autoscaler may change them meanwhile.
  const replicas = (existing && given.replicas) ?? replicasAfterApply(existing, given, given.replicas);
  const spec = { ...given, replicas };
  const state = { record: { metadata, spec, status: {} as PoolStatus }, members: [], slots: [] };
  const status = statusOf(state, plan(state, backend.clock.now(), false), backend.clock.now());
  const version = versionFor(cluster, spec.template.roles);
  return { metadata, spec, version, status, appliedReplicas: given.replicas };
}

export async function effectsOfPool(
  backend: Backend,
  was: PoolRecord | undefined,
  is: PoolRecord,
): Promise<Partial<Effects>> {
  if (!was) return { create: is.spec.replicas };
  const endsProtection =
    (was.spec.protected && !is.spec.protected) ||
    (was.spec.template.protected && !is.spec.template.protected);
  const destroy = endsProtection && (await takenWithCluster(backend, is.spec.template.cluster, { pool: is }));
  if (destroy) return { destroy };
  const now = backend.clock.now();
  const effects = poolEffects(was, is, await backend.use(({ fleet }) => fleet.machines()), now);
  if (Math.min(effects.create, effects.destroy) === 0 || is.hurried) return effects;
  const name = is.spec.template.cluster;
  const cluster = name === undefined ? undefined : await backend.use(({ clusters }) => clusters.read(name));
  return { ...effects, waitsUntil: closedUntil([is.spec.windows, cluster?.spec.windows], now)?.opensAt };
}

/** Returns the warnings about a pool that has just been changed. */
export async function poolWarnings(backend: Backend, pool: PoolRecord): Promise<string[] | undefined> {
  const { cluster: name, roles } = pool.spec.template;
  if (!name || !isServer(roles)) return undefined;
  return backend.use(async (store) => {
    const cluster = await store.clusters.read(name);
    // Tenure does not know all the members of any other cluster.
    if (!cluster?.managed) return undefined;
    const others = (await store.pools.list()).filter(
      ({ metadata, spec }) => spec.template.cluster === name && metadata.name !== pool.metadata.name,
    );
    const warning = evenEtcdWarning({
      cluster,
      pools: [pool, ...others],
      machines: await store.lists.all({ cluster: name }),
    });
    return warning ? [warning] : undefined;
  });
}
