import { Readable } from 'node:stream';
import { z } from 'zod';
import type { SnapshotFile } from '../../io/snapshots/catalog';
import { openSnapshot } from '../../io/snapshots/sealed';
import type { SnapshotStores } from '../../io/snapshots/stores';
import { isConfined } from '../../model/access/scope';
import type { ClusterSpec } from '../../model/cluster/schema';
import { snapshotList } from '../../model/cluster/snapshots/schema';
import { messageOf, TenureError } from '../../model/problem';
import { found, refuseIf } from '../http/problems';
import { type Request, route } from '../http/route';
import { byName, query } from '../http/routing';
import type { Services } from '../kinds/routes';
import { snapshotsNamed, snapshotsOfCluster } from './snapshot-search';

export function assertStoreExists({ names }: SnapshotStores, { snapshots }: ClusterSpec): void {
  if (!snapshots?.store || names.includes(snapshots.store)) return;
  const known = names.length > 0 ? `which are ${names.join(', ')}` : 'and that has none';
  throw TenureError.invalid([
    { field: 'spec.snapshots.store', message: `must be one of the configuration's snapshotStores, ${known}` },
  ]);
}

export function snapshotRoutes({ api, backend, snapshotStores }: Services): void {
  async function snapshotsOf(
    name: string,
    { grant, ownerUid }: Request,
    wanted?: string,
  ): Promise<SnapshotFile[]> {
    const cluster = await backend.use(({ clusters }) => clusters.read(name));
    if (!cluster) {
      // A deleted cluster has no record that would say whose it was.
      const files = isConfined(grant) ? [] : await snapshotsNamed(snapshotStores, name, wanted);
      return found(files.length > 0 ? files : undefined, `cluster ${name}`);
    }
    // The token was checked against this cluster, and not against the next one of its name.
    if (ownerUid && ownerUid !== cluster.metadata.uid) found(undefined, `cluster ${name}`);
    return snapshotsOfCluster(snapshotStores, cluster, wanted);
  }

  route(api, 'GET /clusters/:name/snapshots', {
    id: 'listSnapshots',
    summary: 'List the etcd snapshots of a cluster, also after it has been deleted',
    needs: ['read-only', 'wholeCluster'],
    query: query({}),
    answer: snapshotList,
    refuses: [404, 409],
    async handle(request) {
      const files = await snapshotsOf(request.params.name, request);
      return {
        items: files.map(({ id, time, version, size, reason }) => ({ id, time, version, size, reason })),
      };
    },
  });

  route(api, 'GET /clusters/:name/snapshots/:id', {
    id: 'downloadSnapshot',
    summary: 'Download the plain etcd snapshot, which holds every Secret of its cluster',
    needs: ['admin', 'wholeCluster'],
    params: byName.extend({ id: z.string().max(64) }),
    query: query({}),
    answer: {
      description: 'What etcdctl snapshot save would have written.',
      content: { 'application/octet-stream': { schema: z.string().meta({ format: 'binary' }) } },
    },
    refuses: [404, 409],
    async handle(request, reply) {
      const { name, id } = request.params;
      const {
        store,
        path,
        size,
        unreadable,
        clusterUid: uid,
      } = found(
        (await snapshotsOf(name, request, id)).find((each) => each.id === id),
        `snapshot ${id} of the cluster ${name}`,
      );
      refuseIf(unreadable && `Cannot open the snapshot ${id}: ${unreadable}`);
      const { keys } = await backend.useAtOnce((store) => store.keys.sealing('open'));
      const event = { kind: 'cluster', name, uid, action: 'download', by: request.grant.name } as const;
      await backend.use(({ audit }) => audit.record({ ...event, reason: `The snapshot is ${id}.` }));
      const opened = await openSnapshot(await snapshotStores.get(store), path, keys).catch(
        (error: unknown) => {
          throw new TenureError(409, `Cannot open the snapshot ${id}: ${messageOf(error)}`);
        },
      );
      reply.raw.once('close', () => opened.close());
      // Damage may show only after the reply has begun. The length lets any client tell that it was cut short.
      return reply
        .type('application/octet-stream')
        .header('content-length', size)
        .send(Readable.from(opened.plain, { objectMode: false }));
    },
  });
}
