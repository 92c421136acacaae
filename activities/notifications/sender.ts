import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { type Message, Refused, Webhook } from '../../io/webhook';
import { Backoff, backoffMs } from '../../model/backoff';
import { cloudEvent, slackMessage, subjectOf } from '../../model/notifications/formats';
import type { ReceiverSettings } from '../../model/notifications/schema';
import { messageOf } from '../../model/problem';
import type { Delivery, Notification } from '../../model/stored/notifications';
import type { Dependencies } from '../dependencies';
import { digestOf } from './changes';
import type { OpenOutbox } from './open-outbox';

const RETRIES = { firstMs: 1_000, longestMs: 30_000 };
const LONGEST_RETRY_AFTER_MS = 600_000;

/** The first message goes to a chat at once. While more follow, they are ever further apart, and each says more. */
const CHAT_PAUSES = { firstMs: 10_000, longestMs: 120_000, factor: 3 };

/** A parcel takes no further batch once it has this many notifications. A chat gets one message for each parcel. */
const PARCEL_SIZE = { json: 200, slack: 5_000 };
const SUBJECTS_AT_ONCE = 8;

/** The batches that are being delivered. A retry sends the same ones, so that a message keeps its ID. */
interface Parcel extends Pick<Delivery, 'next' | 'total'> {
  unsent: Set<Notification>;
}

/** Delivers one receiver's batches, in order. */
export class Sender {
  private parcel?: Parcel;
  private retry?: { at: number; settings: ReceiverSettings };
  private renewAt = 0;
  private readonly backoff = new Backoff(RETRIES);

  constructor(
    private readonly dependencies: Pick<Dependencies, 'store' | 'secrets' | 'log'>,
    private readonly outbox: OpenOutbox,
    private readonly installation: string,
    private readonly signal: AbortSignal,
  ) {}

  private get now(): number {
    return this.dependencies.store.clock.now();
  }

  isDue(settings: ReceiverSettings): boolean {
    const { next, delivery } = this.outbox.state;
    if (delivery.next >= next) return false;
    // Settings that have been corrected are tried at once.
    if (this.retry) return this.now >= this.retry.at || !isDeepStrictEqual(settings, this.retry.settings);
    const { last } = delivery;
    return settings.format !== 'slack' || !last || this.now >= last.at + backoffMs(CHAT_PAUSES, last.streak);
  }

  async deliver(settings: ReceiverSettings): Promise<void> {
    const { name, delivery } = this.outbox.state;
    const { log, store } = this.dependencies;
    const parcel = (this.parcel ??= await this.pack(settings));
    const isEmpty = parcel.unsent.size === 0;
    try {
      if (!isEmpty) await this.send(parcel.unsent, settings);
    } catch (error) {
      await this.noteFailure(error, settings);
      if (this.now >= this.renewAt) this.renewAt = await store.notifications.renewWaiting(this.outbox.state);
      return;
    }
    const last = isEmpty ? delivery.last : { at: this.now, streak: this.streakAfter(delivery) };
    await this.outbox.noteDelivery({ next: parcel.next, total: parcel.total, last });
    if (delivery.failing) log(`receiver ${name} is Ready`, { receiver: name });
    this.parcel = this.retry = undefined;
    this.backoff.reset();
  }

  private streakAfter({ last }: Delivery): number {
    return last && this.now - last.at < 2 * backoffMs(CHAT_PAUSES, last.streak) ? last.streak + 1 : 0;
  }

  private async noteFailure(error: unknown, settings: ReceiverSettings): Promise<void> {
    this.signal.throwIfAborted();
    const { name, delivery } = this.outbox.state;
    const askedMs = error instanceof Refused ? Math.min(error.retryAfterMs, LONGEST_RETRY_AFTER_MS) : 0;
    this.retry = { at: this.now + Math.max(askedMs, this.backoff.next()), settings };
    const message = messageOf(error);
    if (message === delivery.failing?.message) return;
    await this.outbox.noteDelivery({
      ...delivery,
      failing: { since: delivery.failing?.since ?? this.now, message },
    });
    this.dependencies.log(`receiver ${name} is Failing`, { receiver: name, cause: message });
  }

  private async pack({ format }: ReceiverSettings): Promise<Parcel> {
    const { state } = this.outbox;
    const parcel = {
      next: state.delivery.next,
      total: state.delivery.total,
      unsent: new Set<Notification>(),
    };
    let expired = 0;
    while (parcel.next < state.next && parcel.unsent.size < PARCEL_SIZE[format]) {
      const batch = await this.outbox.batch(parcel.next++);
      if (!batch) expired++;
      for (const notification of batch?.notifications ?? []) parcel.unsent.add(notification);
      parcel.total = batch?.total ?? parcel.total;
    }
    if (parcel.next === state.next) parcel.total = state.total;
    if (expired > 0) {
      this.dependencies.log(
        `receiver ${state.name} has missed notifications that Temporal no longer retains`,
        {
          receiver: state.name,
          batches: expired,
        },
      );
    }
    return parcel;
  }

  /** Takes what the receiver accepts out of `unsent`. */
  private async send(unsent: Set<Notification>, settings: ReceiverSettings): Promise<void> {
    const webhook = await Webhook.open(settings, this.dependencies.secrets);
    const post = (message: Message): Promise<void> => {
      this.signal.throwIfAborted();
      return webhook.post(message, this.dependencies.store.clock);
    };
    if (settings.format === 'slack') {
      const all = [...unsent];
      const body = JSON.stringify(slackMessage(all));
      await post({ id: digestOf(...all.map(({ id }) => id)), contentType: 'application/json', body });
      return unsent.clear();
    }

    const bySubject = new Map<string, Notification[]>();
    for (const each of unsent) {
      bySubject.set(subjectOf(each), [...(bySubject.get(subjectOf(each)) ?? []), each]);
    }
    const errors: unknown[] = [];
    const sendInOrder = async (notifications: Notification[]): Promise<void> => {
      for (const notification of notifications) {
        if (errors.length > 0) return;
        const body = JSON.stringify(cloudEvent(notification, this.installation));
        await post({ id: notification.id, contentType: 'application/cloudevents+json', body });
        unsent.delete(notification);
      }
    };
    const limit = pLimit(SUBJECTS_AT_ONCE);
    await Promise.all(
      [...bySubject.values()].map((own) =>
        limit(() => sendInOrder(own).catch((error: unknown) => void errors.push(error))),
      ),
    );
    if (errors.length > 0) throw errors[0];
  }
}
