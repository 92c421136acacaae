// What people have really asked for, as it arrived at the API or was pressed in Temporal's UI.
import { kernel } from '../kernel';
import { Emitter } from '../kernel/emitter';
import type { HttpRequest } from '../substitutes/http';
import type { World } from '../world';

export interface Request {
  /** Such as `DELETE machines`, `PUT pools scale` or `cancel pool`. */
  what: string;
  /** The name of the resource. An orphan's is `provider/instance`, and a saga's is its machine's UID. */
  name: string;
  query: HttpRequest['query'];
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- It is whatever the person has sent.
  body?: any;
  /** These are in played time. */
  askedAt: number;
  answeredAt?: number;
  /** One that is `open` has had no answer, or an error that leaves it open whether it was carried out. */
  state: 'open' | 'accepted' | 'refused';
  /** It is a create, and a call to start its workflow may still be on its way, which nothing can withdraw. */
  mayStartLate?: boolean;
}

/** Whether the request may be carried out from now on. */
export const mayLand = ({ state }: Request) => state === 'open';

const NONE: Request[] = [];

export const has = ({ query }: Request, option: string) => query[option] === 'true' || query[option] === '1';

function bodyOf({ body }: HttpRequest) {
  try {
    return body && JSON.parse(body);
  } catch {
    return undefined;
  }
}

function parse(http: HttpRequest): Request {
  const [kind, name, operation] = http.path.split('/').slice(2).map(decodeURIComponent);
  const [body, isOrphan] = [bodyOf(http), kind === 'orphans'];
  return {
    what: `${http.method} ${kind}${operation && !isOrphan ? ` ${operation}` : ''}`,
    name: isOrphan ? `${name}/${operation}` : (name ?? body?.metadata?.name),
    query: http.query,
    body,
    askedAt: kernel.played,
    state: 'open',
  };
}

export class Requests extends Emitter<{ asked: [Request]; accepted: [Request, answer: string] }> {
  private readonly all = new Map<string, Request[]>();

  constructor(world: World) {
    super();
    const underWay = new WeakMap<HttpRequest, Request>();
    world.tenure.on('asked', (http) => {
      if (http.method === 'GET') return;
      const request = parse(http);
      if (!has(request, 'dryRun')) underWay.set(http, this.add(request));
    });
    world.tenure.on('answered', (http, { status, body }) => {
      const request = underWay.get(http);
      if (!request || status >= 500) return;
      request.answeredAt = kernel.played;
      request.mayStartLate =
        request.what === 'POST machines' && world.tenure.temporal.link.heldBackAt >= request.askedAt;
      request.state = status < 300 ? 'accepted' : 'refused';
      if (status < 300) this.emit('accepted', request, String(body));
    });
    world.on('temporalAction', (kind, workflowId) => {
      const [type, ...name] = workflowId.split('/');
      this.add({
        what: `${kind} ${type}`,
        name: name.join('/'),
        query: {},
        askedAt: kernel.played,
        state: 'open',
      });
    });
  }

  /** Returns the requests that Tenure may carry out or have carried out, oldest first. */
  find(what: string, name: string | undefined, uid?: string) {
    return (this.all.get(`${what} ${name}`) ?? NONE).filter(
      ({ state, mayStartLate, query }) =>
        (state !== 'refused' || mayStartLate) && (!uid || !query.uid || query.uid === uid),
    );
  }

  private add(request: Request) {
    const key = `${request.what} ${request.name}`;
    if (!this.all.get(key)?.push(request)) this.all.set(key, [request]);
    this.emit('asked', request);
    return request;
  }
}
