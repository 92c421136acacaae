// The real one makes the same calls by gRPC.
import type * as real from '../../../kubernetes/managed/etcd-snapshot';
import { SECOND } from '../kernel';
import { Agent, request } from './http';

export async function call(
  host: string,
  access: real.EtcdAccess,
  method: string,
  timeoutMs: number,
  asked = {},
) {
  const { statusCode, body } = await request(`https://${host}:2379/etcdserverpb.${method}`, {
    dispatcher: new Agent({ connect: { ...access } }),
    body: JSON.stringify(asked),
    signal: AbortSignal.timeout(timeoutMs),
  });
  if (statusCode !== 200) throw new Error(await body.text());
  return body.text();
}

export const readRevision: typeof real.readRevision = async (host, access, { needsQuorum, timeoutMs }) =>
  JSON.parse(await call(host, access, 'KV/Range', timeoutMs, { serializable: !needsQuorum })).revision;

export const readValue: typeof real.readValue = async (host, access, key, timeoutMs) => {
  const { value } = JSON.parse(await call(host, access, 'KV/Range', timeoutMs, { key, serializable: true }));
  return value && Buffer.from(value);
};

export const readSnapshot: typeof real.readSnapshot = async function* (host, access) {
  yield Buffer.from(await call(host, access, 'Maintenance/Snapshot', 10 * SECOND));
};
