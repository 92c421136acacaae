// The interface between Tenure and a platform. Built-in providers and plug-ins implement it alike.
import type { z } from 'zod';
import type { Clock } from '../io/clock';
import type { Secrets } from '../io/secrets';
import type { UserDataForm } from '../kubernetes/join/render';
import type { StaticAddress } from '../model/addresses/leases';
import type { Evidence } from '../model/machine/proof';
import type { Notice } from '../model/machine/schema';
import type { ClaimChange } from '../model/provider/claim';
import type { Claim, Tenant } from '../model/stored/providers';

/**
 * The states onto which every provider maps those of its platform.
 * - `neverStarted`: the instance exists, and has never booted. Tenure calls `start` for it.
 * - `terminating`: the platform is deleting it, and will finish by itself.
 * - `leftoverDisk`: it can never run again, but a disk or another part of it remains. Tenure calls `destroy` for it.
 * - `quarantined`: it is a host that could not be cleaned, and that its provider gives to no other machine.
 * - `gone`: the platform says that it has been deleted.
 */
export const PROVIDER_STATES = [
  'neverStarted',
  'starting',
  'running',
  'stopped',
  'failed',
  'terminating',
  'leftoverDisk',
  'quarantined',
  'gone',
] as const;
export type ProviderState = (typeof PROVIDER_STATES)[number];

/** An instance that carries this installation's tag. */
export interface Instance {
  /** The platform's own ID for it. */
  id: string;
  /** The machine's UID, from the instance's tags. */
  uid: string;
  /** The machine's name, from the instance's tags. */
  name: string;
  state: ProviderState;
  /** Its state in the platform's own words. Users read it while they wait. */
  detail: string;
  addresses: string[];
  /** The DNS names that the platform gives it, and that its cloud controller puts on its Node. */
  hostnames?: string[];
  /**
   * For a type with `staticAddresses`: the address that its create gave it, in any state and whatever its guest reports,
   * or null if that gave it none. It is left out if that is unknown. `discover` with an ID may take more calls to find it.
   */
  staticAddress?: string | null;
  /** What the platform's cloud controller expects as its Node's `spec.providerID`. */
  providerId?: string;
  /**
   * The platform knows that its guest is off, and would have to boot again. A `stopped` instance without this may be
   * paused, or only out of the platform's sight, so Tenure takes it for one that may be serving.
   */
  poweredOff?: boolean;
  /** It is `failed` because its user data or its join ended with an error. Few platforms can tell. */
  scriptFailed?: boolean;
  /** It has not booted, because the platform's scheduler finds no room for it. */
  noCapacity?: boolean;
  /**
   * Someone may have brought it back from a backup, with its tags. If its machine has ended, Tenure lists it as an
   * orphan, and does not remove it by itself.
   */
  mayBeRestored?: boolean;
}

declare const PROVEN: unique symbol;

/** Why an instance may be destroyed. Only Tenure's destroy guard makes one, from what it has just seen. */
export interface Proof extends Evidence {
  readonly [PROVEN]: true;
}

/** The platform's announcement that it will reclaim an instance within minutes, or stop it for maintenance. */
export interface InstanceNotice extends Notice {
  /** The instance's ID. */
  id: string;
}

/** An instance as the platform has it, whoever has made it. */
export interface DiscoveredInstance extends Omit<
  Instance,
  'uid' | 'name' | 'scriptFailed' | 'noCapacity' | 'mayBeRestored'
> {
  /** Its name on the platform. */
  name: string;
  /** The hardware ID that its kubelet would report. */
  systemUuid?: string;
  /** Set if it carries the tags of a machine. `isOurs` says whether they are this installation's. */
  owner?: { uid: string; isOurs: boolean };
  /** Set for a host that does not answer, so that `owner` comes from its claim alone. */
  unreachable?: boolean;
  /** Set for a host that answers, and does not carry the UID that `owner` has from its claim. */
  unmarked?: boolean;
}

/** How far a script of `startScript` has got. It is also `running` while an earlier one is. */
export interface ScriptState {
  state: 'notStarted' | 'running' | 'done' | 'failed';
  /** How it has failed. Its output belongs at the end of the instance's `log`. */
  detail: string;
}

/** The machine that takes over an instance. */
export interface AdoptRequest {
  id: string;
  uid: string;
  name: string;
  /** The machine's cluster, for a provider that hands out hosts. */
  tenant?: Tenant;
}

/** The answer of `get` when the platform has no trace of an instance. It is explicit, so that a forgotten `return` cannot mean it. */
export const NOT_FOUND = 'NotFound';
export type NotFound = typeof NOT_FOUND;

