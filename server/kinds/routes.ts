import type { Logger } from 'pino';
import type { z } from 'zod';
import type { Clock } from '../../io/clock';
import type { SnapshotStores } from '../../io/snapshots/stores';
import type { Kind } from '../../model/kinds';
import { nounOf, pathOf, withArticle } from '../../model/kinds/names';
import { type OperationOf, operationOf } from '../../model/kinds/operations';
import type { Metadata } from '../../model/manifests/metadata';
import { parseSelector, selects } from '../../model/manifests/selector';
import type { Grant } from '../access';
import type { Backend } from '../backend';
import type { Platforms } from '../backend/platforms';
import { type Confinement, type Route, route } from '../http/route';
import { type Api, listOf, pageQuery, query } from '../http/routing';

/** What the routes of a kind work with. */
export interface Services {
  api: Api;
  backend: Backend;
  platforms: Platforms;
  snapshotStores: SnapshotStores;
  log: Logger;
}

type Own<Params, Query, Body> = Partial<Omit<Route<Params, Query, Body>, 'needs'>> &
  Pick<Route<Params, Query, Body>, 'handle'> & { touches: Confinement };

/** Adds a route of the kind. Its path, ID, role, summary and answer follow from the kind's and the operation's definition. */
export type Serve<Of extends Kind> = <Params = { name: string }, Query = unknown, Body = unknown>(
  what: 'list' | 'get' | 'put' | 'delete' | OperationOf<Of>,
  own: Own<Params, Query, Body>,
) => void;

type Defaults = Pick<Route, 'id' | 'summary'> & Partial<Route> & { at: string; role: Grant['role'] };

export function serving<Of extends Kind>(api: Api, kind: Of, resource: z.ZodType): Serve<Of> {
  const [noun, all] = [nounOf(kind), `/${pathOf(kind)}`];
  const [one, aNoun] = [`${all}/:name`, withArticle(noun)];
  const write = { role: 'admin', hasDryRun: true } as const;
  const verbs: Record<string, Defaults> = {
    list: {
      at: `GET ${all}`,
      id: `list${kind}s`,
      summary: `List the ${noun}s; may lag a moment behind a single read`,
      role: 'read-only',
      answer: listOf(resource),
      refuses: [],
    },
    get: { at: `GET ${one}`, id: `get${kind}`, summary: `Read ${aNoun}`, role: 'read-only', refuses: [404] },
    put: {
      at: `PUT ${one}`,
      id: `put${kind}`,
      summary: `Create or update ${aNoun}`,
      ...write,
      action: 'update',
      refuses: [409, 413],
    },
    delete: { at: `DELETE ${one}`, id: `delete${kind}`, summary: `Delete ${aNoun}`, ...write },
  };
  function operation(action: OperationOf<Of>): Defaults {
    const { method, path, ...definition } = operationOf(kind, action);
    return { at: `${method} ${one}/${path}`, action, ...definition };
  }

  return (what, { touches, ...own }) => {
    const { at, role, ...defaults } = verbs[what] ?? operation(what as OperationOf<Of>);
    const common = { status: at.startsWith('GET') ? 200 : 202, answer: resource, refuses: [404, 409] };
    route(api, at, { ...common, ...defaults, ...own, needs: [role, touches] } as Route);
  };
}

/** The list of a kind whose records are all read at once. `show` returns those that the token sees, up to `limit`. */
export function listing<Stored extends { metadata: Metadata }>(
  byName: () => Promise<Stored[]>,
  show: (records: Stored[], grant: Grant, limit: number) => Promise<{ metadata: Metadata }[]>,
): Own<unknown, z.output<z.ZodObject<typeof pageQuery>>, unknown> {
  return {
    touches: 'ownView',
    query: query(pageQuery),
    async handle({ query: { labelSelector, limit, continue: after = '' }, grant }) {
      const requirements = parseSelector(labelSelector);
      const rest = (await byName()).filter(
        ({ metadata }) => metadata.name > after && selects(requirements, metadata.labels),
      );
      const shown = await show(rest, grant, limit + 1);
      const items = shown.slice(0, limit);
      return { items, continue: shown.length > limit ? items.at(-1)!.metadata.name : '' };
    },
  };
}

/** The metadata of a resource that a manifest creates. */
export function newMetadata(
  { name, labels, annotations }: Pick<Metadata, 'name' | 'labels' | 'annotations'>,
  { name: createdBy }: Grant,
  clock: Clock,
  uid: string = clock.chance.uuid(),
): Metadata {
  return {
    name,
    uid,
    labels,
    annotations,
    creationTimestamp: new Date(clock.now()).toISOString(),
    createdBy,
  };
}
