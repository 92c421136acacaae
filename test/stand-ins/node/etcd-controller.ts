import { setTimeout as sleep } from 'node:timers/promises';
import type { Json, Kubernetes } from '../../support/kubernetes';

/** The controller in RKE2 and k3s that removes an etcd member when its Node is annotated, after `member_controller.go` in k3s. */
export function startEtcdController(cluster: Kubernetes, distribution: string) {
  const prefix = `etcd.${distribution}.cattle.io`;
  const controller = { removed: [] as string[], mostAtOnce: 0, paused: false, stopped: false };

  async function sync() {
    const { items } = await cluster.admin.list<Json>('/api/v1/nodes', {
      query: { labelSelector: 'node-role.kubernetes.io/etcd' },
    });
    const asked = items.filter(
      ({ metadata: { annotations = {} } }) =>
        annotations[`${prefix}/remove`] === 'true' && !annotations[`${prefix}/removed-node-name`],
    );
    controller.mostAtOnce = Math.max(controller.mostAtOnce, asked.length);
    for (const { metadata } of controller.paused ? [] : asked) {
      const annotations = {
        [`${prefix}/removed-node-name`]: metadata.annotations[`${prefix}/node-name`],
        [`${prefix}/node-name`]: null,
        [`${prefix}/node-address`]: null,
      };
      controller.removed.push(metadata.name);
      await cluster.patch(`/api/v1/nodes/${metadata.name}`, { metadata: { annotations } });
    }
  }

  void (async () => {
    for (; !controller.stopped; await sleep(300)) await sync().catch(() => {});
  })();
  return controller;
}
