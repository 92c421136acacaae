// The event loop of the simulation. Nothing happens but what a timer of this loop sets off, so a seed decides it all.
import { setImmediate as realImmediate } from 'node:timers';
import { AsyncLocalStorage, currentFrame, type Frame, inFrame } from './context';
import type { Process } from './process';
import { Random } from './random';
import { Timer, TimerQueue } from './timers';

export const SECOND = 1_000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const EPOCH = Date.UTC(2030, 0, 1);

/** After a change in the world, Tenure's quick loops have had a round within this time. The others go by the clock. */
const NOTICED_WITHIN_MS = 3 * SECOND;

/** The loops get this long to run after each stride of quiet time. */
const WAKING_MS = 1_200;

/** A stride takes this many times as long as it has been quiet, within these bounds. */
const STRIDE = { factor: 2, shortestMs: 5 * SECOND, longestMs: 4 * DAY };

/** About how much time is played while so much quiet time passes. */
export function playedToSkip(ms: number) {
  let strides = Math.ceil(ms / STRIDE.longestMs);
  for (let quietMs = STRIDE.shortestMs; quietMs < Math.min(ms, STRIDE.longestMs); strides++) {
    quietMs *= 1 + STRIDE.factor;
  }
  return NOTICED_WITHIN_MS + strides * WAKING_MS;
}

/** More events than this at one instant are a loop that never waits. */
const EVENTS_AN_INSTANT = 200_000;

/** The process that the current code is part of. The world and the people have none. */
export const processes = new AsyncLocalStorage<Process>();

/** Runs the callbacks of settled promises, and of `nextTick`, until there are none. Node's own loop calls the same. */
export const settle = (process as unknown as { _tickCallback: () => void })._tickCallback;

/**
 * It has two kinds of timers. An appointment is kept by the calendar: a workflow's timer, a boot, a person's next step.
 * A process's own timers, which pace its polls and bound its calls, count only the time that is played. When nothing has
 * changed for a while, those polls can find nothing new, so the time up to the next appointment is skipped. To a process
 * that is as if its clock had been set forward between two calls.
 */
class Kernel {
  now = EPOCH;
  random = new Random('');
  events = 0;
  /** How much of the time so far was skipped. */
  skippedMs = 0;
  skipsQuietTime = true;
  /** After this many events, whatever is still awaited is taken to go on for ever. */
  mostEvents = Infinity;
  private appointments = new TimerQueue();
  private ownTimers = new TimerQueue();
  private awakeUntil = 0;
  private changedAt = EPOCH;
  private strideBeganAt = EPOCH;
  private skipEndedAt = 0;
  private eventsBeforeNow = 0;
  private awaited = 0;
  private isRunning = false;
  private tickErrors: unknown[] = [];
  private onStuck = new Set<(error: unknown) => void>();

  /** Forgets every timer, and so everything that was running. */
  begin(seed: string) {
    Object.assign(this, new Kernel(), { random: new Random(seed).fork('kernel') });
  }

  get elapsedMs() {
    return this.now - EPOCH;
  }

  /** Makes an appointment. */
  after(ms: number, run: () => void, frame = currentFrame()) {
    return this.appointments.add(new Timer(this.now + Math.max(0, Math.ceil(ms)), run, frame));
  }

  /** Sets a timer that counts only the time that is played. */
  afterPlayed(ms: number, run: () => void, frame = currentFrame()) {
    return this.ownTimers.add(new Timer(this.played + Math.max(0, Math.ceil(ms)), run, frame));
  }

  sleep(ms: number) {
    return new Promise<void>((resolve) => this.after(ms, resolve));
  }

  get played() {
    return this.now - this.skippedMs;
  }

  /** Whether the processes may not have had their turn since the last skip. */
  get isWaking() {
    return this.now < this.skipEndedAt + WAKING_MS;
  }

  /** Plays at least this much of the coming time. */
  stayAwake(ms: number) {
    this.awakeUntil = Math.max(this.awakeUntil, this.now + ms);
  }

