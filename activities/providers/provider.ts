import { z } from 'zod';
import { credential, duration } from '../../model/fields';
import type { InstanceState } from '../../model/phases';
import type { ClaimStore } from '../../store/claims';
import type { UserDataForm } from '../bootstrap/render';
import type { Secrets } from '../secrets';

/** An instance that carries this installation's tag. */
export interface Instance {
  id: string;
  /** The machine UID and name in its tags. */
  uid: string;
  name: string;
  state: InstanceState;
  /** Its state in the platform's own words. */
  detail: string;
  addresses: string[];
  /** What the platform's cloud controller expects as its Node's `spec.providerID`. */
  providerId?: string;
  /** It is `failed` because its user data or its join ended with an error. Few platforms can tell. */
  scriptFailed?: boolean;
}

export interface InstanceRequest<Fields = Record<string, unknown>> {
  uid: string;
  name: string;
  labels: Record<string, string>;
  fields: Fields;
  userData?: string;
  /** If it joins a cluster. The user data of a server holds the cluster's keys. */
  role?: 'worker' | 'server';
}

/**
 * A platform that has instances. It never returns or touches one without this installation's tag, and
 * throws when it cannot tell: no error may come back as "not there".
 */
export interface Provider<Fields = Record<string, unknown>> {
  /** How long a new instance may be missing from reads. */
  readonly readLagMs: number;
  /** Names the account and installation that the credentials open. Absence counts only where this is unchanged. */
  scope(): Promise<string>;
  /** Makes an instance, tagged in the same call, and returns its ID. However often this runs for a UID, nothing boots twice. */
  create(request: InstanceRequest<Fields>): Promise<string>;
  /** Why a create that was left unanswered at that time may yet bring forth an instance, as long as it may. */
  landing?(since: number): Promise<string | undefined>;
  /** Boots an instance that was seen `held`. */
  start(instance: Instance): Promise<void>;
  /** Looks directly. Nothing means no trace; `gone` means that the platform says it was deleted. */
  get(uid: string, id: string): Promise<Instance | undefined>;
  /** Every instance that is not gone. */
  list(): Promise<Instance[]>;
  /** Takes the instance one move nearer to gone, or does nothing if its state allows none. Called until it is gone. */
  destroy(instance: Instance): Promise<void>;
  /**
   * The end of the instance's console, as it was printed: at least `LIMITS.logBytes` of it, where the platform keeps
   * that much. Left out if the platform keeps none.
   */
  log?(instance: Instance): Promise<string>;
  /** The tag of each instance that another installation of Tenure has made. */
  otherInstallations?(): Promise<string[]>;
  /** What `tenure doctor` checks, if `scope` and `list` do not prove the credentials. */
  examine?(): Promise<string>;
}

/** An error that trying again will not cure. Any other error is taken to be passing. */
export class PermanentError extends Error {
  constructor(
    readonly reason: 'InvalidSpec' | 'ProviderRejected' | 'InstanceFailed' | 'InstanceGone' | 'JoinFailed',
    message: string,
  ) {
    super(message);
  }
}

/** The platform keeps no output of this instance. The message says why. */
export class NoLog extends Error {}

/** The platform asks for fewer calls. Thrown within `limited`, it slows all of the provider's calls. */
export class Throttled extends Error {}

export interface ProviderContext {
  /** The provider's name in the configuration. */
  name: string;
  installation: string;
  dataDir: string;
  secrets: Secrets;
  /** For a provider whose instances are hosts that it hands out. */
  claims: ClaimStore;
  /** Runs one call to the platform within the provider's limit on concurrent calls. */
  limited<Result>(purpose: 'make' | 'other', call: () => Promise<Result>): Promise<Result>;
}

export interface ProviderType<Settings = unknown, Fields = unknown> {
  /** Its entry in the configuration. */
  settings: z.ZodType<Settings>;
  /** A machine's `spec.instance`. */
  fields: z.ZodType<Fields>;
  /** `cloud-init`, unless it says otherwise. */
  userDataForm?: UserDataForm;
  /** The most user data that the platform takes. */
  userDataBytes?: number;
  /** The names that the platform takes, if those are fewer than a machine's. */
  names?: { pattern: RegExp; rule: string };
  /** Whether its instances have a `providerId`. */
  cloudController?: boolean;
  /** Why these fields can never be met with these settings, if they cannot. */
  mismatch?(settings: Settings, fields: Fields): string | undefined;
  /** The hosts that it hands out, if it has any. */
  hosts?(settings: Settings): { name: string; address: string; labels: Record<string, string> }[];
  /** Loads the provider's code only now, so that one that is not configured costs nothing. */
  open(settings: Settings, context: ProviderContext): Promise<Provider<Fields>>;
}

/** The settings that every provider has. */
export const commonSettings = {
  type: z.string(),
  watchInterval: duration('100ms', '1h').default('10s'),
  concurrency: z.int().min(1).max(1000).default(8),
};

/** For one call to the platform. */
export const timeoutSetting = duration('100ms', '5m').default('30s');

export function endpointSetting(example: string): z.ZodType<string> {
  return z
    .url({ protocol: /^https?$/, error: `must be a URL such as ${example}`, abort: true })
    .refine(
      (url) => !new URL(url).username && !new URL(url).password,
      'must hold no credentials; they have settings of their own',
    );
}

/** For a platform on the operator's premises. */
export const tlsSettings = { ca: credential.optional(), insecureSkipTlsVerify: z.boolean().default(false) };

/** `landing`, where nothing but time can tell. */
export function landingWithin(lagMs: number, since: number): string | undefined {
  return Date.now() < since + lagMs ? 'a new instance takes a while to show' : undefined;
}
