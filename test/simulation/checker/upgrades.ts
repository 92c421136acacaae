import { compareVersions } from '../../../model/cluster/managed/version';
import type { Host } from '../world/host';
import type { Ledger } from './ledger';

const RULE = 'an upgrade in place is safe';

/** A pool upgrades one cordoned host at a time, never downgrades one, and puts no kubelet ahead of its API server. */
export function checkUpgrades(ledger: Ledger) {
  const { world } = ledger;
  const upgrading = new Set<Host>();
  /** The Nodes that somebody else has uncordoned or deleted. */
  const undone = new Set<string>();
  world.on('clusterAdded', (cluster) =>
    cluster.api.objects.on('nodes', ({ type, object, before }) => {
      const isUndone = type === 'DELETED' || (before?.spec?.unschedulable && !object.spec?.unschedulable);
      if (isUndone && cluster.author !== 'tenure') undone.add(object.metadata.name);
    }),
  );

  world.on('hostUpgradeEnded', (host) => upgrading.delete(host));
  world.on('hostUpgrading', (host, version) => {
    const [record, kubelet] = [ledger.of(host)?.record, world.kubelets.get(host)];
    const rival = [...upgrading].find((other) => {
      const { owner, status } = ledger.of(other)?.record ?? {};
      return owner?.uid === record?.owner?.uid && status?.maintenance?.state === 'Upgrading';
    });
    upgrading.add(host);
    // A restored record can be behind its host.
    if (!record || !kubelet || ledger.restoredAt > -Infinity) return;
    const violate = (what: string) =>
      world.violate(RULE, `Tenure upgrades ${host} ${what}.`, record.metadata.name, record.owner?.name);
    const { node, nodeName, options, cluster, isServer } = kubelet;
    if (rival) violate(`while ${rival} of the same pool is upgraded`);
    if (node && !node.spec?.unschedulable && !undone.has(nodeName)) violate('while its Node is not cordoned');
    if (!version) return;
    if (compareVersions(version, options.version!) < 0) violate(`down from ${options.version} to ${version}`);
    const servers = [...cluster.kubelets.values()].filter((each) => each.isServer);
    if (
      !isServer &&
      servers[0] &&
      servers.every((each) => compareVersions(version, each.options.version!) > 0)
    ) {
      violate(`to ${version}, ahead of its control plane`);
    }
  });
}
