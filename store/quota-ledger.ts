import type { Client } from '@temporalio/client';
import type { Clock } from '../io/clock';
import type { Reservation } from '../model/stored/quotas';
import { quotaLedger } from './stored/definitions';
import { ONCE, StoredWorkflows } from './stored/workflows';
import { visiblePage } from './visibility';

export interface LedgerPage {
  number: number;
  reservations: Reservation[];
}

/** A request has been carried out, and lists show that, long before this time has passed. */
const RESERVED_FOR_MS = 120_000;
/** A memo must stay small, and the older of these have long been listed. */
const MOST_SETTLED = 100;

/**
 * The workflows `quota/1`, `quota/2` and so on, of which the last counts. An ID can be started only once, so of two
 * processes that have read the same page only one writes the next, and the other decides again. Nobody holds a lock,
 * so a process that dies keeps nobody waiting.
 */
export class QuotaLedger {
  private readonly workflows: StoredWorkflows<Reservation[], [number: number]>;
  private known = 0;

  constructor(
    private readonly client: Client,
    private readonly clock: Clock,
  ) {
    this.workflows = new StoredWorkflows(client, quotaLedger, clock);
  }

  async newest(): Promise<LedgerPage> {
    // Retention removes the early pages, and a restore the late ones. The list lags, so it only says where to begin.
    let page = (await this.read(this.known)) ?? (await this.newestListed());
    for (let next; (next = await this.read(page.number + 1));) page = next;
    this.known = page.number;
    const since = this.clock.now() - RESERVED_FOR_MS;
    return { ...page, reservations: page.reservations.filter(({ at }) => at > since) };
  }

  /** Returns false if another request has written the page after this one first. */
  async append({ number }: LedgerPage, reservations: Reservation[]): Promise<boolean> {
    const dropped = reservations.filter(({ isSettled }) => isSettled).slice(0, -MOST_SETTLED);
    const kept = reservations.filter((each) => !dropped.includes(each));
    const isWritten = await this.workflows.start([number + 1], kept, ONCE);
    this.known = number + 1;
    return isWritten;
  }

  private async newestListed(): Promise<LedgerPage> {
    const { runs } = await visiblePage(this.client, `WorkflowType = '${quotaLedger.type}'`, 5);
    const number = Math.max(0, ...runs.map(({ workflowId }) => Number(workflowId.split('/')[1])));
    return (await this.read(number)) ?? { number: 0, reservations: [] };
  }

  private async read(number: number): Promise<LedgerPage | undefined> {
    const latest = number > 0 ? await this.workflows.latest(number) : undefined;
    return latest && { number, reservations: latest.state };
  }
}
