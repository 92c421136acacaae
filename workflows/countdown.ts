import { CancellationScope, sleep } from '@temporalio/workflow';

/** A timeout that can be stopped and started afresh. */
export class Countdown {
  expired = false;
  private endsAt = Infinity;
  private timer?: CancellationScope;

  constructor(private readonly summary: string) {}

  get running(): boolean {
    return this.endsAt !== Infinity;
  }

  get remainingMs(): number {
    return this.endsAt - Date.now();
  }

  start(durationMs: number): void {
    this.stop();
    this.endsAt = Date.now() + durationMs;
    // The timer must outlive the step that happens to start it.
    void CancellationScope.nonCancellable(async () => {
      const timer = (this.timer = new CancellationScope());
      await timer.run(() => sleep(durationMs, { summary: this.summary }));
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
