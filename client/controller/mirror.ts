import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { Clock } from '../../io/clock';
import { type Kind, KIND_NAMES, kindCalled, type Resource } from '../../model/kinds';
import { KINDS as STREAMED } from '../../model/kinds/events';
import { POOL_LABEL } from '../../model/pool/members';
import { messageOf } from '../../model/problem';
import type { Client } from '../client';

export interface MirrorEvents {
  onChange: (kind: Kind, name: string) => void;
  /** The mirror is whole, for the first time or after an outage. */
  onLive: () => void;
}

const POLL_MS = 5_000;
/** The event stream does not carry these. */
const POLLED = KIND_NAMES.filter((kind) => !STREAMED.some((word) => kindCalled(word) === kind));

/** A copy of Tenure's resources, without the machines of pools. It lags, so it only says where to look. */
export class Mirror {
  isLive = false;
  private readonly byUid = new Map(KIND_NAMES.map((kind) => [kind, new Map<string, Resource>()]));
  private problem?: string;

  constructor(
    private readonly tenure: Client,
    private readonly events: MirrorEvents,
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {}

  get(kind: Kind, uid: string): Resource | undefined {
    return this.byUid.get(kind)!.get(uid);
  }

  async run(signal: AbortSignal): Promise<void> {
    const repeat = async (work: () => Promise<void>): Promise<void> => {
      while (!signal.aborted) {
        await work();
        await this.clock.sleep(POLL_MS, signal).catch(() => {});
      }
    };
    await Promise.all([
      // The library reconnects after an outage, but not after a refusal, such as of a token that is yet to be added.
      repeat(() => this.follow(signal).catch((error: unknown) => this.noteOutage(messageOf(error)))),
      // The stream reports any outage.
      ...POLLED.map((kind) => repeat(() => this.poll(kind).catch(() => {}))),
    ]);
  }

  private async follow(signal: AbortSignal): Promise<void> {
    for (const [kind, items] of this.byUid) if (!POLLED.includes(kind)) items.clear();
    for await (const event of this.tenure.watch(undefined, { signal })) {
      if (event.type === 'unavailable') this.noteOutage(event.message);
      else if (event.type === 'synced') this.noteLive();
      else if (kindCalled(event.kind)) this.take(event.item as Resource, event.type === 'removed');
    }
  }

  private async poll(kind: Kind): Promise<void> {
    const listed = await this.tenure.resources(kind).list();
    const gone = new Map(this.byUid.get(kind));
    for (const each of listed) {
      if (!isDeepStrictEqual(gone.get(each.metadata.uid), each)) this.take(each, false);
      gone.delete(each.metadata.uid);
    }
    for (const each of gone.values()) this.take(each, true);
  }

  private take(resource: Resource, isGone: boolean): void {
    const { name, uid, labels } = resource.metadata;
    const items = this.byUid.get(resource.kind)!;
    if (isGone || labels[POOL_LABEL]) items.delete(uid);
    else items.set(uid, resource);
    if (this.isLive) this.events.onChange(resource.kind, name);
  }

  private noteLive(): void {
    if (this.isLive) return;
    [this.isLive, this.problem] = [true, undefined];
    this.log.info("Following Tenure's resources");
    this.events.onLive();
  }

  private noteOutage(problem: string): void {
    if (problem !== this.problem) this.log.warn(`Cannot follow Tenure's resources: ${problem}`);
    [this.isLive, this.problem] = [false, problem];
  }
}
