// Checks a request to restore a cluster from a snapshot, and passes it to the cluster's workflow.
import type { SnapshotFile } from '../../io/snapshots/catalog';
import type { ClusterKeys } from '../../kubernetes/managed/keys';
import { type SnapshotNote, SnapshotReader, whyMisplaced } from '../../kubernetes/restore/snapshot';
import { isConfined } from '../../model/access/scope';
import { type ClusterInventory, serversOf } from '../../model/cluster/managed/inventory';
import { accessOf, isFounded } from '../../model/cluster/managed/state';
import {
  assumeOffAdvice,
  isOutOfReach,
  lossesOf,
  namesOf,
  restoreObstacle,
} from '../../model/cluster/restore/rules';
import { restoreOptions, type RestorePreview } from '../../model/cluster/restore/schema';
import {
  isRestoring,
  isSameRestore,
  mayNeedAssumeOff,
  type RestoreRequest,
} from '../../model/cluster/restore/state';
import { isFutureDated, newestOf } from '../../model/cluster/snapshots/schedule';
import { listedSnapshot, storedSnapshot } from '../../model/cluster/snapshots/schema';
import { madeAgain } from '../../model/manifests/assumptions';
import { sentenceOf, TenureError } from '../../model/problem';
import type { ClusterRecord } from '../../model/stored/owners';
import { count } from '../../model/text';
import { asOldServer, serversLeftSince, unconfirmedAmong, withoutPlatform } from '../../store/old-servers';
import { found, refuseIf } from '../http/problems';
import { flag, maxDestroy, onlyUid, writeQuery } from '../http/routing';
import type { Owners } from '../kinds/owners';
import type { Serve, Services } from '../kinds/routes';
import { bringBack, planReturn } from './bring-back';
import { returnOfEndpoint } from './own-address';
import { snapshotsNamed, snapshotsOfCluster } from './snapshot-search';

/** A larger snapshot would take too long for a request. The saga's first step reads every one. */
const VERIFIED_AT_ONCE_BYTES = 64 * 2 ** 20;

