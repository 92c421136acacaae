import type { Listed } from './listed';
import { type Condition, parseQuery } from './query';
import type { Memo, Run } from './runs';

/** A run as the lists show it. */
export interface Row {
  runId: string;
  memo: Memo;
  /** What a list has last said of it, unless it has changed since. */
  listed: Listed | undefined;
  attributes: Run['attributes'];
  startOrder: number;
  closeOrder: number;
  fields: Record<string, string | string[] | number | undefined> & {
    WorkflowId: string;
    WorkflowType: string;
    ExecutionStatus: string;
    CloseTime: number;
  };
}

const OPEN = Number.MAX_SAFE_INTEGER;
const NONE = new Set<Row>();

/** Open runs come first, the latest start first, and then the others, the latest end first. */
const byOrder = (one: Pick<Row, 'closeOrder' | 'startOrder'>, other: Row) =>
  other.closeOrder - one.closeOrder || other.startOrder - one.startOrder;

/** Temporal's visibility store. It has indexes, so that a list costs no more as closed runs pile up. */
export class Visibility {
  private readonly rows = new Map<string, Row>();
  private readonly index = new Map<string, Set<Row>>();
  /** In the order of their ends. It may have rows that have been removed. */
  private closed: Row[] = [];

  put({ runId, start, status, memo, attributes, startedAt, closedAt, startOrder, closeOrder = OPEN }: Run) {
    const known = this.rows.get(runId);
    if (known?.attributes === attributes && known.closeOrder === closeOrder) {
      if (known.memo !== memo) [known.memo, known.listed] = [memo, undefined];
      return;
    }
    this.remove(runId);
    const fields = {
      ...attributes,
      WorkflowId: start.workflowId,
      WorkflowType: start.type,
      TaskQueue: start.taskQueue,
      ExecutionStatus: status,
      StartTime: startedAt,
      // In Temporal's SQL stores, an open run ends in the far future.
      CloseTime: closedAt ?? OPEN,
    };
    const row = { runId, memo, listed: undefined, attributes, startOrder, closeOrder, fields };
    this.rows.set(runId, row);
    for (const key of keysOf(row)) this.index.set(key, (this.index.get(key) ?? new Set<Row>()).add(row));
    if (closeOrder === OPEN) return;
    this.closed.splice(this.closed.findLastIndex((other) => other.closeOrder < closeOrder) + 1, 0, row);
    if (this.closed.length > 2 * this.rows.size) this.closed = this.closed.filter((each) => this.has(each));
  }

  remove(runId: string) {
    const row = this.rows.get(runId);
    if (!row) return;
    this.rows.delete(runId);
    for (const key of keysOf(row)) {
      const rows = this.index.get(key);
      if (rows?.delete(row) && rows.size === 0) this.index.delete(key);
    }
  }

  /** A page token is a place in the order, so rows that move between two pages are skipped or listed twice. */
  page(query: string, size: number, token: string) {
    let rows = this.find(query);
    if (token) {
      const [closeOrder, startOrder] = token.split('/').map(Number) as [number, number];
      rows = rows.filter((row) => byOrder({ closeOrder, startOrder }, row) < 0);
    }
    rows = rows.sort(byOrder).slice(0, size);
    const last = rows[size - 1];
    return { rows, token: last ? `${last.closeOrder}/${last.startOrder}` : '' };
  }

  find(query: string) {
    const plan = planOf(query);
    return this.candidates(plan).filter((row) =>
      plan.conditions.every(({ field, holds }) => holds(row.fields[field])),
    );
  }

  private has(row: Row) {
    return this.rows.get(row.runId) === row;
  }

  private candidates({ choices, closedSince }: Plan): Row[] {
    let [best, fewest] = [undefined as string[] | undefined, this.rows.size];
    for (const keys of choices) {
      let size = 0;
      for (const key of keys) size += this.index.get(key)?.size ?? 0;
      if (size < fewest) [best, fewest] = [keys, size];
    }
    if (fewest === 0) return [];
    if (closedSince !== undefined && (this.closed.at(-fewest)?.fields.CloseTime ?? 0) < closedSince) {
      const first = this.closed.findLastIndex(({ fields }) => fields.CloseTime < closedSince) + 1;
      return this.closed.slice(first).filter((row) => this.has(row));
    }
    if (!best) return [...this.rows.values()];
    if (best.length === 1) return [...this.index.get(best[0]!)!];
    const found = new Set<Row>();
    for (const key of best) for (const row of this.index.get(key) ?? NONE) found.add(row);
    return [...found];
  }
}

interface Plan {
  conditions: Condition[];
  /** Each has keys of the index, whose rows together include all that pass. */
  choices: string[][];
  /** Set if only runs that have closed since this time can pass. */
  closedSince?: number;
}

const PLANS_KEPT = 500;
/** Tenure's polls send the same queries again and again. */
const plans = new Map<string, Plan>();

function planOf(query: string) {
  const known = plans.get(query);
  if (known) return known;
  const conditions = parseQuery(query);
  const valuesOf = (name: string) => conditions.find(({ field }) => field === name)?.anyOf ?? [];
  const statuses = valuesOf('ExecutionStatus');
  const pairs = valuesOf('WorkflowType').flatMap((type) => statuses.map((status) => `${type} ${status}`));
  const choices = conditions.flatMap(({ field, anyOf }) => (anyOf && !BROAD.includes(field) ? [anyOf] : []));
  const areClosed = statuses.length > 0 && !statuses.includes('Running');
  const plan: Plan = {
    conditions,
    choices: pairs.length > 0 ? [pairs, ...choices] : choices,
    closedSince: areClosed ? conditions.find(({ field }) => field === 'CloseTime')?.notBefore : undefined,
  };
  if (plans.size === PLANS_KEPT) plans.clear();
  plans.set(query, plan);
  return plan;
}

/** These fields have few values, so an index of them alone would not narrow a search. */
const BROAD = ['TaskQueue', 'ExecutionStatus', 'TenurePhase', 'TenureProvider'];

function keysOf({ fields }: Row) {
  const keys = [`${fields.WorkflowType} ${fields.ExecutionStatus}`];
  for (const field in fields) {
    const value = fields[field];
    if (Array.isArray(value)) keys.push(...value);
    else if (typeof value === 'string' && !BROAD.includes(field)) keys.push(value);
  }
  return keys;
}
