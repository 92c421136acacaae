import { CancellationScope, sleep } from '@temporalio/workflow';
import { formatDuration } from '../model/duration';

/** A timeout that can be stopped and started afresh. */
export class Countdown {
  expired = false;
  private endsAt = Infinity;
  private timer?: CancellationScope;

  get running(): boolean {
    return this.endsAt !== Infinity;
  }

  get remainingMs(): number {
    return this.endsAt - Date.now();
  }

  start(durationMs: number, purpose: string): void {
    this.stop();
    this.endsAt = Date.now() + durationMs;
    // The timer must outlive the step that happens to start it.
    void CancellationScope.nonCancellable(async () => {
      const timer = (this.timer = new CancellationScope());
      await timer.run(() =>
        sleep(durationMs, { summary: `${formatDuration(durationMs)} for the ${purpose}` }),
      );
      if (this.timer === timer) this.expired = true;
    }).catch(() => {});
  }

  stop(): void {
    this.timer?.cancel();
    this.timer = undefined;
    this.endsAt = Infinity;
    this.expired = false;
  }
}
