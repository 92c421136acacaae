import { z } from 'zod';
import { poolDemand } from '../../model/access/quota';
import { includes, placeOfPool } from '../../model/access/scope';
import { rolloutActions } from '../../model/kinds/operations';
import { applyPoolChange, type OwnerChange } from '../../model/kinds/owner-changes';
import { madeAgain } from '../../model/manifests/assumptions';
import { mapping } from '../../model/manifests/fields';
import { historyOf, revisionToRestore } from '../../model/pool/history';
import { providersOf, templatesOf } from '../../model/pool/placements';
import { outdatedUnder } from '../../model/pool/rollback';
import { type Pool, pool, poolManifest, poolRevision, replicas } from '../../model/pool/schema';
import type { MachineRecord } from '../../model/stored/machine';
import type { PoolRecord } from '../../model/stored/owners';
import { windowsChanged } from '../../workflows/messages/definitions';
import { assertProvidersCan } from '../backend/platforms';
import { assertControlPlaneStays } from '../clusters/protection';
import { found, refuseIf } from '../http/problems';
import type { Request } from '../http/route';
import { flag, listOf, preconditions, resourceVersion, writeQuery } from '../http/routing';
import { ownerRoutes, Owners } from '../kinds/owners';
import { type Services, serving } from '../kinds/routes';
import { refuseIfClusterCloses } from '../machines/admission';
import { admitPool, effectsOfPool, poolWarnings } from './admission';
import { assertCanReboot, assertPoolCanReboot } from './reboots';
import { withUserDataDrift } from './user-data-drift';

export function poolRoutes(services: Services): void {
  const { api, backend, platforms } = services;
  const serve = serving(api, 'Pool', pool.meta({ id: 'Pool' }));
  const pools = new Owners(backend, 'Pool', (store) => store.pools);
  const machines = (): Promise<MachineRecord[]> => backend.use(({ fleet }) => fleet.machines());

  ownerRoutes(services, serve, pools, {
    manifest: poolManifest,
    touches: { get: 'pool', put: 'poolManifest', delete: 'poolChange' },
    show: (records, grant, limit) =>
      Promise.all(
        records
          .filter(({ spec }) => includes(grant, placeOfPool(spec)))
          .slice(0, limit)
          .map(async (each) => pools.present(await withUserDataDrift(each, machines, backend.secrets))),
      ),
    async admit(given, existing, options) {
      const record = await admitPool(backend, given, existing, options);
      if (record.spec.healing?.includes('reboot')) await assertCanReboot(platforms, record);
      if (record.spec.inPlace) await assertProvidersCan(platforms, providersOf(record.spec), 'startScript');
      return record;
    },
    optionsFor: ({ replicas }) => ({ keepReplicas: replicas === undefined || undefined }),
    checkChange: (existing, change) => assertControlPlaneStays(backend, existing, change),
    apply: applyPoolChange,
    demandOf: poolDemand,
    effectsOf: (before, after) => effectsOfPool(backend, before, after),
    onCreated: ({ metadata: { name }, spec: { template } }) =>
      refuseIfClusterCloses(backend, template.cluster, () =>
        pools.change(name, { action: 'delete', by: `cluster/${template.cluster}` }),
      ),
    warningsAbout: (record) => poolWarnings(backend, record),
  });

  const query = writeQuery(preconditions);
  async function change(
    { params: { name }, query: assumed, grant, ownerUid }: Request<{ name: string }, z.output<typeof query>>,
    asked: OwnerChange,
  ): Promise<PoolRecord> {
    const current = await pools.use((store) => store.read(name));
    refuseIf(assumed.uid && assumed.uid !== current?.metadata.uid && madeAgain(`pool ${name}`));
    const record = found(current, `pool ${name}`);
    const request = {
      ...asked,
      resourceVersion: asked.resourceVersion ?? assumed.resourceVersion,
      by: grant.name,
      ownerUid: ownerUid ?? record.metadata.uid,
    };
    await assertControlPlaneStays(backend, record, request);
    if (asked.action === 'reboot') await assertPoolCanReboot(backend, platforms, record);
    // An undo can move the pool to providers that have another quota.
    const past = request.action === 'undo' && revisionToRestore(record, request.toRevision);
    const after = request.action === 'scale' ? { replicas: request.replicas } : past && templatesOf(past);
    if (!after) return pools.change(name, request);
    const demand = poolDemand({ ...record, spec: { ...record.spec, ...after } });
    return backend.quotas.within(grant.quotas, demand, () => pools.change(name, request));
  }

  for (const [action] of rolloutActions().filter(([name]) => name !== 'resume')) {
    serve(action, {
      touches: 'poolChange',
      query,
      handle: async (request) => pools.present(await change(request, { action })),
    });
  }

  serve('resume', {
    touches: 'poolChange',
    query: writeQuery({
      ...preconditions,
      now: flag.describe('The present rollout ignores the maintenance windows.'),
    }),
    async handle(request) {
      const { now } = request.query;
      const name =
        now && (await pools.use((store) => store.read(request.params.name)))?.spec.template.cluster;
      const cluster = name ? await backend.use(({ clusters }) => clusters.read(name)) : undefined;
      const resumed = await change(request, { action: 'resume', now, clusterVersion: cluster?.spec.version });
      // Until its next look, the cluster would tell whoever waits for its upgrade that only a window is missing.
      if (name && cluster?.status.window) {
        await backend.use(({ clusters }) => clusters.signal(name, windowsChanged));
      }
      return pools.present(resumed);
    },
  });

  serve('scale', {
    touches: 'poolChange',
    query,
    body: mapping({ replicas, resourceVersion }),
    async handle(request): Promise<Pool> {
      const scaled = await change(request, { action: 'scale', ...request.body });
      const warnings = await poolWarnings(backend, scaled);
      return pools.present(scaled, warnings && { warnings });
    },
  });

  serve('undo', {
    touches: 'poolRevision',
    query,
    body: mapping({ toRevision: z.int().min(1).optional(), resourceVersion }).nullish(),
    handle: async (request) => pools.present(await change(request, { action: 'undo', ...request.body })),
  });

  serve('history', {
    touches: 'pool',
    answer: listOf(poolRevision),
    refuses: [404],
    async handle({ params: { name }, grant, ownerUid }) {
      const record = await pools.read(name, ownerUid);
      const [history, all] = [historyOf(record), await machines()];
      const items = history.map(({ number, time, by, change, ...past }, index) => ({
        kind: 'PoolRevision' as const,
        number,
        current: index === history.length - 1,
        time,
        by,
        change,
        outdated: outdatedUnder(history[index]!, record, all),
        spec: templatesOf(past),
      }));
      return { items: items.filter(({ spec }) => includes(grant, placeOfPool(spec))), continue: '' };
    },
  });
}
