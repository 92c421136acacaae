import { Readable } from 'node:stream';
import { kernel, NO_FRAME, SECOND } from '../../../kernel';
import { httpServers } from '../../../substitutes/http';
import type { ApiServer } from '.';
import { ApiError } from './errors';
import { type ApiRequest, formFor } from './request';
import { filterFor } from './selectors';
import type { Change } from './store';

const DEFAULT_TIMEOUT_SECONDS = 1_800;

/** Streams the changes that a request asks for, in order, each after the server's lag. */
export function watch(api: ApiServer, request: ApiRequest) {
  const { objects, link } = api;
  const { caller, query, resource = '' } = request;
  const [wants, form] = [filterFor(request.namespace, query), formFor(request)];
  const stream: Readable = new Readable({
    read() {},
    // As in undici, a body that is destroyed before its end emits an error.
    destroy: (error, done) => done(error ?? (stream.readableEnded ? null : new Error('Request aborted'))),
  });
  let [arrivesAt, isLost] = [0, false];

  const send = (event: object | null) => {
    const ms = Math.max(arrivesAt - kernel.now, event ? api.watchLagMs() : 0);
    arrivesAt = kernel.now + ms;
    kernel.stayAwake(ms + 1);
    const arrive = () => {
      if (link.state === 'refusing') {
        // As in undici, a broken connection needs no listener. No caller has one while the reply is slow or lost.
        stream.on('error', () => {}).destroy(Object.assign(new Error('aborted'), { code: 'ECONNRESET' }));
      }
      // Nothing can follow an event that was lost, so the client waits until its own deadline.
      isLost ||= !link.reaches(caller) || httpServers.get(api.origin)?.link !== link;
      if (!isLost && !stream.destroyed) stream.push(event && `${JSON.stringify(event)}\n`);
    };
    kernel.after(ms, arrive, caller?.frame ?? NO_FRAME);
  };

  const version = Number(query.resourceVersion ?? 0);
  const backlog: Change[] | undefined = version
    ? objects.changesSince(resource, version)
    : objects.list(resource).map((object) => ({ type: 'ADDED', resource, object }));
  if (!backlog) {
    send({ type: 'ERROR', object: new ApiError(410, 'Expired', `too old resource version: ${version}`) });
    send(null);
    return stream;
  }

  // To a watch with a selector, an object comes and goes as it begins and ceases to match.
  const report = ({ type, object, before }: Change) => {
    const [was, is] = [before && wants(before), type !== 'DELETED' && wants(object)];
    if (was || is) send({ type: !is ? 'DELETED' : was ? 'MODIFIED' : 'ADDED', object: form(object) });
  };
  backlog.forEach(report);
  const stopListening = objects.on(resource, report);
  const end = () => {
    stopListening();
    if (query.allowWatchBookmarks) {
      send({ type: 'BOOKMARK', object: { metadata: { resourceVersion: String(objects.version) } } });
    }
    send(null);
  };
  const timeout = kernel.afterPlayed(
    Number(query.timeoutSeconds ?? DEFAULT_TIMEOUT_SECONDS) * SECOND,
    end,
    NO_FRAME,
  );
  return stream.once('close', () => {
    stopListening();
    timeout.close();
  });
}
