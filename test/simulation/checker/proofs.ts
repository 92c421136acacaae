// Whatever proof Tenure has, a pod that its host really runs may be ended without an eviction only if one is true.
import { ruleFor } from '../../../model/cluster/drain-rules';
import { milliseconds } from '../../../model/duration';
import { kernel } from '../kernel';
import type { Host } from '../world/host';
import type { Cluster } from '../world/kubernetes/cluster';
import type { Kubelet } from '../world/kubernetes/kubelet';
import type { RunningPod } from '../world/kubernetes/pod';
import type { Entry, Ledger } from './ledger';
import { has } from './requests';

export function checkProofs(ledger: Ledger) {
  const { world, requests } = ledger;
  const startedAt = new WeakMap<RunningPod, number>();
  /** A guest runs on while its platform deletes it, and may even join its cluster in that time. */
  const condemned = new WeakSet<Host>();
  /** The clusters in whose control plane Tenure has had a machine. */
  const joined = new WeakSet<Cluster>();

  /** By UID: when a machine was last being restarted for its health. Its pool's decision is judged as it is taken. */
  const healingAt = new Map<string, number>();

  world.on('machineChanged', ({ metadata }, before) => {
    if (before?.status.maintenance?.state === 'Healing') healingAt.set(metadata.uid, kernel.played);
  });
  world.on('podStarted', (pod) => startedAt.set(pod, kernel.played));
  world.on('hostCondemned', (host, by) => {
    const kubelet = world.kubelets.get(host);
    const isFirst = !condemned.has(host);
    condemned.add(host);
    if (!kubelet || !isFirst) return;
    if (kubelet.isServer && isTenures(host)) joined.add(kubelet.cluster);
    if (by === 'tenure') judge(kubelet, kubelet.pods, 'destroys');
  });
  world.on('hostCleaned', (host) => condemned.delete(host));
  world.on('podLost', (pod, _, loss, by) => {
    const words = { hostStopped: 'reboots', taint: 'taints', nodeDeleted: 'deletes the Node of' };
    if (loss === 'hostStopped' && isBeingHealed(ledger.of(pod.kubelet.host))) return;
    if (by === 'tenure' && loss !== 'hostCleaned' && !condemned.has(pod.kubelet.host)) {
      judge(pod.kubelet, [pod], words[loss]);
    }
  });

  function isBeingHealed(entry: Entry | undefined) {
    const { metadata, status } = entry?.record ?? {};
    return (
      status?.maintenance?.state === 'Healing' ||
      ledger.isInRace(healingAt.get(metadata?.uid ?? '') ?? -Infinity)
    );
  }

  function judge(kubelet: Kubelet, pods: RunningPod[], verb: string) {
    const { host, cluster } = kubelet;
    const entry = ledger.of(host);
    const pod = pods.find((each) => each.hasToLeave && !mayStay(each) && !isUnforeseeable(each, entry));
    if (!pod || !ledger.isKnownToBeIn(cluster, host) || isToldTo(host, entry) || nothingSurvives(cluster)) {
      return;
    }
    if (isStillFounding(cluster, entry) || ledger.isStillRestoring(host)) return;
    const message = `Tenure ${verb} ${host}, which runs the ${pod}${pod.isGuarded ? ' under a budget' : ''}.`;
    world.violate(
      'no pod is lost without a proof',
      message,
      host.name,
      kubelet.nodeName,
      entry?.record.metadata.name,
    );
  }

  /** A rule that has been taken back may have been in force at Tenure's last look. */
  function mayStay({ kubelet, object }: RunningPod) {
    return requests.find('PUT clusters', kubelet.cluster.name).some(({ body }) => {
      const { behavior } = ruleFor(body?.spec?.drain ?? [], object.metadata);
      // Nothing would report the end of a pod that is only waited for.
      return behavior === 'skip' || (behavior === 'wait' && !kubelet.isHeard);
    });
  }

  /** Tenure's last look came after the request, so only a pod that is newer than that can have escaped it. */
  function isUnforeseeable(pod: RunningPod, entry: Entry | undefined) {
    const at = startedAt.get(pod)!;
    const askedAt = entry?.deletingSince ?? ledger.orphanDeletesOf(pod.kubelet.host)[0]?.askedAt ?? 0;
    return at >= askedAt && ledger.isInRace(at);
  }

  /** Nobody gets credentials before the founding has finished, so the pods can only be those of the cluster's add-ons. */
  function isStillFounding({ name }: Cluster, entry: Entry | undefined) {
    const record = world.records.clusters.get(name);
    const mayBeFounder = entry && !entry.hasRun && entry.record.spec.roles?.includes('control-plane');
    return mayBeFounder && record?.managed && !record.founding?.foundedAt;
  }

  function isToldTo(host: Host, entry: Entry | undefined) {
    const asked = [...ledger.orphanDeletesOf(host), ...(entry ? ledger.deletesOf(entry) : [])];
    if (asked.some((each) => has(each, 'force') || has(each, 'abandon'))) return true;
    if (!entry?.record.spec.timeouts.drain) return false;
    const { metadata, spec, status } = entry.record;
    const began = entry.hasRun ? (metadata.deletionTimestamp ?? status.maintenance?.since) : undefined;
    return kernel.now - Date.parse(began ?? metadata.creationTimestamp) >= milliseconds(spec.timeouts.drain!);
  }

  function isTenures(host: Host) {
    const entry = ledger.of(host);
    return entry !== undefined && !entry.record.deletion?.keep;
  }

  function nothingSurvives(cluster: Cluster) {
    const deletes = [
      ...requests.find('DELETE clusters', cluster.name),
      ...requests.find('cancel cluster', cluster.name),
    ];
    const servers = [...cluster.kubelets.values()].filter(({ isServer }) => isServer);
    // A host can run on after its member was removed, or after the last real member has died, and is no control plane then.
    const isStranded = (host: Host) => {
      const { plane, member, isMember } = world.controlPlanes.servers.get(host) ?? {};
      return plane?.isGone || (member && !isMember);
    };
    const isAllTenures = servers.every(
      ({ host }) => isTenures(host) || condemned.has(host) || !host.isOn || isStranded(host),
    );
    return (
      deletes.length > 0 &&
      isAllTenures &&
      (joined.has(cluster) || servers.some(({ host }) => isTenures(host)))
    );
  }
}
