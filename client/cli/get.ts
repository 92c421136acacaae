import { setTimeout as sleep } from 'node:timers/promises';
import { TenureError } from '../../model/problem';
import { unless } from '../http';
import type { Tenure } from '../tenure';
import { print, printData, remark, Table } from './output';
import { type Kind, parseTarget, type Resource, RESOURCES, type Selection } from './resources';

export interface GetOptions extends Omit<Selection, 'labelSelector'> {
  selector?: string;
  output?: 'json' | 'yaml' | 'wide' | 'name';
  watch?: boolean;
}

const WATCH_INTERVAL_MS = 500;

export async function get(tenure: Tenure, words: string[], options: GetOptions): Promise<void> {
  const { kind, names } = parseTarget(words, Object.keys(RESOURCES) as Kind[]);
  const { output, watch, selector, ...rest } = options;
  const selection = { ...rest, labelSelector: selector };
  const filtered = [rest.phase, rest.provider, rest.pool, rest.cluster].some(
    (filter) => filter !== undefined,
  );
  if (filtered && (kind !== 'machine' || names.length > 0)) {
    throw new TenureError(400, 'That filter applies only to the list of machines.');
  }
  if (selector !== undefined && (!['machine', 'pool', 'cluster'].includes(kind) || names.length > 0)) {
    throw new TenureError(400, 'A selector applies only to a list of machines, pools or clusters.');
  }

  const resource: Resource = RESOURCES[kind];
  const fetchNamed = async (name: string): Promise<unknown> => {
    if (resource.get) return resource.get(tenure, name, selection);
    const item = (await resource.list(tenure, selection)).find((each) => resource.name(each) === name);
    if (!item) throw new TenureError(404, `There is no ${kind} ${name}.`);
    return item;
  };
  const items =
    names.length > 0 ? await Promise.all(names.map(fetchNamed)) : await resource.list(tenure, selection);
  const show = printer(kind, output);

  if (!watch) {
    if (output === 'json' || output === 'yaml') {
      return printData(output, names.length === 1 ? items[0] : { items });
    }
    return items.length > 0 ? show(items) : remark(`No ${kind}s found.`);
  }

  // An item that leaves the list is read once more, to show how it ended.
  const lastWords = async (item: unknown): Promise<unknown> =>
    kind === 'machine'
      ? unless(404, tenure.machines.get(resource.name(item), { uid: resource.key(item) }))
      : undefined;
  let shown = new Map<string, unknown>();
  for (let current = items; ;) {
    const next = new Map(current.map((item) => [resource.key(item), item]));
    const changed = current.filter(
      (item) => gist(resource, item) !== gist(resource, shown.get(resource.key(item))),
    );
    const left = await Promise.all(
      [...shown].filter(([key]) => !next.has(key)).map(([, item]) => unless(503, lastWords(item))),
    );
    await show([...left.filter(Boolean), ...changed]);
    shown = next;
    await sleep(WATCH_INTERVAL_MS);
    const all = await unless(503, resource.list(tenure, selection));
    current = all?.filter((item) => names.length === 0 || names.includes(resource.name(item))) ?? current;
  }
}

/** An item's row, without what changes by the mere passing of time. */
function gist(resource: Resource, item: unknown): string {
  if (item === undefined) return '';
  return JSON.stringify(
    Object.entries(resource.columns).map(([heading, cell]) => heading === 'AGE' || cell(item)),
  );
}

function printer(kind: Kind, output: GetOptions['output']): (items: unknown[]) => Promise<void> {
  const resource: Resource = RESOURCES[kind];
  const columns = Object.entries(resource.columns).filter(
    ([heading]) => output === 'wide' || !heading.endsWith('*'),
  );
  const table = new Table();
  const headings = [columns.map(([heading]) => heading.replace('*', ''))];
  return async (items) => {
    if (output === 'name') return print(...items.map((item) => `${kind}/${resource.name(item)}`));
    if (output === 'json' || output === 'yaml') {
      for (const item of items) {
        if (output === 'yaml') print('---');
        await printData(output, item);
      }
      return;
    }
    const rows = items.map((item) =>
      columns.map(([heading, cell]) => String(cell(item) ?? '') || (heading === 'DETAIL' ? '' : '-')),
    );
    print(...table.format([...headings.splice(0), ...rows]));
  };
}
