import { boundedError, boundedInstance } from './bounded';
import { PermanentError, type Provider, Throttled } from './provider';

export type CallObserver = (
  operation: string,
  seconds: number,
  errorKind?: 'permanent' | 'throttled' | 'passing',
) => void;

/** The same provider, which tells the observer of each operation, and whose words are bounded and hold no secret. */
export function measured(provider: Provider<unknown>, observer: CallObserver): Provider<unknown> {
  const timed = async <Result>(operation: string, call: () => Promise<Result>): Promise<Result> => {
    const began = performance.now();
    let errorKind: Parameters<CallObserver>[2];
    try {
      return await call();
    } catch (error) {
      errorKind =
        error instanceof PermanentError ? 'permanent' : error instanceof Throttled ? 'throttled' : 'passing';
      // A create's error is checked against its user data first, which needs it whole.
      throw operation === 'create' ? error : boundedError(error);
    } finally {
      observer(operation, (performance.now() - began) / 1_000, errorKind);
    }
  };
  return {
    readLagMs: provider.readLagMs,
    scope: () => timed('scope', () => provider.scope()),
    create: (request) => timed('create', () => provider.create(request)),
    start: (instance) => timed('start', () => provider.start(instance)),
    get: (uid, id) =>
      timed('get', () => provider.get(uid, id).then((found) => found && boundedInstance(found))),
    list: () => timed('list', () => provider.list().then((all) => all.map(boundedInstance))),
    destroy: (instance) => timed('destroy', () => provider.destroy(instance)),
    log: provider.log && ((instance) => timed('log', () => provider.log!(instance))),
    landing: provider.landing?.bind(provider),
    otherInstallations: provider.otherInstallations?.bind(provider),
    examine: provider.examine?.bind(provider),
  };
}
