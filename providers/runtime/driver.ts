// Every call to a provider passes through here, so that the rest of Tenure can rely on the answers.
import { types } from 'node:util';
import { z } from 'zod';
import type { Clock } from '../../io/clock';
import { redact } from '../../io/sanitize';
import { withTimeout } from '../../io/timeout';
import { PERMANENT_REASONS, PermanentError, Throttled } from '../../model/errors';
import { notice } from '../../model/machine/schema';
import { check } from '../../model/manifests/check';
import { isMapping } from '../../model/manifests/difference';
import { messageOf, sentenceOf } from '../../model/problem';
import { shortened } from '../../model/text';
import {
  type Instance,
  NOT_FOUND,
  type Proof,
  type Provider,
  PROVIDER_STATES,
  type ProviderContext,
} from '../interface';
import { boundedError, boundedInstance } from './bounded';
import { callLimit, type Recheck } from './call-limit';
import { failingProvider, type ProviderDefinition } from './definition';
import { aFunction } from './plugin';

/** A provider whose answers have been checked. `get` returns nothing where the provider has answered `NOT_FOUND`. */
export interface Driver extends Omit<Provider<unknown>, 'get' | 'list' | 'destroy'> {
  get: (uid: string, id: string) => Promise<Instance | undefined>;
  list: () => Promise<Instance[]>;
  destroy: (instance: Instance, proof: Proof) => Promise<void>;
}

export type CallObserver = (
  operation: string,
  seconds: number,
  errorKind?: 'permanent' | 'throttled' | 'passing',
) => void;

/** A provider has returned something that the interface does not allow. Like any passing error, it makes Tenure try again. */
export class InvalidAnswer extends Error {}

const OPEN_TIMEOUT_MS = 30_000;

const text = z.string().min(1, 'must not be empty');

const instance = z.object({
  id: text,
  uid: z.string(),
  name: z.string(),
  state: z.enum(PROVIDER_STATES, { error: `must be one of ${PROVIDER_STATES.join(', ')}` }),
  detail: z.string(),
  addresses: z.array(z.string()),
  hostnames: z.array(z.string()).optional(),
  staticAddress: z.string().max(64).nullish(),
  providerId: z.string().optional(),
  poweredOff: z.boolean().optional(),
  scriptFailed: z.boolean().optional(),
  noCapacity: z.boolean().optional(),
  mayBeRestored: z.boolean().optional(),
});
const notices = z.array(
  notice.extend({ id: text, message: z.string().overwrite((given) => shortened(redact(given), 600)) }),
);
const instances = z.compile(z.array(instance));
const discovered = z.array(
  instance.omit({ uid: true, scriptFailed: true, noCapacity: true, mayBeRestored: true }).extend({
    systemUuid: z.string().optional(),
    owner: z.object({ uid: z.string(), isOurs: z.boolean() }).optional(),
    unreachable: z.boolean().optional(),
    unmarked: z.boolean().optional(),
  }),
);

const scriptState = z.object({
  state: z.enum(['notStarted', 'running', 'done', 'failed']),
  detail: z.string().overwrite((given) => shortened(given, 300)),
});

const providerMethods = z
  .object({
    readLagMs: z.number().min(0),
    callTimeoutMs: z.number().positive().optional(),
    ...Object.fromEntries(
      ['accountId', 'create', 'start', 'get', 'list', 'destroy'].map((name) => [name, aFunction]),
    ),
    ...Object.fromEntries(
      [
        'pendingCreate',
        'log',
        'notices',
        'reboot',
        'powerOn',
        'startScript',
        'scriptState',
        'offersAddress',
        'readFiles',
        'discover',
        'adopt',
        'release',
        'otherInstallations',
        'diagnose',
      ].map((name) => [name, aFunction.optional()]),
    ),
  })
  .refine(
    (given: Record<string, unknown>) =>
      new Set(['discover', 'adopt', 'release'].map((name) => !given[name])).size === 1,
    'must have all of discover, adopt and release, or none of them',
  );

/** Opens a provider. If that fails, every call to the driver fails with the reason. `admit` throws to refuse a call. */
export async function openDriver(
  {
    type,
    options,
    label,
    concurrency,
  }: Pick<ProviderDefinition, 'type' | 'options' | 'label' | 'concurrency'>,
  { recheck, ...context }: Omit<ProviderContext, 'limited'> & { recheck?: Recheck },
  observer: CallObserver = () => {},
  admit: () => void = () => {},
): Promise<Driver> {
  try {
    const limited = callLimit(concurrency, () => context.signal(), context.clock, recheck);
    const provider = await withTimeout(
      type.open(options, { ...context, limited }),
      OPEN_TIMEOUT_MS,
      context.clock,
    );
    check(providerMethods, provider, ['the result of open']);
    return driverOf(provider, label, observer, admit, context.clock);
  } catch (error) {
    const message = `${label} could not be opened: ${redact(sentenceOf(error))} Fix that, and restart Tenure.`;
    return driverOf(failingProvider(message), label, observer, admit, context.clock);
  }
}

