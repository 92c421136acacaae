import type { Client } from '@temporalio/client';
import type { Clock } from '../io/clock';
import { SharedPoll } from '../io/shared-poll';
import { TenureError } from '../model/problem';
import type { Pause, PauseState, Restore } from '../model/stored/installation';
import { describe } from './executions';
import * as definitions from './stored/definitions';
import { REPLACE, StoredWorkflows } from './stored/workflows';

/**
 * A process acts on what it has read for this long, counted from the start of the read, and a write takes as long to
 * return. So a pause holds in every process by then, although most activities read nothing.
 */
const GOOD_FOR_MS = 1_000;
const DEADLINE_MS = 10_000;

/** An export has stopped its installation, so its import has lost nothing. */
const rewoundAt = (pause: Pause | undefined): string | undefined =>
  pause?.restore?.isExport ? undefined : pause?.restore?.time;

/** The `pause` workflow. Each read returns nothing if the installation is not paused, and throws if Temporal gives no answer. */
export class PauseStore {
  private latest?: { pause: Pause | undefined; at: number };
  private readonly poll: SharedPoll<{ pause: Pause | undefined; at: number }>;
  /** Shares {@link lastRestore} among callers who come in crowds. */
  readonly lastRestores: SharedPoll<string | undefined>;

  private readonly workflow: StoredWorkflows<PauseState, []>;

  constructor(
    private readonly client: Client,
    private readonly clock: Clock,
  ) {
    this.poll = new SharedPoll(async () => {
      const at = clock.monotonic();
      // The read has its own deadline, because callers share it.
      const pause = await this.client.withAbortSignal(clock.timeout(DEADLINE_MS), () => this.read());
      return (this.latest = { pause, at });
    }, clock);
    this.lastRestores = new SharedPoll(
      () => client.withAbortSignal(clock.timeout(DEADLINE_MS), () => this.lastRestore()),
      clock,
    );
    this.workflow = new StoredWorkflows(client, definitions.pause, clock);
  }

  async read(): Promise<Pause | undefined> {
    return (await this.workflow.read().catch((error: unknown) => this.assumeWorst(error)))?.pause;
  }

  /** When the records last went back in time, also after a resume, for as long as Temporal retains that. */
  async lastRestore(): Promise<string | undefined> {
    const { pause, restoredAt }: PauseState =
      (await this.workflow.latest().then(
        (latest) => latest?.state,
        (error: unknown) => this.assumeWorst(error),
      )) ?? {};
    return rewoundAt(pause) ?? restoredAt;
  }

  /** Like {@link read}, for callers that ask often. */
  async current(): Promise<Pause | undefined> {
    const { latest } = this;
    return (latest && this.clock.monotonic() - latest.at < GOOD_FOR_MS ? latest : await this.poll.next(0))
      .pause;
  }

  /** It replaces the workflow, so it needs no Temporal worker. Without reasons, it resumes. */
  async write(pause: Pause | undefined): Promise<void> {
    const restoredAt = rewoundAt(pause) ?? (await this.lastRestore());
    const stored = pause && { requested: pause.requested, restore: pause.restore };
    await this.workflow.start([], { pause: stored, restoredAt }, REPLACE);
    await this.clock.sleep(GOOD_FOR_MS);
  }

  /** Pauses until the records have been compared with the platforms. `earlier` is the pause that they were saved in. */
  markRestored(earlier: Pause | undefined, { isExport }: Pick<Restore, 'isExport'> = {}): Promise<void> {
    return this.write({
      requested: earlier?.requested,
      restore: { time: new Date(this.clock.now()).toISOString(), isExport: isExport && !earlier?.restore },
    });
  }

  /**
   * A record that cannot be read counts as the pause that holds up the most, and that only a person ends. No restore that
   * it may tell of is later than the start of its run.
   */
  private async assumeWorst(error: unknown): Promise<{ pause: Pause }> {
    const run =
      error instanceof TenureError && (await describe(this.client, definitions.pause.id(), this.clock));
    if (!run) throw error;
    const time = run.startTime.toISOString();
    return {
      pause: {
        requested: { by: 'Tenure', time },
        restore: { time, differs: true },
        unreadable: error.message,
      },
    };
  }
}
