// Puts the simulation's time and chance in the place of the computer's. Import this before anything else: libraries and
// workflows use the globals, and Temporal's SDK looks for its storages as it is loaded.
import { kernel, processes } from '.';
import { Controller, Signal } from './abort';
import { AsyncLocalStorage, AsyncResource, followPromises } from './context';
import { interval, timer } from './process';

/** It is set while a workflow's code runs, which has its own time and chance. */
const workflow = () => globalThis.__TEMPORAL_ACTIVATOR__;

const now = () => workflow()?.now ?? kernel.now + (processes.getStore()?.skewMs ?? 0);

const RealDate = Date;

function SimulatedDate(...args: []) {
  return args.length > 0 ? new RealDate(...args) : new RealDate(now());
}

type Callback = (...args: unknown[]) => void;
const close = (handle?: { close?(): void }) => handle?.close?.();
const { nextTick } = process;

Object.assign(globalThis, {
  Date: Object.assign(SimulatedDate, { now, parse: Date.parse, UTC: Date.UTC, prototype: Date.prototype }),
  setTimeout: (run: Callback, ms?: number, ...args: unknown[]) => timer(() => run(...args), ms),
  setInterval: interval,
  setImmediate: (run: Callback, ...args: unknown[]) => kernel.after(0, () => run(...args)),
  clearTimeout: close,
  clearInterval: close,
  clearImmediate: close,
  AbortController: Controller,
  AbortSignal: Signal,
  AsyncLocalStorage,
  [Symbol.for('__temporal_activity_context_storage__')]: new AsyncLocalStorage(),
});
Math.random = () => workflow()?.currentRandom() ?? kernel.random.fraction();
performance.now = () => kernel.now;
process.nextTick = (run: Callback, ...args: unknown[]) =>
  nextTick(AsyncResource.bind(() => kernel.runTick(() => run(...args))));

export const stopFollowingPromises = followPromises();
