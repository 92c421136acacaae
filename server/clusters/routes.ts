import { issueKubeconfig } from '../../kubernetes/managed/credentials';
import type { ClusterKeys } from '../../kubernetes/managed/keys';
import { issuedKubeconfig, kubeconfigTtl } from '../../model/cluster/managed/schema';
import { holdsCluster } from '../../model/cluster/restore/state';
import { cluster, clusterManifest } from '../../model/cluster/schema';
import { milliseconds } from '../../model/duration';
import { madeAgain } from '../../model/manifests/assumptions';
import { mapping } from '../../model/manifests/fields';
import type { Metadata } from '../../model/manifests/metadata';
import { clusterIn } from '../access/scoped-view';
import { found, refuseIf } from '../http/problems';
import type { Request } from '../http/route';
import { onlyUid, query, writeQuery } from '../http/routing';
import { ownerRoutes, Owners } from '../kinds/owners';
import { type Services, serving } from '../kinds/routes';
import { admitCluster, effectsOfCluster } from './admission';
import { assertUpgradeKeepsEndpoint } from './own-address';
import { restoreRoutes } from './restore';
import { assertStoreExists, snapshotRoutes } from './snapshots';
import { admitTakeover } from './takeover';
import { withdrawIfEndpointIsTaken } from './virtual-ips';
import { assertWindowsMeet } from './windows';

export function clusterRoutes(services: Services): void {
  const { api, backend, log } = services;
  const serve = serving(api, 'Cluster', cluster.meta({ id: 'Cluster' }));
  const clusters = new Owners(backend, 'Cluster', (store) => store.clusters);

  ownerRoutes(services, serve, clusters, {
    manifest: clusterManifest,
    touches: { get: 'cluster', put: 'clusterManifest', delete: 'wholeCluster' },
    async show(records, grant, limit) {
      const all = await backend.resourcesFor(grant);
      return records.flatMap((each) => clusterIn(grant, all, clusters.present(each)) ?? []).slice(0, limit);
    },
    async admit(given, existing, { grant, assumePools }) {
      if (existing) await assertWindowsMeet(backend, existing, given.spec.windows, assumePools);
      assertStoreExists(services.snapshotStores, given.spec);
      const record = await admitCluster(backend, given, existing, grant);
      if (existing) await assertUpgradeKeepsEndpoint(backend, existing, given.spec);
      await admitTakeover(services, record, existing, grant);
      return record;
    },
    effectsOf: (before, after) => effectsOfCluster(backend, before, after),
    onCreated: (record, grant) => withdrawIfEndpointIsTaken(backend, record, grant),
  });

  /** Refuses the request unless Tenure has founded its cluster, or has taken it over. */
  async function founded(request: Request<{ name: string }, { uid?: string }>): Promise<Metadata> {
    const [{ name }, { uid }, checkedUid] = [request.params, request.query, request.ownerUid];
    const current = await clusters.use((store) => store.read(name));
    refuseIf(uid && uid !== current?.metadata.uid && madeAgain(`cluster ${name}`));
    const { metadata, managed, deletion, status } = found(
      checkedUid && checkedUid !== current?.metadata.uid ? undefined : current,
      `cluster ${name}`,
    );
    refuseIf(
      !managed &&
        `Tenure has not founded the cluster ${name}, so it does not have its keys. To take it over, give it a version.`,
    );
    refuseIf(deletion && `The cluster ${name} is being deleted.`);
    refuseIf(!managed!.isSetUp && `The cluster ${name} is not founded yet. ${status.waitingFor}`.trim());
    refuseIf(holdsCluster(current!) && `The cluster ${name} is being restored. Wait until it serves again.`);
    return metadata;
  }

  serve('kubeconfig', {
    touches: 'wholeCluster',
    query: query({ ttl: kubeconfigTtl.optional(), uid: onlyUid }),
    body: mapping({ ttl: kubeconfigTtl.optional() }).nullish(),
    status: 200,
    answer: issuedKubeconfig,
    async handle(request) {
      const [{ name, uid }, by] = [await founded(request), request.grant.name];
      const keys = await backend.useAtOnce((store) => store.keys.read<ClusterKeys>(uid));
      const ttl = milliseconds(request.body?.ttl ?? request.query.ttl ?? '1h');
      const issued = await issueKubeconfig(keys, name, by, ttl, backend.clock);
      const { expiresAt } = issued;
      const event = { kind: 'cluster', name, uid, action: 'kubeconfig', by } as const;
      await backend.use(({ audit }) => audit.record({ ...event, reason: `It is valid until ${expiresAt}.` }));
      log.info({ cluster: name, by, expiresAt }, `Issued a kubeconfig for cluster ${name}`);
      return issued;
    },
  });

  serve('snapshot', {
    touches: 'wholeCluster',
    query: writeQuery({ uid: onlyUid }),
    async handle(request) {
      const { name, uid: ownerUid } = await founded(request);
      const change = { action: 'snapshot', by: request.grant.name, ownerUid } as const;
      return clusters.present(await clusters.change(name, change));
    },
  });

  snapshotRoutes(services);
  restoreRoutes(services, serve, clusters);
}
