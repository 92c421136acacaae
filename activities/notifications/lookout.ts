import { SharedPoll } from '../../io/shared-poll';
import type { UnreadableResource } from '../../model/kinds/unreadable';
import { failedSince, failuresOf } from '../../model/notifications/failures';
import { type Problem, problemsIn, type Surveyed } from '../../model/notifications/problems';
import type { FailedMachine } from '../../model/stored/notifications';
import type { Store } from '../../store';
import { LOOP_PAUSE_MS, withOwnDeadline } from '../../store/visibility';
import { failureKey, keyOf } from './changes';

export interface Failures {
  machines: FailedMachine[];
  /** The keys of the failures that machines are in now. */
  current: Set<string>;
  /** The names of the machines that cannot be read. */
  unreadable: Set<string>;
}

export interface Survey extends Surveyed {
  unreadable: UnreadableResource[];
  /** By their keys. */
  problems: Map<string, { problem: Problem; since: number }>;
}

/** Most deletes are listed within this time. */
const RECENT_MS = 10_000;
/** A survey reads every open saga, and what it finds is rarely urgent. */
const SURVEY_PAUSE_MS = 2_000;

/** Reads the records for all the receivers that a process serves, so that another receiver costs no more lists. */
export class Lookout {
  private readonly failurePoll: SharedPoll<Failures>;
  private readonly surveyPoll: SharedPoll<Survey>;
  private problems: Survey['problems'] = new Map();

  constructor(private readonly store: Store) {
    const { client, clock } = store;
    this.failurePoll = new SharedPoll(() => withOwnDeadline(client, () => this.readFailures(), clock), clock);
    this.surveyPoll = new SharedPoll(() => withOwnDeadline(client, () => this.readSurvey(), clock), clock);
  }

  failures(): Promise<Failures> {
    return this.failurePoll.next(LOOP_PAUSE_MS);
  }

  survey(): Promise<Survey> {
    return this.surveyPoll.next(SURVEY_PAUSE_MS);
  }

  private async readFailures(): Promise<Failures> {
    const { fleet, notifications, clock } = this.store;
    const { readable: records, unreadable } = (await fleet.view()).partly({});
    const { machines } = await notifications.failedAndDeleted(clock.now() - RECENT_MS);
    const current = new Set<string>();
    for (const record of records) {
      const [failed, since] = [failuresOf(record), failedSince(record)];
      if (failed) machines.push(failed);
      if (failed && since) current.add(failureKey(failed.subject, since));
    }
    return { machines, current, unreadable: new Set(unreadable.map(({ name }) => name)) };
  }

  private async readSurvey(): Promise<Survey> {
    const [overview, pause] = await Promise.all([
      this.store.overview({ isForUser: false }),
      this.store.pause.current(),
    ]);
    const [surveyed, now] = [{ ...overview, pause }, this.store.clock.now()];
    this.problems = new Map(
      problemsIn(surveyed).map((problem) => {
        const key = keyOf(problem.type, problem.subject);
        return [key, { problem, since: problem.since ?? this.problems.get(key)?.since ?? now }];
      }),
    );
    return { ...surveyed, problems: this.problems };
  }
}
