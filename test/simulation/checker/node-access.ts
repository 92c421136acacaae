import type { Node } from '../../../kubernetes/objects';
import type { Json } from '../world/kubernetes/api/resources';
import type { Cluster } from '../world/kubernetes/cluster';
import { REQUESTS } from '../world/kubernetes/controllers/serving-certificates';
import { EXCLUDED } from '../world/kubernetes/node-objects';
import type { Ledger } from './ledger';

/** What Tenure's writes do to the ways in which a Node is reached: its load balancers, and its kubelet's certificate. */
export function checkNodeAccess(ledger: Ledger) {
  const { world } = ledger;

  function checkLoadBalancers(before: Node, after: Node) {
    const { name } = after.metadata;
    const violate = (what: string) =>
      world.violate('a drained Node gets no traffic', `Tenure ${what}.`, name);
    const [had, has] = [before, after].map(({ metadata }) => metadata.labels?.[EXCLUDED]);
    const [was, is] = [before, after].map(({ spec }) => Boolean(spec?.unschedulable));
    if (had !== undefined && had !== 'tenure' && has !== had) violate(`changes a person's label on ${name}`);
    if (is && !was && has === undefined) violate(`cordons ${name}, and leaves it in its load balancers`);
    if (!is && has === 'tenure' && (was || had !== has)) violate(`keeps ${name} out of its load balancers`);
  }

  function checkApproval(cluster: Cluster, { metadata: { name, annotations } }: Json) {
    const violate = (why: string) =>
      world.violate(
        'only its own certificate',
        `Tenure approves a request from ${name}, which ${why}.`,
        name,
      );
    if (annotations.forged) violate(`names ${annotations.forged}`);
    const host = cluster
      .kubeletsNamed(name)
      .find((each) => each.host.systemUuid === annotations.systemUuid)?.host;
    if (host && !ledger.of(host) && !ledger.isTamperedWith(host)) violate("is from no machine's host");
  }

  world.on('clusterAdded', (cluster) =>
    cluster.api.on('written', ({ caller, resource, key, subresource }, before) => {
      if (!caller || !before) return;
      if (resource === REQUESTS && subresource === 'approval') checkApproval(cluster, before);
      const node = resource === 'nodes' && cluster.api.objects.get('nodes', key);
      if (node) checkLoadBalancers(before as Node, node);
    }),
  );
}
