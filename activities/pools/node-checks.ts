import { healthOf, readNodes } from '../../kubernetes/health';
import { identityOf, nodeIn } from '../../kubernetes/identity';
import { isReady, isUnreachable, type Node } from '../../kubernetes/objects';
import { holdsCluster } from '../../model/cluster/restore/state';
import { refOf } from '../../model/machine/ref';
import { whyUnlisted } from '../../model/machine/unreadable';
import type { NodeCheck } from '../../model/pool/evidence';
import { nodeProblemsOf } from '../../model/pool/members';
import { type NodeStanding, outagesAmong } from '../../model/pool/outages';
import { TOPOLOGY_LABEL } from '../../model/pool/placements';
import type { MachineRecord } from '../../model/stored/machine';
import type { Dependencies } from '../dependencies';

/**
 * Reads the Nodes of these machines of one pool. It looks at the whole cluster, because an outage knows no pools. It throws
 * if one of these machines cannot be read, or another whose record could show that there is an outage.
 */
export async function checkNodes(
  dependencies: Dependencies,
  members: { name: string; uid: string }[],
): Promise<NodeCheck> {
  const { store, clusters } = dependencies;
  const began = store.clock.now();
  const fleet = await store.fleet.view();
  const listed = new Map(fleet.readable.map((record) => [record.metadata.uid, record]));
  // The list lags, and a machine's record says how to know its Node only once it is Running.
  for (const { name, uid } of members.filter(({ uid }) => listed.get(uid)?.status.phase !== 'Running')) {
    const record = await store.machines.read(name, uid);
    if (record) listed.set(uid, record);
  }
  const own = members.flatMap(({ uid }) => listed.get(uid) ?? []);
  const sample = own.find(({ footprint }) => footprint.cluster);
  if (!sample) throw new Error('None of its machines could be read.');
  const cluster =
    sample.footprint.cluster!.spec.endpoint && (await store.clusters.read(sample.spec.cluster!));
  if (cluster && holdsCluster(cluster)) throw new Error('Its cluster is being restored from a snapshot.');

  const nodes = await readNodes(clusters.of(sample.footprint), sample.footprint);
  const nodeOf = new Map(
    [...listed.values()]
      .filter(({ footprint }) => footprint.cluster?.id === sample.footprint.cluster!.id)
      .map((machine) => [machine, nodeIn(nodes, identityOf(machine))]),
  );
  const claimed = new Set(nodeOf.values());
  const standings = [
    ...[...nodeOf].flatMap(([machine, node]) => standingOf(node, machine) ?? []),
    ...[...nodes.values()].flatMap((node) => (!claimed.has(node) && standingOf(node)) || []),
  ];
  const outages = outagesAmong(standings);
  const unreadable = [...new Set([...nodeOf.keys()].map(({ spec }) => spec.cluster))].flatMap(
    (name) => fleet.partly({ cluster: name }).unreadable,
  );
  const possibleOutages = unreadable[0] ? outagesAmong(standings, unreadable.length) : outages;

  const check: NodeCheck = { troubles: {}, nodeUids: {}, outages: {}, tookMs: 0 };
  await Promise.all(
    own.map(async (machine) => {
      const [{ uid }, node] = [machine.metadata, nodeOf.get(machine)];
      const trouble = nodeProblemsOf(healthOf(node), machine.footprint.neverReady);
      if (!trouble) return;
      check.troubles[uid] = trouble;
      check.nodeUids[uid] = node?.metadata.uid;
      if (!possibleOutages[uid] || (await isSwitchedOff(dependencies, machine))) return;
      if (!outages[uid]) throw new Error(whyUnlisted(unreadable[0]!));
      check.outages[uid] = outages[uid];
    }),
  );
  return { ...check, tookMs: store.clock.now() - began };
}

/** Returns nothing for a Node that has a reason of its own not to be Ready, and so says nothing about the others. */
function standingOf(node: Node | undefined, machine?: MachineRecord): NodeStanding | undefined {
  const state = !node ? 'gone' : isReady(node) ? 'ready' : isUnreachable(node) ? 'silent' : 'notReady';
  const isExpected =
    node?.spec?.unschedulable ||
    machine?.status.maintenance ||
    (machine && machine.status.phase !== 'Running') ||
    (machine?.footprint.neverReady && state === 'notReady');
  if (state !== 'ready' && isExpected) return undefined;
  return {
    uid: machine?.metadata.uid,
    state,
    zones: [machine?.owner?.zone, node?.metadata.labels?.[TOPOLOGY_LABEL]].filter(
      (zone) => zone !== undefined,
    ),
    pool: machine?.owner,
    provider: machine?.spec.provider,
  };
}

/** An instance that its platform shows off is not serving, whatever has happened to the Nodes around it. */
async function isSwitchedOff({ providers }: Dependencies, machine: MachineRecord): Promise<boolean> {
  if (!['stopped', 'failed'].includes(machine.status.instanceState ?? '')) return false;
  try {
    const found = await providers.get(machine.spec.provider).lookUp(refOf(machine));
    return typeof found === 'object' && Boolean(found.poweredOff);
  } catch {
    // The platform may be part of the outage, so the machine stays.
    return false;
  }
}
