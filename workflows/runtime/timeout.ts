import { CancellationScope, sleep } from '@temporalio/workflow';
import { formatDuration } from '../../model/duration';
import type { Downtime } from './downtime';

/** A timeout that can be stopped and restarted. It is extended by the time for which no Temporal worker was running. */
export class ExtendableTimeout {
  expired = false;
  private endsAt = Infinity;
  private timer?: CancellationScope;
  private restart?: () => Promise<void>;

  constructor(private readonly downtime: Downtime) {}

  get running(): boolean {
    return this.endsAt !== Infinity;
  }

  get remainingMs(): number {
    return this.endsAt - Date.now();
  }

  start(durationMs: number, purpose: string, onExtended?: () => unknown): void {
    this.restart = async () => {
      this.arm(durationMs, purpose, onExtended);
      await onExtended?.();
    };
    this.arm(durationMs, purpose, onExtended);
  }

  /** Stops it. The returned function starts it again in full, if it was running. */
  suspend(): () => Promise<void> {
    const restart = this.running ? this.restart : undefined;
    this.stop();
    return async () => restart?.();
  }

  private arm(durationMs: number, purpose: string, onExtended?: () => unknown): void {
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
      this.arm(extensionMs, purpose, onExtended);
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