  /** Call it for anything that Tenure may notice and act on. */
  changed() {
    this.changedAt = this.now;
    this.strideBeganAt = this.now + NOTICED_WITHIN_MS;
    this.stayAwake(NOTICED_WITHIN_MS);
  }

  /** Runs the simulation for as long as the work takes. Between two such calls, time stands still. */
  run<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      const end =
        <Value>(finish: (value: Value) => void) =>
        (value: Value) => {
          if (this.onStuck.delete(fail)) this.awaited--;
          // The caller goes on only when the loop has returned, so that Node's own loop gets its turn.
          realImmediate(() => finish(value));
        };
      const fail = end(reject);
      this.awaited++;
      this.onStuck.add(fail);
      this.after(0, () => void (async () => work())().then(end(resolve), fail), NO_FRAME);
      if (!this.isRunning) realImmediate(() => this.loop());
    });
  }

  /**
   * Runs a callback of `nextTick`. An error that left {@link settle} would leave Node's stack of async contexts
   * unbalanced, which aborts the process. So it is thrown when the event has ended.
   */
  runTick(run: () => void) {
    try {
      run();
    } catch (error) {
      if (!this.isRunning) throw error;
      this.tickErrors.push(error);
    }
  }

  private loop() {
    if (this.isRunning) return;
    this.isRunning = true;
    try {
      while (this.awaited > 0) this.step();
    } catch (error) {
      for (const fail of this.onStuck) fail(error);
    } finally {
      this.isRunning = false;
    }
  }

  private step() {
    const [appointment, own] = [this.appointments.next, this.ownTimers.next];
    if (!appointment && !own) throw new Error('The simulation waits for something that nothing will do.');
    const [appointedAt, ownAt] = [appointment?.dueAt ?? Infinity, (own?.dueAt ?? Infinity) + this.skippedMs];
    if (this.skipsQuietTime && ownAt > this.awakeUntil && ownAt > this.now && this.skipTowards(appointedAt)) {
      return;
    }

    const isOwn = ownAt < appointedAt || (ownAt === appointedAt && own!.order < appointment!.order);
    const { run, frame } = isOwn ? own! : appointment!;
    (isOwn ? this.ownTimers : this.appointments).dropFirst();
    const dueAt = Math.min(ownAt, appointedAt);
    if (dueAt > this.now) [this.now, this.eventsBeforeNow] = [dueAt, this.events];
    if (++this.events - this.eventsBeforeNow > EVENTS_AN_INSTANT) throw new Error('A loop never waits.');

    if (this.events > this.mostEvents) throw new Error(`It has not ended within ${this.mostEvents} events.`);

    const process = processes.getStore(frame ?? NO_FRAME);
    if (process && !process.isAlive) return;
    if (process?.isFrozen) return void this.after(process.frozenUntil - this.now, run!, frame);
    inFrame(frame, run!);
    settle();
    if (this.tickErrors.length > 0) throw this.tickErrors.splice(0)[0];
  }

  /** An appointment ends a skip, but only the end of a stride has the loops run. */
  private skipTowards(appointedAt: number) {
    const from = Math.max(this.now, this.awakeUntil);
    const quietMs = this.strideBeganAt - this.changedAt;
    const strideMs = Math.min(STRIDE.longestMs, Math.max(STRIDE.shortestMs, quietMs * STRIDE.factor));
    const strideEndsAt = Math.max(from, this.strideBeganAt + strideMs);
    const to = Math.min(strideEndsAt, appointedAt);
    if (to <= from && to < strideEndsAt) return false;
    this.skippedMs += to - from;
    this.now = this.skipEndedAt = to;
    this.awakeUntil = to === strideEndsAt ? (this.strideBeganAt = to + WAKING_MS) : to;
    return true;
  }
}

/** The frame of code that is part of no process. */
export const NO_FRAME: Frame = [];

export const kernel = new Kernel();
