// The entry point `tenure/provider`: everything that a provider needs from Tenure. The built-in providers import it too.

// The interface, and the errors that carry a provider's decisions.
export {
  DeletionProtected,
  NoCapacity,
  NoLog,
  PermanentError,
  type PermanentReason,
  Throttled,
} from '../model/errors';
export type { StaticAddress } from '../model/addresses/leases';
export { type ClaimChange, isVacated } from '../model/provider/claim';
export type { Claim, Tenant } from '../model/stored/providers';
export type { Clock } from '../io/clock';
export type { Secrets } from '../io/secrets';
export {
  type AdoptRequest,
  type CallKind,
  defineProvider,
  type DiscoveredInstance,
  type HostClaims,
  type Instance,
  type InstanceNotice,
  type InstanceRequest,
  type InstanceTouches,
  NOT_FOUND,
  type NotFound,
  type Proof,
  type Provider,
  type ProviderContext,
  type ProviderState,
  type ProviderType,
  type ScriptState,
} from './interface';

// Schemas for options and instance fields, with the error messages that Tenure's own fields have.
export { z } from 'zod';
export {
  type Credential,
  credential,
  DNS_LABEL,
  duration,
  labels,
  mapping,
  name,
  oneOf,
  size,
} from '../model/manifests/fields';
export { endpointSetting, timeoutSetting, tlsSettings } from './options';
export { milliseconds } from '../model/duration';
export { gibibytes, mebibytes } from '../model/size';

// Small functions that more than one provider needs.
export { type ExpiringMap, expiringMap } from '../io/expiring-map';
export { makeFifo, openFifo, signalFifo } from '../io/fifo';
export { uuidFrom } from '../io/ids';
export { allPages, ReplyTooLarge, wasCutOff } from '../io/paging';
export { nameOf } from '../io/secrets';
export { SharedPoll } from '../io/shared-poll';
export { quote } from '../io/shell';
export { Backoff } from '../model/backoff';
export { LIMITS } from '../model/limits';
export { codeOf, messageOf } from '../model/problem';
export { someOf } from '../model/text';
export { usableAddresses } from './addresses';
export { macOf, networkConfig, staticAddressIn } from './network-config';
export { nameTaken } from './name-taken';
export { whenDequeued } from './queued';
export { pendingWithin } from './pending-create';
export { NETWORK_CONFIG_AT, seedImage } from './seed-image';
export { sourceIsMachine } from './sources';
