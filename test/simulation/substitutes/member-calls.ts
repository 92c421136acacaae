// The real one makes the same calls by gRPC.
import type * as real from '../../../kubernetes/rancher/member-calls';
import { SECOND } from '../kernel';
import { call } from './etcd-snapshot';

export const callMembers: typeof real.callMembers = async (host, access, method, asked) =>
  JSON.parse(await call(host, access, `Cluster/${method}`, 10 * SECOND, asked)).members;
