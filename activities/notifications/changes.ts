// Compares the records with what a receiver has been told, and says what it has to be told now.
import { createHash } from 'node:crypto';
import { redact } from '../../io/sanitize';
import type { Work } from '../../model/notifications/endings';
import { MESSAGE_LENGTH } from '../../model/notifications/failures';
import type { Problem } from '../../model/notifications/problems';
import { isWanted, type ReceiverSettings } from '../../model/notifications/schema';
import { isProblem, PROBLEMS, resolutionOf, wordsFor } from '../../model/notifications/types';
import type { FailedMachine, Notification, Outbox, Subject, Told } from '../../model/stored/notifications';
import { shortened } from '../../model/text';

export const FAILED = 'tenure.machine.failed';

export const digestOf = (...parts: string[]): string =>
  createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 32);

export const keyOf = (type: string, { name, uid }: Subject): string => `${type} ${uid ?? name}`;

export const failureKey = (subject: Subject, time: string): string => `${keyOf(FAILED, subject)} ${time}`;

export interface Change {
  key: string;
  told: Told | null;
  notification?: Notification;
}

/**
 * Collects the changes of one look at the records, in the order in which the receiver is to get them. The ID of a failure
 * or of an ending follows from its record, so it stays the same if a restore has it found again.
 */
export class Changes {
  readonly list: Change[] = [];
  private readonly told: Outbox['told'];

  constructor(
    private readonly outbox: Outbox,
    private readonly settings: ReceiverSettings,
    private readonly now: number,
  ) {
    this.told = { ...outbox.told };
  }

  /** The failures that the receiver has been told of, and that have not passed for all that it knows. */
  get openFailures(): [key: string, told: Told][] {
    return Object.entries(this.told).filter(([, { type, passedAt }]) => type === FAILED && !passedAt);
  }

  /** `current` has the keys of the failures that machines are in now, which count however old they are. */
  addFailures(machines: FailedMachine[], current: Set<string>): void {
    const found = machines
      .filter(({ subject }) => isWanted(this.settings, FAILED, subject.cluster))
      .flatMap(({ subject, failures }) =>
        failures.map((failure) => ({ ...failure, subject, key: failureKey(subject, failure.time) })),
      )
      .filter(({ key, time }) => current.has(key) || Date.parse(time) >= this.outbox.horizon)
      .sort((one, other) => Date.parse(one.time) - Date.parse(other.time));
    const latest = new Map(this.openFailures.map(([key, { subject }]) => [subject.name, key]));
    for (const { key, subject, time, reason, message } of found) {
      if (this.told[key]) continue;
      // A name has one failure at a time. A receiver that goes by the subject must hear the end of the earlier one first.
      const earlier = latest.get(subject.name);
      if (earlier && this.told[earlier]!.time! < time) this.resolve(earlier);
      latest.set(subject.name, key);
      this.add(key, { type: FAILED, subject, time }, { id: digestOf(key, time), time, reason, message });
    }
  }

  /** `since` is when the problem began, or else when it was first seen. */
  addProblem({ type, subject, message, reason, isFinal, afterMs }: Problem, since: number): void {
    const key = keyOf(type, subject);
    const isDue = isFinal ?? this.now - since >= (afterMs ?? PROBLEMS[type].afterMs);
    if (this.told[key] || !isDue || !isWanted(this.settings, type, subject.cluster)) return;
    for (const other of this.namesakesOf(type, subject)) this.resolve(other);
    // A step can be stuck twice since its one start, so the time of the report tells the two apart.
    const time = new Date(this.now).toISOString();
    this.add(
      key,
      { type, subject, time },
      { id: digestOf(key, time), time: new Date(since).toISOString(), reason, message },
    );
  }

  addWork({ type, subject, goal, isOver, from, message }: Work): void {
    const key = keyOf(type, subject);
    if (!isWanted(this.settings, type, subject.cluster)) return;
    if (isOver && (this.told[key]?.reached ?? from) !== goal) {
      const time = new Date(this.now).toISOString();
      this.add(key, { type, subject, reached: goal }, { id: digestOf(key, goal), time, message });
    } else if (!this.told[key]) this.add(key, { type, subject, reached: from });
  }

  /** Takes note that a problem has passed, or that a resource on which there was work has gone. */
  resolve(key: string): void {
    const told = this.told[key]!;
    const { type, subject, time } = told;
    this.add(key, type === FAILED ? { ...told, passedAt: this.now } : null);
    if (!isProblem(type) || !isWanted(this.settings, resolutionOf(type), subject.cluster)) return;
    const id = digestOf(key, time!);
    this.list.at(-1)!.notification = {
      id: digestOf(id),
      type: resolutionOf(type),
      time: new Date(this.now).toISOString(),
      subject,
      message:
        type === 'tenure.orphan.found' ? 'It is no longer an orphan.' : `It is no longer ${wordsFor(type)}.`,
      resolves: { id, type },
    };
  }

  /** No look finds a failure again that has passed before the horizon. */
  forgetOldFailures(): void {
    const { horizon } = this.outbox;
    for (const [key, { time, passedAt }] of Object.entries(this.told)) {
      if (passedAt && Math.max(passedAt, Date.parse(time!)) < horizon) this.add(key, null);
    }
  }

  /** The keys of this problem on earlier resources of this name. */
  private namesakesOf(type: string, { name }: Subject): string[] {
    return Object.entries(this.outbox.told).flatMap(([key, told]) =>
      told.subject.name === name && told.type === type && this.told[key] ? key : [],
    );
  }

  private add(key: string, told: Told | null, news?: Omit<Notification, 'type' | 'subject'>): void {
    if (told) this.told[key] = told;
    else delete this.told[key];
    const notification = news && {
      ...news,
      type: told!.type,
      subject: told!.subject,
      message: shortened(redact(news.message), MESSAGE_LENGTH),
    };
    this.list.push({ key, told, notification });
  }
}