export function restoreRoutes(
  services: Services,
  serve: Serve<'Cluster'>,
  clusters: Owners<'Cluster', ClusterRecord>,
): void {
  const { backend, platforms, snapshotStores } = services;

  async function choose(
    name: string,
    cluster: ClusterRecord | undefined,
    id: string | undefined,
  ): Promise<SnapshotFile> {
    const own = await (cluster
      ? snapshotsOfCluster(snapshotStores, cluster, id)
      : snapshotsNamed(snapshotStores, name, id));
    if (id) {
      const chosen = own.find((each) => each.id === id);
      const other = chosen ?? (await snapshotsNamed(snapshotStores, name, id)).find((each) => each.id === id);
      refuseIf(
        cluster &&
          other &&
          other.clusterUid !== cluster.metadata.uid &&
          `The snapshot ${id} is of an earlier cluster named ${name}, which had other keys. To bring that one back, delete this Cluster first, and apply nothing before the restore.`,
      );
      return found(other, `snapshot ${id} of the cluster ${name}`);
    }
    refuseIf(
      new Set(own.map(({ clusterUid }) => clusterUid)).size > 1 &&
        `Several clusters have had the name ${name}. Choose one of tenure get snapshots --cluster ${name} with --snapshot.`,
    );
    // What an earlier restore has saved is the very state that somebody wanted to be rid of.
    const wanted = own.filter(({ reason }) => reason !== 'restore');
    const newest = newestOf(wanted, backend.clock.now());
    refuseIf(
      !newest &&
        wanted.length > 0 &&
        `The snapshots of the cluster ${name} are dated in the future, so a clock is wrong or has been. Choose one of tenure get snapshots --cluster ${name} with --snapshot.`,
    );
    return found(
      newest,
      cluster ? `snapshot of the cluster ${name}` : `cluster ${name}, and no snapshot of one`,
    );
  }

  /** Refuses a snapshot that cannot be opened or is another cluster's, and a small one that is damaged. */
  async function inspect(
    snapshot: SnapshotFile,
    cluster: ClusterRecord | undefined,
  ): Promise<SnapshotNote | undefined> {
    const { keys } = await backend.useAtOnce((store) => store.keys.sealing('open'));
    const own =
      cluster && (await backend.useAtOnce((store) => store.keys.read<ClusterKeys>(cluster.metadata.uid)));
    const reader = new SnapshotReader(snapshotStores, snapshot, keys);
    try {
      if (snapshot.unreadable) throw new Error(snapshot.unreadable);
      const note = await reader.note();
      if (!note && !cluster) {
        throw new Error("An earlier release has written it, without its cluster's keys.");
      }
      const misplaced = note && whyMisplaced(note, snapshot.id, snapshot.clusterUid);
      if (misplaced) throw new Error(misplaced);
      if (snapshot.size <= VERIFIED_AT_ONCE_BYTES) {
        await reader.verify(cluster ? accessOf(cluster) : note!.cluster.spec, own ?? note!.keys);
      }
      return note;
    } catch (error) {
      throw new TenureError(409, `The snapshot ${snapshot.id} cannot be restored. ${sentenceOf(error)}`);
    }
  }

  function inventoryOf(cluster: ClusterRecord): Promise<ClusterInventory> {
    const { name } = cluster.metadata;
    return backend.use(async (store) => ({
      cluster,
      pools: (await store.pools.list()).filter(({ spec }) => spec.template.cluster === name),
      machines: await store.fleet.machines({ cluster: name }),
    }));
  }

  async function previewOf(inventory: ClusterInventory, request: RestoreRequest): Promise<RestorePreview> {
    const { snapshot, old } = request;
    const { status, restore } = inventory.cluster;
    const [servers, providers] = [serversOf(inventory), await platforms.providers()];
    const earlier = status.restore?.phase === 'Succeeded' ? [] : (restore?.old ?? []);
    const unconfirmed = [
      ...namesOf(servers.filter(isOutOfReach)),
      ...namesOf(await withoutPlatform(backend, providers, servers)),
      ...(await backend.use((store) => unconfirmedAmong(store, providers, [...earlier, ...old]))),
      ...(status.controlPlaneOwner === 'others' ? ['each control-plane Node that is no machine'] : []),
    ];
    if (isSameRestore(inventory.cluster, request)) {
      const { by, startedAt } = status.restore!;
      return {
        snapshot: listedSnapshot.parse(snapshot),
        losses: [
          `${by} has asked for this restore at ${startedAt}. It is under way, and does not begin again.`,
        ],
        destroy: [],
        unconfirmed: mayNeedAssumeOff(inventory.cluster) ? [...new Set(unconfirmed)] : [],
      };
    }
    return {
      snapshot: listedSnapshot.parse(snapshot),
      losses: lossesOf(inventory, snapshot, backend.clock.now()),
      destroy: namesOf(servers),
      unconfirmed: [...new Set(unconfirmed)],
    };
  }

  serve('restore', {
    touches: 'wholeCluster',
    query: writeQuery({
      uid: onlyUid,
      maxDestroy,
      dryRun: flag.describe(
        'Check everything, change nothing, and say in status.restorePreview what would be lost.',
      ),
    }),
    body: restoreOptions.nullish(),
    async handle({ params: { name }, query, body, grant, ownerUid }) {
      const existing = await clusters.use((store) => store.read(name));
      // A cluster that has gone has no record that would say whose it was.
      if (isConfined(grant)) {
        found(existing && existing.metadata.uid === ownerUid ? existing : undefined, `cluster ${name}`);
      }
      refuseIf(existing?.deletion && `The cluster ${name} is being deleted. Restore it once that has ended.`);
      refuseIf(
        existing &&
          !existing.managed &&
          `Tenure does not manage the cluster ${name}, so it has no snapshots of it.`,
      );
      refuseIf(
        existing &&
          !isFounded(existing) &&
          `The cluster ${name} is not founded yet. To bring back an earlier one of this name, delete this Cluster first, and apply nothing before the restore.`,
      );
      const running = existing && isRestoring(existing) ? existing.restore!.snapshot.id : undefined;
      const file = await choose(name, existing, body?.snapshot ?? running);
      refuseIf(query.uid && query.uid !== file.clusterUid && madeAgain(`cluster ${name}`));
      const note = await inspect(file, existing);

      // A snapshot with a wrong date may be older than any delete.
      const since = isFutureDated(file, backend.clock.now()) ? new Date(0).toISOString() : file.time;
      const left = await backend.use((store) => serversLeftSince(store, name, since));
      const request: RestoreRequest = {
        snapshot: storedSnapshot.parse(file),
        assumeOff: body?.assumeOff,
        assumeEndpoint: body?.assumeEndpoint,
        old: existing ? left : [...note!.servers, ...left],
      };
      const inventory = existing
        ? await inventoryOf(existing)
        : await planReturn(services, note!, file, grant);
      const preview = await previewOf(inventory, request);
      const servers = [...serversOf(inventory).map(asOldServer), ...(note?.servers ?? []), ...left];
      const endpoint = request.assumeEndpoint ? {} : await returnOfEndpoint(services, inventory, servers);
      request.endpointPools = endpoint.pools;
      const isRepeated = existing && isSameRestore(existing, request);
      if (!isRepeated) {
        refuseIf(restoreObstacle(inventory, file) ?? endpoint.refusal);
        refuseIf(
          (await backend.use(({ pause }) => pause.current())) &&
            'Tenure is paused, so no pool would make the new control plane. Run tenure resume first.',
        );
      }
      if (query.dryRun) return clusters.present(inventory.cluster, { restorePreview: preview });

      refuseIf(
        !isRepeated &&
          !request.assumeOff &&
          preview.unconfirmed.length > 0 &&
          assumeOffAdvice(preview.unconfirmed),
      );
      refuseIf(
        !isRepeated &&
          preview.destroy.length > (query.maxDestroy ?? Infinity) &&
          `The restore would destroy ${count(preview.destroy.length, 'machine')}, which is more than ${query.maxDestroy}.`,
      );
      const change = {
        action: 'restore',
        request,
        isRepeated,
        by: grant.name,
        ownerUid: file.clusterUid,
      } as const;
      return clusters.present(
        await (existing ? clusters.change(name, change) : bringBack(backend, inventory, note!, change)),
      );
    },
  });

  serve('cancelRestore', {
    touches: 'wholeCluster',
    query: writeQuery({ uid: onlyUid }),
    handle: async ({ params: { name }, query, grant, ownerUid }) =>
      clusters.present(
        await clusters.change(name, {
          action: 'cancelRestore',
          by: grant.name,
          ownerUid: ownerUid ?? query.uid,
        }),
      ),
  });
}
