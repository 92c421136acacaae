// A pool may replace a machine that could be serving only if its Node has really been unhealthy for the whole timeout, by
// the world's clock, and not as part of a wider outage.
import { conditionOf, isReady, type Node } from '../../../kubernetes/objects';
import { timeoutsOf } from '../../../model/pool/members';
import { TOPOLOGY_LABEL } from '../../../model/pool/placements';
import type { PoolRecord } from '../../../model/stored/owners';
import { kernel } from '../kernel';
import type { Host } from '../world/host';
import type { Kubelet } from '../world/kubernetes/kubelet';
import { labelOf } from '../world/records';
import type { Entry, Ledger } from './ledger';
import type { HealingJudge } from './pool-decisions';

/** A time in which one condition of a Node was bad without a break. It ends in played time. */
interface Spell {
  type: string;
  since: number;
  endedAt?: number;
  lastedMs?: number;
}

/** The types of the bad conditions, in lower case. A Node that is missing is not Ready. */
function troublesOf(node: Node | undefined) {
  const others = (node?.status?.conditions ?? []).filter(
    ({ type, status }) => type !== 'Ready' && status !== 'False',
  );
  return [...(node && isReady(node) ? [] : ['ready']), ...others.map(({ type }) => type.toLowerCase())];
}

export function judgeOfHealing(ledger: Ledger): HealingJudge {
  const { world } = ledger;
  /** By `cluster/node`. */
  const spells = new Map<string, Spell[]>();
  const cutOffAt = new WeakMap<Host, number>();

  world.on('hostReachChanged', (host) => cutOffAt.set(host, kernel.now));
  world.on('clusterAdded', ({ name, api }) =>
    api.objects.on('nodes', ({ type, object }) => {
      const key = `${name}/${object.metadata.name}`;
      const troubles = troublesOf(type === 'DELETED' ? undefined : object);
      const known = (spells.get(key) ?? []).filter(
        ({ endedAt }) => endedAt === undefined || ledger.isInRace(endedAt),
      );
      const lasting = known.filter(({ endedAt }) => endedAt === undefined);
      for (const spell of lasting.filter(({ type }) => !troubles.includes(type))) {
        Object.assign(spell, { endedAt: kernel.played, lastedMs: kernel.now - spell.since });
      }
      const begun = troubles.filter((trouble) => !lasting.some((spell) => spell.type === trouble));
      spells.set(key, [...known, ...begun.map((trouble) => ({ type: trouble, since: kernel.now }))]);
    }),
  );

  function isOverdue({ cluster, nodeName }: Kubelet, pool: PoolRecord) {
    const timeouts = timeoutsOf(pool.spec);
    return spells
      .get(`${cluster.name}/${nodeName}`)
      ?.some(
        ({ type, since, endedAt = kernel.played, lastedMs = kernel.now - since }) =>
          ledger.isInRace(endedAt) && lastedMs >= (timeouts.get(type) ?? Infinity),
      );
  }

  /** Whether the host's zone is silent, as far as Tenure can know which Nodes are in it. */
  function isInSilentZone(kubelet: Kubelet, { record: { owner } }: Entry) {
    const all = [...kubelet.cluster.kubelets.values()];
    const ownerOf = ({ host }: Kubelet) => ledger.of(host)?.record.owner;
    const zonesOf = (each: Kubelet) => [ownerOf(each)?.zone, each.node?.metadata.labels?.[TOPOLOGY_LABEL]];
    const ofPool = all.filter(
      (each) => ownerOf(each)?.uid === owner!.uid && ownerOf(each)!.zone === owner!.zone,
    );
    return (
      (owner!.zone && isSilent(ofPool, 2)) ||
      zonesOf(kubelet).some(
        (zone) =>
          zone &&
          isSilent(
            all.filter((each) => zonesOf(each).includes(zone)),
            1,
          ),
      )
    );
  }

  /** Whether all the hosts have lost their network at one moment, and run on. */
  function isSilent(zone: Kubelet[], fewest: number) {
    const fellTogether = ({ host, node }: Kubelet) =>
      host.isOn &&
      host.isCutOff &&
      cutOffAt.get(host) === cutOffAt.get(zone[0]!.host) &&
      node &&
      conditionOf(node, 'Ready')?.status === 'Unknown';
    const inService = ({ host, node }: Kubelet) => {
      const { phase = 'Running', maintenance } = ledger.of(host)?.record.status ?? {};
      return phase === 'Running' && !maintenance && !node!.spec?.unschedulable;
    };
    return zone.every(fellTogether) && zone.filter(inService).length >= fewest;
  }

  return (entry, pool) => {
    const {
      host,
      record: { metadata },
    } = entry;
    const kubelet = host?.isOn && world.kubelets.get(host);
    // The Node of a name that two hosts write to says nothing about either.
    if (!kubelet || kubelet.cluster.kubeletsNamed(kubelet.nodeName).length > 1) return;
    const violate = (rule: string, why: string) =>
      world.violate(
        rule,
        `The pool ${pool.metadata.name} replaces ${labelOf(entry.record)}, ${why}.`,
        metadata.name,
      );
    if (!isOverdue(kubelet, pool)) {
      violate('a pool heals only with a proof', 'whose Node has not been unhealthy for its timeout');
    } else if (isInSilentZone(kubelet, entry)) {
      violate('an outage destroys nothing', 'which runs in a zone that is silent');
    }
  };
}
