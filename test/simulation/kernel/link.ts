import { kernel, NO_FRAME, processes, SECOND } from '.';
import type { Signal } from './abort';
import { currentFrame, inFrame } from './context';
import type { Process } from './process';

/** How likely each mishap is for one call. */
export interface Mishaps {
  /** The call is carried out, and its caller gets an error. */
  lostReply: number;
  /** The call or its reply takes up to some seconds, so that others overtake it. */
  slow: number;
  /** The caller gets an error, and the call is carried out up to `longestLateMs` afterwards. */
  late: number;
}

const NO_MISHAPS: Mishaps = { lostReply: 0, slow: 0, late: 0 };
const SLOWEST_MS = 3 * SECOND;

export const networkError = (code: string, message: string) =>
  Object.assign(new Error(`${message} ${code}`), { code });

/** The network between a server and its callers. */
export class Link {
  /** A server that is `refusing` has its port closed. One that is `silent` lets its callers wait. */
  state: 'up' | 'refusing' | 'silent' = 'up';
  mishaps = NO_MISHAPS;
  longestLateMs = 5 * SECOND;
  /** The processes for which it is silent, whatever its state. */
  readonly cutOff = new Set<Process>();

  /** When a call has last been held back, to be carried out late. It is in played time. */
  heldBackAt = -Infinity;
  /** When its last outage has begun, by the calendar. */
  awayAt = Infinity;
  /** When its last outage has ended, in played time. */
  backAt = -Infinity;

  /** With `isKeptAlive`, the callers send pings, as gRPC does, and give up a connection that has gone silent. */
  constructor(
    private readonly longestMs = 4,
    private readonly isKeptAlive = false,
  ) {}

  endMishaps() {
    this.mishaps = NO_MISHAPS;
  }

  heal() {
    this.endMishaps();
    this.cutOff.clear();
    this.set('up');
  }

  set(state: Link['state']) {
    if (this.state !== 'up' && state === 'up') this.backAt = kernel.played;
    if (this.state === 'up' && state !== 'up') this.awayAt = kernel.now;
    this.state = state;
    kernel.changed();
  }

  reaches(process: Process | undefined) {
    return this.state === 'up' && !this.cutOff.has(process!);
  }

  /**
   * Has the server run `serve`, after the call's way there. Rejects with the signal's reason when that aborts. The call
   * arrives even then, and even if its caller has died. `serve` is given the calling process.
   */
  call<Result>(serve: (caller?: Process) => Result | Promise<Result>, signal?: AbortSignal): Promise<Result> {
    const [caller, frame, { random }] = [processes.getStore(), currentFrame(), kernel];
    // The mishaps are for Tenure's calls. The world's own parts, and whoever looks on, have none.
    const { lostReply, slow, late } = caller ? this.mishaps : NO_MISHAPS;
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const abort = () => reject(signal!.reason);
      signal?.addEventListener('abort', abort);

      const reply = (finish: () => void) => {
        const arrive = () => {
          signal?.removeEventListener('abort', abort);
          finish();
        };
        const ms = random.chance(slow) ? random.spread(10, SLOWEST_MS) : 0;
        if (ms === 0 && (caller?.isRunning ?? true)) return arrive();
        kernel.stayAwake(ms + 1);
        kernel.after(ms, arrive, frame ?? NO_FRAME);
      };
      const lose = () => reply(() => reject(networkError('ECONNRESET', 'read')));
      const carryOut = (answer: typeof reply) => {
        const succeed = (result: Result) => answer(() => resolve(result));
        const fail = (error: unknown) => answer(() => reject(error));
        try {
          const result = serve(caller);
          if (result instanceof Promise) result.then(succeed, fail);
          else succeed(result);
        } catch (error) {
          fail(error);
        }
      };

      const ms = random.chance(slow) ? random.spread(10, SLOWEST_MS) : random.between(1, this.longestMs);
      kernel.stayAwake(ms + 1);
      const arrive = () => {
        if (this.state === 'refusing') return reply(() => reject(networkError('ECONNREFUSED', 'connect')));
        if (!this.reaches(caller)) {
          inFrame(frame, () => (signal as unknown as Signal | undefined)?.keepByCalendar());
          // A connection that nothing else bounds is given up by the operating system in the end.
          if (!signal || this.isKeptAlive) {
            kernel.after(30 * SECOND, () => reject(networkError('ETIMEDOUT', 'connect')), frame);
          }
          return;
        }
        if (!random.chance(late)) return carryOut(random.chance(lostReply) ? lose : reply);
        lose();
        this.heldBackAt = kernel.played;
        kernel.after(random.spread(10, this.longestLateMs), () => carryOut(() => {}));
      };
      kernel.after(ms, arrive, NO_FRAME);
    });
  }
}

export const isNetworkError = (error: unknown) =>
  /^E(CONN|TIMED)/.test(String((error as { code?: unknown })?.code));
