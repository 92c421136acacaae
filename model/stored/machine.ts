import { z } from 'zod';
import { addressPoolSpecFields } from '../addresses/schema';
import { cluster } from '../cluster/schema';
import { foundingSettings, storedSnapshot } from '../cluster/snapshots/schema';
import { machine, specFields } from '../machine/schema';
import { metadata } from '../manifests/metadata';
import { eventLog } from './events';
import { pastFailures } from './notifications';

const nodeSettings = specFields.shape.node.unwrap().pick({ labels: true, taints: true, startupTaints: true });

export const specSettings = specFields
  .pick({ timeouts: true, hooks: true, protected: true })
  .extend({ node: nodeSettings.optional() });

export const deletion = z.object({
  force: z.boolean(),
  abandon: z.boolean(),
  /**
   * Set if the machine's cluster is being deleted, and the teardown should not wait for that cluster. It then skips the
   * drain and the etcd steps, and leaves it to the destroy guard to ask for them.
   */
  withCluster: z.boolean().optional(),
  /** Set if the cluster's delete has found all of the control plane to be Tenure's. */
  nothingSurvives: z.boolean().optional(),
  /** Tenure lets go of the instance and the Node, and destroys nothing. */
  keep: z.boolean().optional(),
  /** The machine's pool lowers its replicas by one. */
  shrink: z.boolean().optional(),
  /** Set beside `withCluster` if the machine is of a control plane that a restore from a snapshot replaces. */
  forRestore: z.boolean().optional(),
});
export type Deletion = z.output<typeof deletion>;

/** What a machine knows about its own member. */
const etcdRecord = z.object({
  /** The IDs of the members that existed before its join. None of them can be its own. */
  before: z.array(z.string()),
  memberId: z.string().optional(),
});
export type EtcdRecord = z.output<typeof etcdRecord>;

/** The resources that a machine has created, or may have. With its spec, this is all that its teardown needs. */
const createdResources = z.object({
  /** True while nothing can exist for the machine: before its first change, and after a complete undo. */
  clean: z.boolean(),
  /** The provider's account ID and the installation's tag at the time of the create. */
  scope: z.string().optional(),
  /** The one instance that may boot. `confirmed` says that it was looked up by its ID before that was recorded. */
  instance: z.object({ id: z.string(), createdAt: z.number(), confirmed: z.boolean().optional() }).optional(),
  /** When Tenure stopped waiting for a create call that may still take effect. */
  unansweredAt: z.number().optional(),
  /** When its create was terminated in the middle of a call to the provider, which may have continued. */
  interruptedAt: z.number().optional(),
  /** When a restore took it back to before it had an instance. Its create may have made more than it knows. */
  rewoundAt: z.number().optional(),
  /** A digest of the content that its user data's secret had, which shows whether that has changed since. */
  userDataDigest: z.string().optional(),
  addresses: z.array(z.string()).optional(),
  /** The address that it has leased from its AddressPool. */
  staticAddress: addressPoolSpecFields.omit({ ranges: true }).extend({ address: z.string() }).optional(),
  /** The AddressPool in which its adoption has leased the address that its instance had. */
  claimedIn: z.string().optional(),
  /** A copy of its Cluster, so that its teardown needs no parent. The ID is the UID of a managed Cluster, and otherwise that of the `kube-system` namespace. */
  cluster: z.object({ spec: cluster.shape.spec, id: z.string() }).optional(),
  /** The hardware ID that its kubelet reported. */
  systemUuid: z.string().optional(),
  etcd: etcdRecord.optional(),
  /** In a managed cluster: true while the machine is founding it. It is undefined until that has been decided. */
  founds: z.boolean().optional(),
  /** Set if it founds its cluster again, from this snapshot and at this revision of etcd. */
  restores: z
    .object({
      snapshot: storedSnapshot,
      revision: z.number(),
      settings: foundingSettings.optional(),
      /** The cluster's endpoint, if it has to be this machine's own address. */
      address: z.string().optional(),
    })
    .optional(),
  /** It is one of the cluster's first control-plane machines, and its Node has not been Ready yet. */
  neverReady: z.boolean().optional(),
  /** Set if it got far enough to run workloads. Its teardown then drains it and waits for its hooks. */
  served: z.boolean().optional(),
  /** Set if `timeouts.drain` has run out. The teardown then continues regardless of disruption budgets. */
  drainTimedOut: z.boolean().optional(),
  /** In a reboot: set once the machine has taken its turn in its pool. */
  poolTurn: z.boolean().optional(),
  /** When the certificates of its control plane were issued, if that was not at its creation. */
  certifiedAt: z.number().optional(),
  /** In an upgrade in place: why its Node is not drained, if it is not. */
  undrained: z.enum(['onlyNode', 'clusterDown']).optional(),
  /** In an upgrade in place: set once its Node is Ready with the new version. */
  upgraded: z.boolean().optional(),
  /** Set once its adoption is complete. Until then, nothing may destroy its instance. */
  adopted: z.boolean().optional(),
  /** Set if it adopts an instance that had its UID already, such as one that a restored backup had forgotten. */
  wasOrphan: z.boolean().optional(),
});
export type CreatedResources = z.output<typeof createdResources>;

/** A machine as its workflows store it. */
export const machineRecord = eventLog.extend({
  metadata,
  spec: specFields,
  status: machine.shape.status,
  footprint: createdResources,
  deletion: deletion.optional(),
  deletionReason: z.string().optional(),
  /** Its latest failures, also those that a delete has ended. */
  failures: pastFailures.optional(),
  /** Set if its pool has decided to replace it. */
  deletionCause: z.enum(['heal', 'roll']).optional(),
  /** In a pool: when its last reboot was asked for, and when its pool last restarted it to heal it. */
  rebootedAt: z.number().optional(),
  healedAt: z.number().optional(),
  /** In a pool that has no cluster: since when its instance is stopped. */
  stoppedAt: z.number().optional(),
  /** How many times its manifest has changed. It is set at the first edit. */
  generation: z.number().optional(),
  /** How many times its timeouts were changed during its create. */
  timeoutEdits: z.number().optional(),
  /** The labels and taints that its Node was created with. It is set at the first edit. */
  initialNode: nodeSettings.optional(),
  /** The settings that its pool gave it last. It is set only after the machine itself has been edited. */
  inherited: specSettings.extend(metadata.pick({ labels: true, annotations: true }).shape).optional(),
  /**
   * The pool that made it, the revision of the pool's template, and what was laid over that. `hasAlternatives` says that
   * the pool has other zones or fallbacks.
   */
  owner: z
    .object({
      name: z.string(),
      uid: z.string(),
      revision: z.string(),
      hasAlternatives: z.boolean().optional(),
      zone: z.string().optional(),
      placement: z.string().optional(),
    })
    .optional(),
  /** The sagas that are running for it, oldest first. The first has its latest progress. */
  sagas: z.array(z.enum(['create', 'delete', 'maintenance'])),
});
export type MachineRecord = z.output<typeof machineRecord>;

export type SagaKind = MachineRecord['sagas'][number];

/** The part of a record that a saga changes. */
export const progress = machineRecord.pick({ status: true, footprint: true });
export type Progress = z.output<typeof progress>;

declare const current: unique symbol;

/**
 * A record that was read from its own workflow. Lists lag, so what they return is a plain record, which the code that
 * destroys an instance does not accept.
 */
export type CurrentMachine = MachineRecord & { readonly [current]: true };