function driverOf(
  provider: Provider<unknown>,
  label: string,
  observer: CallObserver,
  admit: () => void,
  clock: Clock,
): Driver {
  const invalid = (operation: string, fault: string): Error =>
    new InvalidAnswer(
      `${label} gave an invalid answer to ${operation}: ${fault}. Tenure draws no conclusion from it.`,
    );

  function parse<Result>(operation: string, schema: z.ZodType<Result>, answer: unknown): Result {
    try {
      return check(schema, answer, ['the result']);
    } catch (error) {
      throw invalid(operation, messageOf(error));
    }
  }

  /** Times one call, checks its answer, and bounds its error. */
  async function call<Result>(
    operation: string,
    schema: z.ZodType<Result>,
    invoke: () => Promise<unknown>,
  ): Promise<Result> {
    admit();
    const began = clock.monotonic();
    let errorKind: Parameters<CallObserver>[2];
    try {
      return parse(operation, schema, await invoke());
    } catch (thrown) {
      const error = explained(thrown, operation, label);
      errorKind =
        error instanceof PermanentError ? 'permanent' : error instanceof Throttled ? 'throttled' : 'passing';
      // The caller of a create removes the user data from its error, and needs the whole message for that.
      throw operation === 'create' ? error : boundedError(error);
    } finally {
      observer(operation, (clock.monotonic() - began) / 1_000, errorKind);
    }
  }

  async function get(uid: string, id: string): Promise<unknown> {
    const answer = await provider.get(uid, id);
    if (answer === NOT_FOUND) return undefined;
    if (!isMapping(answer)) throw invalid('get', 'it must return an instance or NOT_FOUND');
    if (answer.uid !== uid || answer.id !== id) {
      throw invalid('get', 'it must return the uid and id that it was given');
    }
    return answer;
  }

  const ignored = z.unknown().transform((): void => {});
  const [found, anyText, tags] = [instance.optional(), z.string(), z.array(z.string())];
  const reason = anyText.optional();
  return {
    readLagMs: provider.readLagMs,
    callTimeoutMs: provider.callTimeoutMs,
    accountId: () => call('accountId', text, () => provider.accountId()),
    create: (request) => call('create', text, () => provider.create(request)),
    start: (seen) => call('start', ignored, () => provider.start(seen)),
    get: (uid, id) => call('get', found, () => get(uid, id)).then((own) => own && boundedInstance(own)),
    list: () => call('list', instances, () => provider.list()).then((all) => all.map(boundedInstance)),
    destroy: (seen, proof) => call('destroy', ignored, () => provider.destroy(seen, proof)),
    log: provider.log && ((seen) => call('log', anyText, () => provider.log!(seen))),
    notices: provider.notices && ((seen) => call('notices', notices, () => provider.notices!(seen))),
    powerOn: provider.powerOn && ((seen) => call('powerOn', ignored, () => provider.powerOn!(seen))),
    reboot: provider.reboot && ((seen) => call('reboot', ignored, () => provider.reboot!(seen))),
    startScript:
      provider.startScript &&
      ((...given) => call('startScript', ignored, () => provider.startScript!(...given))),
    scriptState:
      provider.scriptState &&
      ((...given) => call('scriptState', scriptState, () => provider.scriptState!(...given))),
    offersAddress:
      provider.offersAddress &&
      ((...given) => call('offersAddress', z.boolean(), () => provider.offersAddress!(...given))),
    readFiles:
      provider.readFiles && ((...given) => call('readFiles', tags, () => provider.readFiles!(...given))),
    discover:
      provider.discover &&
      ((id) =>
        call('discover', discovered, () => provider.discover!(id)).then((all) => all.map(boundedInstance))),
    adopt: provider.adopt && ((request) => call('adopt', ignored, () => provider.adopt!(request))),
    release: provider.release && ((uid, id) => call('release', ignored, () => provider.release!(uid, id))),
    pendingCreate:
      provider.pendingCreate &&
      ((since) => call('pendingCreate', reason, () => provider.pendingCreate!(since))),
    otherInstallations:
      provider.otherInstallations &&
      (() => call('otherInstallations', tags, () => provider.otherInstallations!())),
    diagnose: provider.diagnose && (() => call('diagnose', anyText, () => provider.diagnose!())),
  };
}

/** Names the provider in an error that is a fault of its code, because such a message alone would point nowhere. */
function explained(error: unknown, operation: string, label: string): unknown {
  if (error instanceof PermanentError && !PERMANENT_REASONS.includes(error.reason)) {
    return new PermanentError(
      'ProviderRejected',
      `${label} failed in ${operation}: ${error.message || error.reason}`,
    );
  }
  const isBug =
    !types.isNativeError(error) ||
    ['TypeError', 'ReferenceError', 'SyntaxError', 'RangeError'].includes(error.name);
  return isBug ? new Error(`${label} failed in ${operation}: ${messageOf(error)}`) : error;
}
