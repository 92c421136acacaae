export type { Cluster, ClusterManifest, ClusterSpec, ClusterStatus } from '../model/cluster';
export type { Host } from '../model/host';
export type { Pool, PoolManifest, PoolSpec, PoolStatus } from '../model/pool/schema';
export type {
  Failure,
  Machine,
  MachineManifest,
  MachineSpec,
  MachineStatus,
  NodeHealth,
  StepRun,
} from '../model/machine';
export { FAILURE_REASONS, type FailureReason, type InstanceState, type Phase, PHASES } from '../model/phases';
export { type FieldError, type Problem, TenureError } from '../model/problem';
export type { Orphan, ProviderStatus } from '../model/provider';
export type { Caller } from '../model/caller';
export type { Change, FleetEvent, Kind } from '../model/events';
export type { IssuedKubeconfig, Snapshot } from '../model/managed/schema';
export { Clusters } from './clusters';
export type { Page } from './http';
export type { WatchOptions } from './watch';
export {
  type ApplyOptions,
  type ApplyResult,
  type CreateOptions,
  type DeleteOptions,
  type MachineQuery,
  Machines,
  WaitError,
  type WaitOptions,
} from './machines';
export { Owners, type OwnerWaitOptions, Pools, type Precondition } from './owners';
export { type ClientOptions, Tenure } from './tenure';
