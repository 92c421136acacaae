import { waitWhilePaused } from '../runtime/pause';

/** Knows whether the installation's pause has refused the pool's last action, and wakes the pool when that is over. */
export class PoolPause {
  isHeldUp = false;
  private isWaiting = false;

  constructor(
    private readonly name: string,
    private readonly wake: () => void,
  ) {}

  onRefused(): void {
    this.isHeldUp = true;
    if (this.isWaiting) return;
    this.isWaiting = true;
    const onOver = (): void => {
      this.isHeldUp = this.isWaiting = false;
      this.wake();
    };
    waitWhilePaused({ kind: 'pool', name: this.name }).then(onOver, onOver);
  }
}
