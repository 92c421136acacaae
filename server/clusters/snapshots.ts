import { Readable } from 'node:stream';
import { z } from 'zod';
import {
  everySnapshot,
  openSnapshot,
  type SnapshotFile,
  snapshotFolder,
  snapshotsIn,
} from '../../io/snapshot-files';
import { isConfined } from '../../model/access/scope';
import { snapshotList } from '../../model/cluster/snapshots/schema';
import { messageOf, TenureError } from '../../model/problem';
import type { Backend } from '../backend';
import { found, refuseIf } from '../http/problems';
import { type Request, route } from '../http/route';
import { type Api, byName, query } from '../http/routing';

/** Snapshots are read from the folder and not from a cluster's status, because they outlive their cluster. */
export function snapshotRoutes(api: Api, backend: Backend, snapshotsDir: string): void {
  async function snapshotsOf(
    name: string,
    { grant, ownerUid }: Request,
  ): Promise<{ uid: string; files: SnapshotFile[] }> {
    const cluster = await backend.use(({ clusters }) => clusters.read(name));
    if (!cluster) {
      // A deleted cluster has no record that would say whose it was.
      const files = isConfined(grant) ? [] : await everySnapshot(snapshotsDir, name);
      return found(files.length > 0 ? { uid: '', files } : undefined, `cluster ${name}`);
    }
    // The token was checked against this cluster, and not against the next one of its name.
    if (ownerUid && ownerUid !== cluster.metadata.uid) found(undefined, `cluster ${name}`);
    const files = await snapshotsIn(snapshotFolder(snapshotsDir, cluster.metadata));
    refuseIf(
      files.length === 0 &&
        Boolean(cluster.status.snapshots?.length) &&
        `The snapshots of the cluster ${name} are not in the API's snapshotsDir. Give the API and the Temporal workers the same folder.`,
    );
    return { uid: cluster.metadata.uid, files };
  }

  route(api, 'GET /clusters/:name/snapshots', {
    id: 'listSnapshots',
    summary: 'List the etcd snapshots of a cluster, also after it has been deleted',
    needs: ['read-only', 'wholeCluster'],
    query: query({}),
    answer: snapshotList,
    refuses: [404, 409],
    async handle(request) {
      const { files } = await snapshotsOf(request.params.name, request);
      return { items: files.map(({ id, time, version, size }) => ({ id, time, version, size })) };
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
      const { uid, files } = await snapshotsOf(name, request);
      const { file, size } = found(
        files.find((each) => each.id === id),
        `snapshot ${id} of the cluster ${name}`,
      );
      const { keys } = await backend.useAtOnce((store) => store.keys.sealing('open'));
      const event = { kind: 'cluster', name, uid, action: 'download', by: request.grant.name } as const;
      await backend.use(({ audit }) => audit.record({ ...event, reason: `The snapshot is ${id}.` }));
      const plain = await openSnapshot(file, keys).catch((error: unknown) => {
        throw new TenureError(409, `Cannot open the snapshot ${id}: ${messageOf(error)}`);
      });
      // Damage may show only after the reply has begun. The length lets any client tell that it was cut short.
      return reply
        .type('application/octet-stream')
        .header('content-length', size)
        .send(Readable.from(plain, { objectMode: false }));
    },
  });
}
