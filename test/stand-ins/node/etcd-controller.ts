import { setTimeout as sleep } from 'node:timers/promises';
import { FaultProxy, forwardTo, json } from '../../support/fault-proxy';
import type { Json, Kubernetes } from '../../support/kubernetes';

/** The controller in RKE2 and k3s that removes an etcd member when its Node is annotated, after `member_controller.go` in k3s. */
export function startEtcdController(cluster: Kubernetes, distribution: string) {
  const prefix = `etcd.${distribution}.cattle.io`;
  const controller = {
    removed: [] as string[],
    /** The addresses of the members whose servers have not registered a Node, by the members' names. */
    withoutNode: new Map<string, string>(),
    mostAtOnce: 0,
    paused: false,
    stopped: false,
    serveSupervisor,
  };

  async function etcdNodes() {
    const query = { labelSelector: 'node-role.kubernetes.io/etcd' };
    const { items } = await cluster.admin.list<Json>('/api/v1/nodes', { query });
    return items.map(({ metadata }) => ({ name: metadata.name, annotations: metadata.annotations ?? {} }));
  }

  async function sync() {
    const asked = (await etcdNodes()).filter(
      ({ annotations }) =>
        annotations[`${prefix}/remove`] === 'true' &&
        annotations[`${prefix}/node-name`] &&
        !annotations[`${prefix}/removed-node-name`],
    );
    controller.mostAtOnce = Math.max(controller.mostAtOnce, asked.length);
    for (const { name, annotations: found } of controller.paused ? [] : asked) {
      const annotations = {
        [`${prefix}/removed-node-name`]: found[`${prefix}/node-name`],
        [`${prefix}/node-name`]: null,
        [`${prefix}/node-address`]: null,
      };
      controller.removed.push(name);
      controller.withoutNode.delete(found[`${prefix}/node-name`]);
      await cluster.patch(`/api/v1/nodes/${name}`, { metadata: { annotations } });
    }
  }

  /** The port on which a server answers `/db/info` itself, and passes everything else on to its API server. */
  function serveSupervisor() {
    const forward = forwardTo(cluster.server, cluster.ca.cert);
    return FaultProxy.start(async (request) => {
      if (request.url !== '/db/info') return forward(request);
      if (request.headers.authorization !== `Basic ${btoa(`server:${cluster.serverToken}`)}`) {
        return json(401, {});
      }
      const registered = (await etcdNodes())
        .map(({ annotations }) => [annotations[`${prefix}/node-name`], annotations[`${prefix}/node-address`]])
        .filter(([name]) => name);
      const members = [...new Map([...(registered as [string, string][]), ...controller.withoutNode])];
      return json(200, {
        members: members.map(([name, address], index) => ({
          ID: index + 1,
          name,
          peerURLs: [`https://${address}:2380`],
        })),
      });
    }, cluster.ca.issue('/CN=supervisor'));
  }

  void (async () => {
    for (; !controller.stopped; await sleep(300)) await sync().catch(() => {});
  })();
  return controller;
}
