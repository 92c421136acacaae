// The fields by which a managed cluster asks for etcd snapshots, and shows them.
import { z } from 'zod';
import { mapping, name, timestamp } from '../../manifests/fields';
import { cronSchedule, timeZone } from '../../schedule';

export const snapshotSettings = mapping({
  schedule: z
    .union([z.literal('never'), cronSchedule], {
      error: "must be a cron schedule, such as '0 3 * * *', or never",
    })
    .optional()
    .describe('When to take one, as a cron schedule, or never. The default is a day after the last one.'),
  timeZone: timeZone.optional().describe('The time zone of the schedule. The default is UTC.'),
  store: name
    .optional()
    .describe("One of the configuration's snapshotStores. The default is the folder snapshotsDir."),
});

/** What a snapshot was taken for. The last three are taken just before that operation. */
export const snapshotReason = z.enum(['schedule', 'request', 'upgrade', 'restore', 'delete']);
export type SnapshotReason = z.output<typeof snapshotReason>;

const snapshot = z.object({
  file: z.string().describe('The path of its sealed file, or its s3:// URL.'),
  time: timestamp,
  bytes: z.int(),
});
export type Snapshot = z.output<typeof snapshot>;

export const listedSnapshot = z.object({
  id: z.string(),
  time: timestamp,
  version: z.string().describe("The control plane's version when it was taken."),
  size: z.int().describe('The bytes of the plain snapshot.'),
  reason: snapshotReason.optional().describe('What it was taken for. Earlier releases have not noted that.'),
});
export type ListedSnapshot = z.output<typeof listedSnapshot>;

export const snapshotList = z.object({ items: z.array(listedSnapshot).describe('Oldest first.') });

/** A snapshot, and where it is kept. Without a store, that is `snapshotsDir`. */
export const storedSnapshot = listedSnapshot.extend({ store: z.string().optional(), path: z.string() });
export type StoredSnapshot = z.output<typeof storedSnapshot>;

/** For kubeadm: the ClusterConfiguration and the KubeletConfiguration that the cluster had when a snapshot was taken. */
export const foundingSettings = z.object({
  cluster: z.record(z.string(), z.unknown()).optional(),
  kubelet: z.string().optional(),
});
export type FoundingSettings = z.output<typeof foundingSettings>;

export const snapshotStatus = {
  snapshots: z
    .array(snapshot)
    .optional()
    .describe('The etcd snapshots that are kept, from the oldest to the newest.'),
  snapshotPending: z.boolean().optional().describe('Whether a requested snapshot is still being taken.'),
  snapshotError: z.string().optional().describe('Why the last snapshot has failed. A good one clears it.'),
  nextSnapshotAt: timestamp.optional().describe('When the next scheduled snapshot is due, or was.'),
  snapshotMissedAt: timestamp
    .optional()
    .describe('Set if the snapshot that was due at this time has not been taken within an hour.'),
};
