export type {
  Failure,
  Machine,
  MachineManifest,
  MachineSpec,
  MachineStatus,
  StepRun,
} from '../model/machine';
export { FAILURE_REASONS, type FailureReason, type InstanceState, type Phase, PHASES } from '../model/phases';
export { type FieldError, type Problem, TenureError } from '../model/problem';
export type { Orphan, ProviderStatus } from '../model/provider';
export type { ClientOptions, Page } from './http';
export {
  type ApplyResult,
  type CreateOptions,
  type DeleteOptions,
  type MachineQuery,
  Machines,
  WaitError,
  type WaitOptions,
} from './machines';
export { Tenure } from './tenure';
