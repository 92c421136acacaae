// The calls to etcd's gRPC API that change its members. Each returns the members that etcd has afterwards.
import { parse } from 'protobufjs';
import type { ListedMember } from '../etcd-membership';
import { connect, type EtcdAccess } from '../managed/etcd-snapshot';

/** The fields of etcd's messages that Tenure uses. */
const MESSAGES = `syntax = "proto3";
  message Member { uint64 ID = 1; string name = 2; repeated string peerURLs = 3; bool isLearner = 5; }
  message MemberListRequest {}
  message MemberListResponse { repeated Member members = 2; }
  message MemberAddRequest { repeated string peerURLs = 1; bool isLearner = 2; }
  message MemberAddResponse { repeated Member members = 3; }
  message MemberRemoveRequest { uint64 ID = 1; }
  message MemberRemoveResponse { repeated Member members = 2; }`;

const TIMEOUT_MS = 10_000;

export interface MemberRequests {
  MemberList: object;
  /** Tenure never adds a voter. */
  MemberAdd: { peerURLs: string[]; isLearner: true };
  MemberRemove: { ID: string };
}

export async function callMembers<Method extends keyof MemberRequests>(
  host: string,
  access: EtcdAccess,
  method: Method,
  asked: MemberRequests[Method],
): Promise<ListedMember[]> {
  const [{ root }, client] = [parse(MESSAGES), connect(host, access)];
  const [request, response] = [root.lookupType(`${method}Request`), root.lookupType(`${method}Response`)];
  return new Promise<ListedMember[]>((resolve, reject) =>
    client.makeUnaryRequest(
      `/etcdserverpb.Cluster/${method}`,
      (fields: object) => Buffer.from(request.encode(request.fromObject(fields)).finish()),
      (bytes) => response.toObject(response.decode(bytes), { longs: String, arrays: true }),
      asked,
      { deadline: Date.now() + TIMEOUT_MS },
      (error, answer) => (error ? reject(error) : resolve(answer!.members as ListedMember[])),
    ),
  ).finally(() => client.close());
}
