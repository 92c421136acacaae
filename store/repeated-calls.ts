// The connection to Temporal repeats a call whose outcome it does not know. The earlier copy may still be on its way.
import { AsyncLocalStorage } from 'node:async_hooks';

const listeners = new AsyncLocalStorage<() => void>();

/** Calls `onRepeat` each time that one of the work's calls to Temporal is sent again. */
export function noticingRepeats<Result>(onRepeat: () => void, work: () => Result): Result {
  return listeners.run(onRepeat, work);
}

/** The connection asks for this as a call begins, because it sends the repeats from another asynchronous context. */
export function repeatListener(): (() => void) | undefined {
  return listeners.getStore();
}
