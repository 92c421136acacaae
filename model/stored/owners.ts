import { z } from 'zod';
import { takeover } from '../cluster/managed/takeover';
import { cluster } from '../cluster/schema';
import { foundingSettings, storedSnapshot } from '../cluster/snapshots/schema';
import { lastChange, metadata } from '../manifests/metadata';
import { pool, poolFields } from '../pool/schema';
import { eventLog } from './events';
import { deletion, specSettings } from './machine';

/** A pool or a cluster as its workflow stores it. */
export const ownerFields = eventLog.extend({
  metadata,
  deletion: deletion.optional(),
  /** The number of delete requests so far. Each new request retries the teardowns that have failed. */
  deleteRequests: z.number().optional(),
  servedRequests: z.number().optional(),
  /** How many times its manifest has changed. */
  generation: z.number().optional(),
  lastChange: lastChange.optional(),
  /** Who last changed a pool's template or restarted it, and who last changed its replicas. */
  rolledBy: z.string().optional(),
  scaledBy: z.string().optional(),
});
export type OwnerRecord<Spec, Status> = z.output<typeof ownerFields> & { spec: Spec; status: Status };

/** A resource of a kind that is only stored. */
export const plainRecord = ownerFields.extend({ spec: z.looseObject({}), status: z.looseObject({}) });
export type PlainRecord = OwnerRecord<object, object>;

/** How far the cluster's workflow has brought a managed cluster. */
const managedState = z.object({
  hasKeys: z.boolean().optional(),
  takeover: takeover.optional(),
  /** The cluster has the role binding for issued kubeconfigs, and the fence's policy. */
  isSetUp: z.boolean().optional(),
  /** A digest of the add-ons that were applied last. */
  addons: z.string().optional(),
  /** Set once all of its first control-plane machines have joined. Worker nodes wait for this. */
  controlPlaneComplete: z.boolean().optional(),
  /** The version that new control-plane machines get. An upgrade changes this one first. */
  controlPlaneVersion: z.string(),
  /** The version that new worker nodes get, and that kube-proxy runs. */
  workerVersion: z.string(),
  /** The value that `snapshotRequests` had when the last requested snapshot began. */
  snapshotsServed: z.number().optional(),
  /** When a scheduled snapshot last failed. */
  snapshotFailedAt: z.number().optional(),
  /** The snapshot before its delete has been taken, or given up. */
  hasLastSnapshot: z.boolean().optional(),
});
export type ManagedState = z.output<typeof managedState>;

const founding = z.object({
  founder: z.object({ name: z.string(), uid: z.string() }).optional(),
  /** The founder is being torn down, and can no longer finish. */
  resigned: z.boolean().optional(),
  foundedAt: z.string().optional(),
});
export type Founding = z.output<typeof founding>;

const oldServer = z.object({ name: z.string(), uid: z.string(), addresses: z.array(z.string()) });
export type OldServer = z.output<typeof oldServer>;

/** What the latest restore from a snapshot works with. `status.restore` says how far it has come. */
const restoreState = z.object({
  snapshot: storedSnapshot,
  assumeOff: z.boolean().optional(),
  assumeEndpoint: z.boolean().optional(),
  /** Set if the endpoint is an old machine's own address. The first machine must be of one of these pools, and gets it. */
  endpointPools: z.array(z.string()).optional(),
  /** The control-plane machines that must be off before the restored etcd starts. */
  old: z.array(oldServer),
  settings: foundingSettings.optional(),
  /** When it passed the point of no return. */
  committedAt: z.string().optional(),
  /** The right to start from the snapshot, which passes from machine to machine as the right to found does. */
  founding: founding.optional(),
});
export type RestoreState = z.output<typeof restoreState>;

export const clusterRecord = ownerFields.extend({
  spec: cluster.shape.spec,
  status: cluster.shape.status,
  /** Only a managed cluster has these. */
  managed: managedState.optional(),
  founding: founding.optional(),
  /** Set once a takeover has been tried, which may have stored keys. */
  triedTakeover: z.boolean().optional(),
  restore: restoreState.optional(),
  /** The number of snapshots that have been requested so far. */
  snapshotRequests: z.number().optional(),
});
export type ClusterRecord = z.output<typeof clusterRecord>;

const templates = poolFields.pick({ template: true, zones: true, fallbacks: true });

const pastRevision = templates.extend({
  number: z.number(),
  restarts: z.number().optional(),
  time: z.string(),
  by: z.string(),
  change: z.string(),
});
export type PastRevision = z.output<typeof pastRevision>;

/** A template with its zones and fallbacks. The hash identifies the template alone, so that adding a zone replaces nothing. */
const revision = templates.extend({
  revision: z.string(),
  version: z.string().optional(),
  /** The revisions whose machines are upgraded in place to this one, and not replaced. */
  upgradable: z.array(z.string()).optional(),
});
export type Revision = z.output<typeof revision>;

export const poolRecord = ownerFields.extend({
  spec: poolFields,
  status: pool.shape.status,
  paused: z.boolean().optional(),
  restarts: z.number().optional(),
  /** In a managed cluster: the version of Kubernetes that its machines are to run. */
  version: z.string().optional(),
  /** The version that it got when its cluster was taken over. That one is in no hash, so that its machines stay. */
  takeoverVersion: z.string().optional(),
  /** How many times its machines' certificates have been renewed in place. */
  renewals: z.number().optional(),
  /** What its hash has had in the place of its version, before each of its latest upgrades and renewals. */
  pastEditions: z.array(z.string()).optional(),
  /** The last template of which a machine has run. It is set only while no machine of the current template runs. */
  proven: revision.optional(),
  /**
   * The settings that go into the hash of every revision, in place of the template's own. They are those that the template
   * had before its first change, so that the machines that exist keep their revision.
   */
  hashed: specSettings.optional(),
  /** Its latest revisions, with the current one last. It is empty until the first rollout. */
  history: z.array(pastRevision).optional(),
  /** By how much each machine has changed the replicas so far, by its UID. */
  adjusted: z.record(z.string(), z.number()).optional(),
  /** The replicas in the manifest that was applied last. */
  appliedReplicas: z.number().optional(),
  /** After an adoption: the replicas that a manifest can have if it was written without the adopted machines in mind. */
  beforeAdoption: z.array(z.number()).optional(),
  /** The last request to reboot all its machines. */
  reboot: z.object({ since: z.number(), by: z.string() }).optional(),
  /** Set while the present rollout ignores the windows. `version` is the one that its cluster was to get at that time. */
  hurried: z.object({ at: z.number(), version: z.string().optional() }).optional(),
  /** Those of its providers that do not answer. Only a pool with several providers is told. */
  unreachable: z.array(z.string()).optional(),
});
export type PoolRecord = z.output<typeof poolRecord>;
