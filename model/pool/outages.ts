// Tells the Nodes that have failed by themselves from those that are part of a wider outage. When Nodes fail together,
// the cause is usually between them and the control plane. They may all be serving, and new ones would fare no better.

/** A Node of the cluster, whoever has made it. */
export interface NodeStanding {
  /** The UID of its machine, if it has one. */
  uid?: string;
  /** A `silent` Node's kubelet does not report, and one that is `notReady` says so itself. */
  state: 'ready' | 'notReady' | 'silent' | 'gone';
  /** Its pool and its cloud provider can have different names for its zone. */
  zones: string[];
  pool?: { name: string; zone?: string };
  provider?: string;
}

/** These are the figures at which Kubernetes' node controller calls a zone unhealthy. */
const MOSTLY_SILENT = { least: 3, share: 0.55 };

interface Domain {
  name: string;
  /** With only one Node in it, nothing tells a dead host from a zone that is cut off. */
  isZone?: boolean;
}

/** The groups of Nodes with which this one can fail together. */
function domainsOf({ zones, pool, provider }: NodeStanding): Domain[] {
  return [
    ...[...new Set(zones)].map((zone) => ({ name: `zone ${zone}`, isZone: true })),
    ...(pool?.zone ? [{ name: `zone ${pool.zone} of pool ${pool.name}` }] : []),
    ...(provider ? [{ name: `provider ${provider}` }] : []),
    { name: 'the cluster' },
  ];
}

/**
 * Names the outage of each machine that is part of one, by the machine's UID. Nothing is known of `unknown` more machines,
 * so each counts as silent in every domain. Its Node may be among the others already, so it does not lower their share.
 */
export function outagesAmong(nodes: NodeStanding[], unknown = 0): Record<string, string> {
  const tallies = new Map<string, { all: number; ready: number; silent: number }>();
  for (const node of nodes) {
    for (const { name } of domainsOf(node)) {
      const { all, ready, silent } = tallies.get(name) ?? { all: 0, ready: 0, silent: 0 };
      tallies.set(name, {
        all: all + 1,
        ready: ready + Number(node.state === 'ready'),
        silent: silent + Number(node.state === 'silent'),
      });
    }
  }
  const explains = ({ name, isZone }: Domain, { state }: NodeStanding): boolean => {
    const { all, ready, silent } = tallies.get(name)!;
    if (ready === 0 && all + unknown > 1) return true;
    if (state !== 'silent') return false;
    return all === 1
      ? Boolean(isZone)
      : silent + unknown >= Math.max(MOSTLY_SILENT.least, all * MOSTLY_SILENT.share);
  };
  return Object.fromEntries(
    nodes.flatMap((node) => {
      const domain = node.state !== 'ready' && domainsOf(node).find((each) => explains(each, node));
      return node.uid && domain ? [[node.uid, domain.name]] : [];
    }),
  );
}
