import { setTimeout as delay } from 'node:timers/promises';
import { sleep } from '@temporalio/activity';
import type { Subject } from '../model/subject';
import { withFullStop } from '../model/text';
import type { Dependencies } from '.';
import { InstanceTracker, type Tracked } from './instance-tracker';
import { sanitizeFor } from './logs';
import { causeIn, reportedFailure } from './logs/join-failure';
import { isGone, type Platform } from './platform';
import { type Instance, PermanentError } from './providers/provider';
import { PROVIDER_TYPES } from './providers/types';
import { attemptSignal } from './runtime';

const BOOT_POLL_MS = 1_000;
/** Between two reads of one machine's console, and between two reads of any of a provider's. */
const CONSOLE_PAUSE_MS = { machine: 5_000, provider: 200 };

/** Follows the instance of a machine that is being created, and throws once it can never come up or join. */
export class BootWatch {
  private readonly platform: Platform;
  private readonly tracker: InstanceTracker;
  private readingConsole = false;
  private failure?: PermanentError;

  constructor(
    private readonly dependencies: Dependencies,
    private readonly subject: Subject,
  ) {
    this.platform = dependencies.platforms.get(subject.provider);
    this.tracker = new InstanceTracker(this.platform, subject, BOOT_POLL_MS);
  }

  /** The instance, if it is visible. */
  async next(): Promise<Instance | undefined> {
    return this.judge((await this.tracker.next()).own);
  }

  /** Judges what was seen last, for a wait that has something faster to keep pace with. */
  async check(): Promise<void> {
    const seen = this.tracker.latest();
    if (seen) await this.judge(seen.own);
  }

  private async judge(own: Tracked['own']): Promise<Instance | undefined> {
    if (typeof own === 'object' && own.scriptFailed) {
      throw await this.scriptFailure(
        own,
        own.detail,
        await this.platform.provider.log?.(own).catch(() => ''),
      );
    }
    if (this.failure) throw this.failure;
    const instance = bootingInstance(this.subject, own);
    if (instance && this.joinsByCloudInit && !this.readingConsole) {
      this.readingConsole = true;
      // A console that cannot be read leaves the create to its timeout.
      void this.readConsole(instance)
        .catch(() => {})
        .then(() => sleep(CONSOLE_PAUSE_MS.machine))
        .then(
          () => (this.readingConsole = false),
          () => {},
        );
    }
    return instance;
  }

  private get joinsByCloudInit(): boolean {
    const { provider, settings } = this.platform;
    return Boolean(
      this.subject.cluster && provider.log && PROVIDER_TYPES[settings.type]!.userDataForm !== 'script',
    );
  }

  /** No platform has one call for many consoles. So machines take turns, and the calls do not grow with their number. */
  private async readConsole(instance: Instance): Promise<void> {
    const signal = attemptSignal();
    await this.platform.consoleTurn(() => (signal?.aborted ? undefined : delay(CONSOLE_PAUSE_MS.provider)));
    signal?.throwIfAborted();
    const output = await this.platform.provider.log!(instance);
    const ending = reportedFailure(output);
    if (ending) this.failure = await this.scriptFailure(instance, ending, output);
  }

  private async scriptFailure({ id }: Instance, ending: string, output = ''): Promise<PermanentError> {
    const { subject } = this;
    const cause = causeIn(await sanitizeFor(subject, output, this.dependencies));
    return new PermanentError(
      subject.cluster ? 'JoinFailed' : 'InstanceFailed',
      `On instance ${id}, ${ending}${cause ? `: ${withFullStop(cause)}` : '.'} Read its output with tenure logs machine ${subject.name}, fix the cause, and replace the machine.`,
    );
  }
}

/** The instance of a machine that is being created, if it is visible. Throws if it can never come up. */
export function bootingInstance(subject: Subject, own: Tracked['own']): Instance | undefined {
  if (isGone(own)) throw goneDuringCreate(subject, own);
  if (typeof own === 'string') return undefined;
  if (own.state !== 'failed') return own;
  throw new PermanentError(
    own.scriptFailed && subject.cluster ? 'JoinFailed' : 'InstanceFailed',
    `Instance ${own.id} failed to come up (${own.detail}). Find the cause, with onFailure: keep if need be, then replace the machine.`,
  );
}

export function goneDuringCreate({ instance, provider }: Subject, found: Tracked['own']): PermanentError {
  const detail = typeof found === 'string' ? '' : ` (${found.detail})`;
  return new PermanentError(
    'InstanceGone',
    `Instance ${instance!.id} on provider ${provider} went away during the create${detail}. It is never made again: replace the machine.`,
  );
}
