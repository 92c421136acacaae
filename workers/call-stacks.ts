// For the Call Stack in the Temporal UI, the SDK formats a stack trace for every promise that a workflow makes, and looks
// each frame up in the source map. That takes more time than the workflows themselves. This takes a trace only where a
// workflow begins to wait, and formats it when somebody asks for it.
import { promiseHooks } from 'node:v8';
import { cutoffStackTrace } from '@temporalio/common';
import { globalHandlers } from '@temporalio/worker/lib/workflow/vm-shared';

interface Stack {
  formatted: string;
  structured: unknown[];
}

/** What the SDK's query `__stack_trace` reads. It shows the promises that no other is waiting for. */
interface PromiseStacks {
  /** It has every promise that is pending. */
  childToParent: Map<Promise<unknown>, Promise<unknown>[]>;
  promiseToStack: Map<Promise<unknown>, Stack>;
}

/** The globals of the context in which a promise was made. */
interface Realm {
  Error: ErrorConstructor;
  __TEMPORAL_ACTIVATOR__?: { promiseStackStore: PromiseStacks };
}

class LazyStack implements Stack {
  private stack?: Stack;

  constructor(private readonly trace: Error) {}

  get formatted(): string {
    return this.read().formatted;
  }

  get structured(): unknown[] {
    return this.read().structured;
  }

  /** V8 formats a trace when it is first read, and the SDK then leaves the frames behind. The first is the hook's own. */
  private read(): Stack {
    return (this.stack ??= {
      formatted: cutoffStackTrace(
        this.trace.stack?.replace(/^Error\n.*\n(.*node:internal\/promise_hooks.*\n)?/, ''),
      ),
      structured: globalHandlers.currentStackTrace?.slice(1) ?? [],
    });
  }
}

/** Call it in the workflows' thread, before the SDK would install its own hooks. */
export function traceOnlyWaits(): void {
  const realms = new WeakMap<object, Realm>();
  const realmOf = ({ constructor }: Promise<unknown>): Realm => {
    if (!realms.has(constructor)) {
      const functionOfRealm = constructor.constructor as (body: string) => () => Realm;
      realms.set(constructor, functionOfRealm('return globalThis')());
    }
    return realms.get(constructor)!;
  };

  function init(promise: Promise<unknown>, parent: Promise<unknown> | undefined): void {
    const realm = realmOf(promise);
    const stacks = realm.__TEMPORAL_ACTIVATOR__?.promiseStackStore;
    if (!stacks || promise === parent) return;
    const waits = parent !== undefined && stacks.childToParent.has(parent);
    stacks.childToParent.set(promise, waits ? [parent] : []);
    if (waits) stacks.promiseToStack.set(promise, new LazyStack(new realm.Error()));
  }

  function settled(promise: Promise<unknown>): void {
    const stacks = realmOf(promise).__TEMPORAL_ACTIVATOR__?.promiseStackStore;
    stacks?.childToParent.delete(promise);
    stacks?.promiseToStack.delete(promise);
  }

  Object.assign(globalHandlers, {
    setPromiseHook() {
      promiseHooks.createHook({ init, settled });
      globalHandlers.promiseHookInstalled = true;
    },
  });
}
