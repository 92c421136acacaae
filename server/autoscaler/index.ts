// Serves the Kubernetes Cluster Autoscaler's externalgrpc provider. The common name of a client's certificate is its cluster.
import { promisify } from 'node:util';
import { type sendUnaryData, Server, ServerCredentials, type ServerUnaryCall, status } from '@grpc/grpc-js';
import type { Quota } from '../../model/access/quota-schema';
import { name as nameSchema } from '../../model/manifests/fields';
import { sentenceOf, TenureError } from '../../model/problem';
import { ANONYMOUS } from '../audit/refusal-log';
import { recordRefusals } from '../audit/refusals';
import type { Backend } from '../backend';
import type { Platforms } from '../backend/platforms';
import type { Tls } from '../http/listener';
import { NodeGroups } from './node-groups';
import { CLOUD_PROVIDER, type Request } from './protocol';
import { groupOf, templateNodeOf } from './view';

function assertSign(delta: number, sign: 1 | -1): void {
  if (Math.sign(delta) !== sign) {
    throw new TenureError(400, `The delta must be ${sign > 0 ? 'positive' : 'negative'}.`);
  }
}

type Handler = (groups: NodeGroups, request: Request) => Promise<object | void>;

const HANDLERS: Record<string, Handler> = {
  Refresh: async (groups) => void (await groups.refresh()),
  Cleanup: async () => {},
  GPULabel: async () => ({ label: 'nvidia.com/gpu.present' }),
  GetAvailableGPUTypes: async () => {},
  NodeGroups: async (groups) => ({ groups: [...(await groups.view()).pools.values()].map(groupOf) }),
  async NodeGroupForNode(groups, { node }) {
    const pool = node && (await groups.view()).poolOf(node);
    return { group: pool ? groupOf(pool) : {} };
  },
  NodeGroupTargetSize: async (groups, { id }) => ({
    targetSize: (await groups.view()).pool(id).spec.replicas,
  }),
  async NodeGroupNodes(groups, { id }) {
    const view = await groups.view();
    return { instances: view.instancesOf(view.pool(id)) };
  },
  async NodeGroupTemplateNodeInfo(groups, { id }) {
    const view = await groups.view();
    const node = templateNodeOf(view.pool(id), view.cluster);
    if (!node) throw new TenureError(501, `The pool ${id} has no spec.autoscale.node.`);
    return { nodeInfo: node, nodeBytes: node };
  },
  async NodeGroupIncreaseSize(groups, { id, delta }) {
    assertSign(delta, 1);
    await groups.increase(id, delta);
  },
  async NodeGroupDecreaseTargetSize(groups, { id, delta }) {
    assertSign(delta, -1);
    await groups.decrease(id, delta);
  },
  NodeGroupDeleteNodes: (groups, { id, nodes }) => groups.deleteNodes(id, nodes),
};

const CHANGES = ['NodeGroupIncreaseSize', 'NodeGroupDecreaseTargetSize', 'NodeGroupDeleteNodes'];

const CODES: Record<number, status> = {
  400: status.INVALID_ARGUMENT,
  403: status.PERMISSION_DENIED,
  404: status.NOT_FOUND,
  409: status.FAILED_PRECONDITION,
  501: status.UNIMPLEMENTED,
};

export interface AutoscalerSetup {
  backend: Backend;
  platforms: Platforms;
  /** The quotas of all tokens and grants, as they are now. */
  quotas: () => Quota[];
  /** The address to listen on, as `host:port`. */
  address: string;
  tls: Tls & { clientCa: string };
}

/** Returns a function that stops it. */
export async function serveAutoscaler({
  backend,
  platforms,
  quotas,
  address,
  tls,
}: AutoscalerSetup): Promise<() => void> {
  const byCluster = new Map<string, NodeGroups>();
  const refusals = recordRefusals(backend);
  function groupsFor(cluster: string | undefined): NodeGroups {
    if (!cluster) {
      throw new TenureError(403, "The common name of the client's certificate must be a cluster's name.");
    }
    if (!byCluster.has(cluster)) byCluster.set(cluster, new NodeGroups(cluster, backend, platforms, quotas));
    return byCluster.get(cluster)!;
  }
  const serve =
    (method: string, handle: Handler) =>
    async (call: ServerUnaryCall<Request, object>, reply: sendUnaryData<object>): Promise<void> => {
      const { data: cluster } = nameSchema.safeParse(call.getAuthContext().sslPeerCertificate?.subject?.CN);
      try {
        reply(null, (await handle(groupsFor(cluster), call.request)) ?? {});
      } catch (error) {
        const code = (error instanceof TenureError && CODES[error.status]) || status.UNAVAILABLE;
        reply({ code, details: sentenceOf(error) });
        const httpStatus = error instanceof TenureError ? error.status : 503;
        if (httpStatus !== 403 && !CHANGES.includes(method)) return;
        refusals.add(cluster ? { clusters: [cluster] } : undefined, {
          time: new Date(backend.clock.now()).toISOString(),
          kind: 'pool',
          name: nameSchema.safeParse(call.request.id).data ?? '',
          uid: '',
          action: CHANGES.includes(method) ? 'scale' : 'get',
          by: cluster ? `autoscaler/${cluster}` : ANONYMOUS,
          reason: sentenceOf(error),
          outcome: httpStatus < 500 ? 'refused' : 'failed',
          status: httpStatus,
        });
      }
    };

  const server = new Server();
  server.addService(
    CLOUD_PROVIDER,
    Object.fromEntries(Object.entries(HANDLERS).map(([method, handle]) => [method, serve(method, handle)])),
  );
  const pair = { cert_chain: Buffer.from(tls.cert), private_key: Buffer.from(tls.key) };
  await promisify(server.bindAsync.bind(server))(
    address,
    ServerCredentials.createSsl(Buffer.from(tls.clientCa), [pair], true),
  );
  return () => {
    server.forceShutdown();
    void refusals.close();
  };
}
