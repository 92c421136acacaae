import { KIND_NAMES, kindCalled, kindWords } from '../../model/kinds';
import { type Change, KINDS as WATCHED } from '../../model/kinds/events';
import { nounOf, titleOf } from '../../model/kinds/names';
import { matches } from '../../model/machine/filter';
import { type UnreadableMachine, whyUnlisted } from '../../model/machine/unreadable';
import { parseSelector, selects } from '../../model/manifests/selector';
import { POOL_LABEL } from '../../model/pool/members';
import { firstLines, TenureError } from '../../model/problem';
import { anyOf } from '../../model/text';
import type { Tenure } from '../tenure';
import { kubeconfig } from './clusters';
import type { EventOptions } from './events';
import { print, printData, remark, Table } from './output';
import { type Listing, listingOf, parseTarget, type Selection } from './resources';

export interface GetOptions extends Omit<Selection, 'labelSelector'>, EventOptions {
  selector?: string;
  output?: 'json' | 'yaml' | 'wide' | 'name';
  watch?: boolean;
  ttl?: string;
}

export async function get(tenure: Tenure, words: string[], options: GetOptions): Promise<void> {
  if (/^snapshots?$/i.test(words[0] ?? '')) {
    return (await import('./snapshots')).listSnapshots(tenure, words.slice(1), options);
  }
  const { for: subject, by, action, outcome, since, until, limit, continue: position, ...others } = options;
  const ofEvents = { for: subject, by, action, outcome, since, until, limit, continue: position };
  const { output, watch, selector, ttl, ...rest } = others;
  const [, first] = /^kubeconfigs?(?:\/|$)(.*)/i.exec(words[0] ?? '') ?? [];
  if (first !== undefined) return kubeconfig(tenure, [first, ...words.slice(1)], { ttl, output });
  if (ttl !== undefined) throw new TenureError(400, '--ttl applies only to a kubeconfig.');
  if (/^events?$/i.test(words[0] ?? '')) {
    if (words.length > 1 || watch || [selector, ...Object.values(rest)].some(Boolean)) {
      throw new TenureError(
        400,
        'Events take only --for KIND/NAME, --by, --action, --outcome, --since, --until, --limit, --continue and --output.',
      );
    }
    return (await import('./events')).events(tenure, ofEvents, output);
  }
  const [misplaced] = Object.entries(ofEvents).find(([, value]) => value !== undefined) ?? [];
  if (misplaced) throw new TenureError(400, `--${misplaced} applies only to events.`);
  if (/^installations?$/i.test(words[0] ?? '')) {
    if (words.length > 1 || watch || [selector, ...Object.values(rest)].some(Boolean)) {
      throw new TenureError(400, 'The installation takes only --output.');
    }
    return (await import('./installation')).showInstallation(tenure, output);
  }
  const { kind, names } = parseTarget(words, kindWords('provider', 'host', 'orphan'));
  const selection = { ...rest, labelSelector: selector };
  const filtered = [rest.phase, rest.provider, rest.pool, rest.cluster].some(
    (filter) => filter !== undefined,
  );
  if (filtered && (kind !== 'machine' || names.length > 0)) {
    throw new TenureError(400, 'That filter applies only to the list of machines.');
  }
  if (selector !== undefined && (!kindCalled(kind) || names.length > 0)) {
    const lists = anyOf(KIND_NAMES.map((each) => `${nounOf(each)}s`));
    throw new TenureError(400, `A selector applies only to a list of ${lists}.`);
  }

  const resource = listingOf(kind);
  const fetchNamed = async (name: string): Promise<unknown> => {
    if (resource.get) return resource.get(tenure, name, selection);
    const item = (await resource.list(tenure, selection)).find((each) => resource.name(each) === name);
    if (!item) throw new TenureError(404, `There is no ${kind} ${name}.`);
    return item;
  };
  const named = await Promise.all(names.map(fetchNamed));
  if (watch) {
    const watched = WATCHED.find((each) => each === kind);
    if (!watched) throw new TenureError(400, `${titleOf(kindCalled(kind)!)} cannot be watched.`);
    return follow(tenure, watched, selecting(names, selection), output);
  }

  // Only a table may be partial. A script or a later prune would take what the other formats lack for gone.
  const lacking: UnreadableMachine[] = [];
  const inTable = !output || output === 'wide' ? { onUnreadable: lacking.push.bind(lacking) } : {};
  const items = names.length > 0 ? named : await resource.list(tenure, selection, inTable);
  if (output === 'json' || output === 'yaml') {
    return printData(output, names.length === 1 ? items[0] : { items });
  }
  if (items.length > 0) await printer(kind, output)(items);
  if (lacking.length > 0) throw new TenureError(503, firstLines(lacking.map(whyUnlisted)));
  if (items.length === 0) remark(`No ${kind}s found.`);
}

function selecting(
  names: string[],
  { labelSelector = '', pool, uid, ...filter }: Selection,
): (change: Change) => boolean {
  const labels = [...parseSelector(labelSelector), ...parseSelector(pool ? `${POOL_LABEL}=${pool}` : '')];
  return ({ kind, key, item }) => {
    if (names.length > 0) return names.includes(listingOf(kind).name(item)) && (uid ?? key) === key;
    if (kind === 'machine') return matches({ ...filter, labels }, item);
    return !('metadata' in item) || selects(labels, item.metadata.labels);
  };
}

/** Prints each item when its row changes, and once more as it leaves the selection. */
async function follow(
  tenure: Tenure,
  kind: Change['kind'],
  selected: (change: Change) => boolean,
  output: GetOptions['output'],
): Promise<void> {
  const resource = listingOf(kind);
  const show = printer(kind, output);
  const rows = new Map<string, string>();
  const batch: unknown[] = [];
  let outage = '';
  let warnings: string[] = [];
  // A service that is not there at the start is an error. Later, it is waited for.
  await tenure.caller();
  for await (const event of tenure.watch(kind, { userData: output === 'json' || output === 'yaml' })) {
    if (event.type === 'unavailable') {
      if (!outage) remark(`${(outage = event.message)} Waiting for it.`);
    } else if (event.type === 'synced') {
      outage = '';
      const byName = (one: unknown, other: unknown): number =>
        resource.name(one).localeCompare(resource.name(other), 'en', { numeric: true });
      await show(batch.splice(0).sort(byName));
      const said = warnings;
      warnings = (event.unreadable ?? []).map(whyUnlisted);
      for (const warning of warnings) if (!said.includes(warning)) remark(warning);
    } else {
      const [row, before] = [rowWithoutAge(resource, event.item), rows.get(event.key)];
      const stays = event.type === 'changed' && selected(event);
      if ((stays || before) && row !== before) batch.push(event.item);
      if (stays) rows.set(event.key, row);
      else rows.delete(event.key);
    }
  }
}

/** Returns an item's row without its age, so that the passing of time does not count as a change. */
function rowWithoutAge(resource: Listing, item: unknown): string {
  return JSON.stringify(
    Object.entries(resource.columns).map(([heading, cell]) => heading === 'AGE' || cell(item, 0)),
  );
}

function printer(kind: string, output: GetOptions['output']): (items: unknown[]) => Promise<void> {
  const resource = listingOf(kind);
  const NAME = (item: unknown): string => resource.name(item);
  const columns = Object.entries<Listing['columns'][string]>({ NAME, ...resource.columns }).filter(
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
      columns.map(
        ([heading, cell]) => String(cell(item, Date.now()) ?? '') || (heading === 'DETAIL' ? '' : '-'),
      ),
    );
    print(...table.format([...headings.splice(0), ...rows]));
  };
}
