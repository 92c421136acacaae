import pLimit from 'p-limit';
import { mayBeAmong } from '../../model/kinds/unreadable';
import { workIn } from '../../model/notifications/endings';
import { failedSince } from '../../model/notifications/failures';
import type { ReceiverSettings } from '../../model/notifications/schema';
import { kindOf } from '../../model/notifications/types';
import type { Told } from '../../model/stored/notifications';
import type { Store } from '../../store';
import { ignoreUnreadable } from '../../store/unreadable';
import { Changes, FAILED, keyOf } from './changes';
import type { Failures, Lookout } from './lookout';
import type { OpenOutbox } from './open-outbox';

/**
 * A failure can be listed late, most of all after an outage of Temporal. So every so often all the deletes since the
 * horizon are read, and the horizon moves on only after several such reads, however much time has passed between them.
 */
const WIDE = { everyMs: 30_000, reads: 4, lateMs: 120_000 };

/** A problem has passed once it has been absent for this long, so that neither a flap nor a gap in a list ends it. */
const PASSED_AFTER_MS = 5_000;

/** Each failure that seems to have passed takes a read of its own, and new failures wait behind those. */
const CHECKS = { aRound: 100, atOnce: 16 };

/** Puts what is new in the records into one receiver's outbox. */
export class Collector {
  private readonly oneAtATime = pLimit(1);
  private readonly wideReads: number[] = [];
  private readonly absentSince = new Map<string, number>();

  constructor(
    private readonly store: Store,
    private readonly lookout: Lookout,
    private readonly outbox: OpenOutbox,
  ) {}

  async collectFailures(settings: ReceiverSettings): Promise<void> {
    const failures = await this.lookout.failures();
    const now = this.store.clock.now();
    const isWide = now - (this.wideReads.at(-1) ?? 0) >= WIDE.everyMs;
    const { horizon, imported = [] } = this.outbox.state;
    const deleted = isWide ? await this.store.notifications.failedAndDeleted(horizon) : undefined;
    const earlier = deleted ? [...imported, ...deleted.machines] : [];
    await this.append(settings, async (changes) => {
      changes.addFailures([...earlier, ...failures.machines], failures.current);
      await this.resolvePassed(changes, failures);
      changes.forgetOldFailures();
    });
    if (!deleted) return;
    // The horizon does not pass a failure that cannot be read, so that a release that can read it still finds it.
    if (deleted.error) this.wideReads.length = 0;
    this.wideReads.push(now);
    if (this.wideReads.length > WIDE.reads) this.outbox.moveHorizon(this.wideReads.shift()! - WIDE.lateMs);
  }

  async collectTheRest(settings: ReceiverSettings): Promise<void> {
    const survey = await this.lookout.survey();
    await this.append(settings, (changes) => {
      const { told, horizon } = this.outbox.state;
      const work = workIn(survey, horizon);
      const present = new Set([
        ...survey.problems.keys(),
        ...work.map((each) => keyOf(each.type, each.subject)),
      ]);
      // What cannot be read may still have its problem, which the same problem of a namesake would resolve too.
      const isSurveyed = ({ type, subject }: Told): boolean =>
        type !== FAILED && !mayBeAmong(survey.unreadable, kindOf(type), subject.name);
      const absent = Object.keys(told).filter((key) => isSurveyed(told[key]!) && !present.has(key));
      for (const key of this.longAbsent(absent)) changes.resolve(key);
      for (const { problem, since } of survey.problems.values()) {
        if (isSurveyed(problem)) changes.addProblem(problem, since);
      }
      for (const each of work) changes.addWork(each);
    });
  }

  private append(settings: ReceiverSettings, find: (changes: Changes) => unknown): Promise<void> {
    return this.oneAtATime(async () => {
      // If another attempt has written a batch in the meantime, what is new has to be worked out again.
      for (let isStored = false; !isStored;) {
        const changes = new Changes(this.outbox.state, settings, this.store.clock.now());
        await find(changes);
        isStored = await this.outbox.append(changes.list);
      }
    });
  }

  /** A list can lag or skip a machine, so only its own record shows that a failure has passed. */
  private async resolvePassed(changes: Changes, { current, unreadable }: Failures): Promise<void> {
    const { told } = this.outbox.state;
    // A failure that has just been found is not held up by its check. Those that cannot be read would use up every round's checks.
    const doubtful = changes.openFailures.filter(
      ([key, { subject }]) => told[key] && !current.has(key) && !unreadable.has(subject.name),
    );
    const limit = pLimit(CHECKS.atOnce);
    const passed = await Promise.all(
      doubtful.slice(0, CHECKS.aRound).map(([key, { subject, time }]) =>
        limit(async () => {
          const holders = await this.store.machines.holders(subject.name).catch(ignoreUnreadable);
          if (!holders) return [];
          return failedSince(holders.find(({ metadata }) => metadata.uid === subject.uid)) === time
            ? []
            : [key];
        }),
      ),
    );
    for (const key of passed.flat()) changes.resolve(key);
  }

  private longAbsent(absent: string[]): string[] {
    const now = this.store.clock.now();
    const since = absent.map((key) => [key, this.absentSince.get(key) ?? now] as const);
    this.absentSince.clear();
    for (const [key, time] of since) this.absentSince.set(key, time);
    return since.flatMap(([key, time]) => (now - time >= PASSED_AFTER_MS ? key : []));
  }
}