export interface InstanceRequest<Fields = Record<string, unknown>> {
  uid: string;
  name: string;
  labels: Record<string, string>;
  /** The machine's `spec.instance`, as the provider type's `instance` schema has parsed it. */
  fields: Fields;
  /** It may hold secrets, so it must never appear in an error or a log. */
  userData?: string;
  /** Set if the guest needs the user data only at its first boot, so that the platform may erase it then. */
  userDataRunsOnce?: boolean;
  /** Set if the machine joins a cluster. */
  role?: 'worker' | 'server';
  /** The machine's cluster, for a provider that hands out hosts. */
  tenant?: Tenant;
  /** The address for its first network interface. Only a type with `staticAddresses` gets one. */
  staticAddress?: StaticAddress;
  /** The instance must have this address, which is its cluster's endpoint. It matters only with `offersAddress`. */
  requiredAddress?: string;
  /** Its pool has other zones or fallbacks, so it is better to throw `NoCapacity` than to wait for room. */
  hasAlternatives?: boolean;
}

/**
 * One account on one platform. Except to adopt one, a provider never returns or touches an instance that lacks
 * this installation's tag. It throws when it cannot tell whether an instance exists: an error must never come back as "not found".
 */
export interface Provider<Fields = Record<string, unknown>> {
  /** How long a new instance may be missing from `get` and `list`. */
  readonly readLagMs: number;
  /** The longest that one call to the platform can take. Tenure assumes 30 seconds if it is left out. */
  readonly callTimeoutMs?: number;
  /** Names the account that the credentials open. Tenure believes that an instance is missing only while this is unchanged. */
  accountId(): Promise<string>;
  /** Creates an instance, tags it in the same call, and returns its ID. However often it is called for a UID, only one instance may boot. */
  create(request: InstanceRequest<Fields>): Promise<string>;
  /** Says why a create that got no answer at the given time may still produce an instance. Returns nothing once it cannot. */
  pendingCreate?(since: number): Promise<string | undefined>;
  /** Boots an instance that was `neverStarted` when Tenure last saw it. */
  start(instance: Instance): Promise<void>;
  /** Looks one instance up directly, and not in a cached list. */
  get(uid: string, id: string): Promise<Instance | NotFound>;
  /**
   * Returns every instance of this installation that is not `gone`. A list that is read in pages may skip one, but no
   * more than three lists within a minute may skip the same one.
   */
  list(): Promise<Instance[]>;
  /** Takes the next step in deleting the instance, or does nothing if its state allows none. Tenure calls it until the instance is gone. */
  destroy(instance: Instance, proof: Proof): Promise<void>;
  /** Returns the end of the instance's console, of which Tenure reads the last 64 KiB. Leave it out if the platform keeps none. */
  log?(instance: Instance): Promise<string>;
  /** Returns the notices about these running instances. Tenure calls it after each `list` of its watcher. */
  notices?(instances: Instance[]): Promise<InstanceNotice[]>;
  /** Restarts a running instance, gracefully if the platform can. It need not wait for the boot. */
  reboot?(instance: Instance): Promise<void>;
  /** Boots a `stopped` instance that is `poweredOff`, for a pool that heals by reboot. It need not wait for the boot. */
  powerOn?(instance: Instance): Promise<void>;
  /** Starts a shell script as root on a running instance, at most once for each ID. An upgrade in place needs it, and `scriptState`. */
  startScript?(instance: Instance, id: string, script: string): Promise<void>;
  scriptState?(instance: Instance, id: string): Promise<ScriptState>;
  /** For a provider that hands out hosts: whether one that fits these fields answers, and has this address or name. */
  offersAddress?(fields: Fields, address: string): Promise<boolean>;
  /** Returns the contents of these files of a running or quarantined instance, in their order, and '' for one that it lacks. No error may quote them. */
  readFiles?(instance: Instance, paths: string[]): Promise<string[]>;
  /** Returns every instance that is not gone, tagged or not, or only the one with this ID. It needs `adopt` and `release`. */
  discover?(id?: string): Promise<DiscoveredInstance[]>;
  /** Tags a running instance that has no owner, so that `get` and `list` return it. It must not disturb the instance, and can be repeated. */
  adopt?(request: AdoptRequest): Promise<void>;
  /** Takes this machine's tags off an instance and its disks, and leaves it running. It does nothing if the tags are not there. */
  release?(uid: string, id: string): Promise<void>;
  /** Returns the installation tag of each instance that another installation of Tenure has created. */
  otherInstallations?(): Promise<string[]>;
  /** Checks the platform for `tenure doctor`, and returns a line to print. By default, the doctor calls `accountId` and `list`. */
  diagnose?(): Promise<string>;
}

