import { CancellationScope, sleep } from '@temporalio/workflow';
import { formatDuration } from '../../model/duration';
import type { Downtime } from './downtime';

/** A timeout that can be stopped and restarted. It is extended by the time for which no Temporal worker was running. */
export class ExtendableTimeout {
  expired = false;
  private endsAt = Infinity;
  private timer?: CancellationScope;

  constructor(private readonly downtime: Downtime) {}

  get running(): boolean {
    return this.endsAt !== Infinity;
  }

  get remainingMs(): number {
    return this.endsAt - Date.now();
  }

  start(durationMs: number, purpose: string, onExtended?: () => void): void {
    this.stop();
    const startedAt = Date.now();
    const endsAt = (this.endsAt = startedAt + durationMs);
    // The timer must outlive the step that happens to start it.
    void CancellationScope.nonCancellable(async () => {
      const timer = (this.timer = new CancellationScope());
      await timer.run(() =>
        sleep(durationMs, { summary: `${formatDuration(durationMs)} for the ${purpose}` }),
      );
      if (this.timer !== timer) return;
      const extensionMs = this.downtime.extensionOf(startedAt, endsAt);
      this.expired = extensionMs === 0;
      if (this.expired) return;
      this.start(extensionMs, purpose, onExtended);
      onExtended?.();
    }).catch(() => {});
  }

  stop(): void {
    this.timer?.cancel();
    this.timer = undefined;
    this.endsAt = Infinity;
    this.expired = false;
  }
}
