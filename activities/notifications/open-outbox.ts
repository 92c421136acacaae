import { applyToOutbox, type OutboxChange } from '../../model/notifications/outbox';
import type { Delivery, NotificationBatch, Outbox } from '../../model/stored/notifications';
import type { NotificationStore } from '../../store/notifications';
import type { Change } from './changes';

const CHANGES_A_BATCH = 200;

/** One signal weighs 1, and a batch also 1 for each hundred entries that its workflow then writes to its history again. */
const WEIGHT_A_ROUND = 100;

/**
 * An activity's copy of an outbox. A batch is written first, under a number that can be used only once, and then the
 * workflow is told. Whoever finds a number taken goes on from that batch, so a crash in between loses nothing.
 */
export class OpenOutbox {
  /** It is called when a batch has been added. */
  onAppend = (): void => {};
  private weight = 0;

  private constructor(
    private readonly store: NotificationStore,
    readonly state: Outbox,
  ) {}

  static async open(store: NotificationStore, name: string): Promise<OpenOutbox> {
    const state = await store.read(name);
    if (!state) throw new Error(`The receiver ${name} has no outbox.`);
    const outbox = new OpenOutbox(store, state);
    await outbox.catchUp();
    return outbox;
  }

  /** Whether the activity should return, so that its workflow can continue as new. */
  get hasFilledRound(): boolean {
    return this.weight >= WEIGHT_A_ROUND;
  }

  /** It is stored with the next batch. */
  moveHorizon(time: number): void {
    this.state.horizon = Math.max(this.state.horizon, time);
  }

  /** Returns false if another attempt's batch has come first. */
  async append(changes: Change[]): Promise<boolean> {
    const { state } = this;
    for (let start = 0; start < changes.length; start += CHANGES_A_BATCH) {
      const some = changes.slice(start, start + CHANGES_A_BATCH);
      const notifications = some.flatMap(({ notification }) => notification ?? []);
      const batch = {
        notifications,
        told: Object.fromEntries(some.map(({ key, told }) => [key, told])),
        horizon: state.horizon,
        total: state.total + notifications.length,
      };
      if (!(await this.store.writeBatch(state, state.next, batch))) {
        await this.catchUp();
        return false;
      }
      await this.take(batch);
    }
    return true;
  }

  /** Returns nothing if Temporal no longer retains it. */
  batch(number: number): Promise<NotificationBatch | undefined> {
    return this.store.readBatch(this.state, number);
  }

  noteDelivery(delivery: Delivery): Promise<void> {
    return this.change({ delivery });
  }

  private async catchUp(): Promise<void> {
    for (let batch; (batch = await this.batch(this.state.next));) await this.take(batch);
  }

  private async take({ told, horizon, total }: NotificationBatch): Promise<void> {
    await this.change({ number: this.state.next, batch: { told, horizon, total } });
    this.weight += Object.keys(this.state.told).length / 100;
    this.onAppend();
  }

  private async change(change: OutboxChange): Promise<void> {
    await this.store.change(this.state, change);
    applyToOutbox(this.state, change);
    this.weight++;
  }
}