/** Records which machine has which host, for a provider that hands out existing hosts. The records outlive the process. */
export interface HostClaims {
  /** Claims a host for a machine, and waits until `list` shows that. Returns false if it has another claim than `over`. */
  take(claim: Claim, over?: Claim): Promise<boolean>;
  read(provider: string, host: string): Promise<Claim | undefined>;
  /** Returns the host's last claim if that has ended, for as long as it is retained. */
  readEnded(provider: string, host: string): Promise<Claim | undefined>;
  /** Returns a machine's tenant, for as long as the machine is retained. */
  tenantOf(machine: Claim['machine']): Promise<Tenant | undefined>;
  /** Whether a machine is Failed, which only its delete ends. */
  hasFailed(machine: Claim['machine']): Promise<boolean>;
  /** May lag a moment behind `read`. */
  list(provider: string): Promise<Claim[]>;
  /** Moves a machine's claim to a later stage, or ends it with `null`. Another machine's claim is left alone. */
  change(provider: string, host: string, uid: string, change: ClaimChange): Promise<void>;
}

/** Calls that create or start an instance queue apart from all others, so that they never keep a delete waiting. */
export type CallKind = 'create' | 'other';

/** What Tenure gives to a provider. */
export interface ProviderContext {
  /** The provider's name in the configuration. */
  name: string;
  /** The tag that marks this installation's instances. */
  installation: string;
  dataDir: string;
  /** Reads the credentials that the provider's options name. Read them at each use, so that they can be rotated. */
  secrets: Secrets;
  claims: HostClaims;
  /** The time, timers and chance. A provider that takes them from here can be tested without waiting. */
  clock: Clock;
  /** Runs one call to the platform within the provider's `concurrency`. */
  limited<Result>(kind: CallKind, call: () => Promise<Result>): Promise<Result>;
  /** Returns a signal that aborts when Tenure no longer wants the result of the current call, if it has one. */
  signal(): AbortSignal | undefined;
}

/** What a machine's `spec.instance` names, as far as that could lead from one team to another. */
export interface InstanceTouches {
  /** The identities that the instance would act as, such as a service account. A confined token needs each in its list. */
  identities?: string[];
  /**
   * The IDs or names of the instances that it would be a copy of. Tenure refuses the create if one is a machine's. Where
   * it takes a lookup to tell, as for a disk, `create` throws `sourceIsMachine` itself.
   */
  sources?: string[];
}

/** A kind of platform. It is the default export of a plug-in. */
export interface ProviderType<Options = unknown, Fields = unknown> {
  /** The schema of its options in the configuration. */
  options?: z.ZodType<Options>;
  /** The schema of a machine's `spec.instance`. It drives validation, the OpenAPI document and the editor schemas. */
  instance: z.ZodType<Fields>;
  /** The default for `watchInterval`, if that is not 10 seconds. */
  watchInterval?: string;
  /** How instances receive user data. The default is `cloud-init`. */
  userDataForm?: UserDataForm;
  /** Whether user data goes straight to the host, where only root can read it, and the platform keeps no copy. */
  privateUserData?: boolean;
  /** The most user data that the platform takes. */
  userDataBytes?: number;
  /** Whether it gzips user data that is over `userDataBytes`, so that the limit applies to the result. */
  compressesUserData?: boolean;
  /** The names that the platform takes, if it does not take every machine's name. `rule` completes the words "a name …". */
  names?: { pattern: RegExp; rule: string };
  /** Whether its instances have a `providerId`. */
  cloudController?: boolean;
  /** Whether it gives a request's `staticAddress` to the guest. */
  staticAddresses?: boolean;
  /** Says why these fields can never be met with these options, if they cannot. */
  checkInstance?(
    options: Options,
    fields: Fields,
    machine: { hasStaticAddress: boolean },
  ): string | undefined;
  /** Shell lines that a node runs as root before it joins, such as to keep its pods from the user data. */
  beforeJoin?(options: Options): string | undefined;
  /** Says what these fields name. Without it, a confined token cannot set or change any of them. */
  touches?(options: Options, fields: Fields): InstanceTouches;
  /** The existing hosts that it hands out, if it works that way. */
  hosts?(options: Options): { name: string; address: string; labels: Record<string, string> }[];
  /** Called once in each process that needs the provider. Load the platform's SDK here, and connect only at the first call. */
  open(options: Options, context: ProviderContext): Provider<Fields> | Promise<Provider<Fields>>;
}

/** Returns its argument. It lets TypeScript infer the types of the options and the fields from their schemas. */
export function defineProvider<Options, Fields>(
  type: ProviderType<Options, Fields>,
): ProviderType<Options, Fields> {
  return type;
}
