// Upgrades a host where it stands.
import { hasStatus, Unreachable } from '../../kubernetes/api';
import type { HostUpgrade } from '../../kubernetes/distribution';
import { distributionOf } from '../../kubernetes/distributions';
import { notReadyCause } from '../../kubernetes/health';
import { isNodeOf } from '../../kubernetes/identity';
import { upgradeScript } from '../../kubernetes/in-place';
import { readRevision } from '../../kubernetes/managed/etcd-snapshot';
import { isReady, type Node } from '../../kubernetes/objects';
import { componentsNotReady, podsOn } from '../../kubernetes/pods';
import { accessOf } from '../../model/cluster/managed/state';
import { compareVersions, isVersion } from '../../model/cluster/managed/version';
import { PermanentError } from '../../model/errors';
import { shortHash } from '../../model/hash';
import type { MachineRef } from '../../model/machine/ref';
import { isServer, runsEtcd } from '../../model/machine/roles';
import type { Upgrade } from '../../model/machine/schema';
import { done, inProgress, type PollOptions, type PollResult } from '../../model/machine/wait';
import { currentPlacements, placementFor } from '../../model/pool/placements';
import type { CreatedResources, MachineRecord } from '../../model/stored/machine';
import type { Instance } from '../../providers/interface';
import type { Dependencies } from '../dependencies';
import { etcdAccessOf } from '../etcd/snapshots';
import { pollUntil } from '../runtime/poll';
import { sleep } from '../runtime/sleep';

export type Undrained = NonNullable<CreatedResources['undrained']>;
/** `since` tells one attempt from the next. */
type Attempt = Upgrade & { since: string };

export interface UpgradeActivities {
  /** Says why the machine's Node is not to be drained, if it is not. */
  inspectCluster(ref: MachineRef, upgrade: Upgrade): Promise<Undrained | null>;
  /** Runs the attempt's script once. The result is the time of the host's new certificates, if it has got any. */
  upgradeHost(ref: MachineRef, attempt: Attempt, poll: PollOptions): Promise<PollResult<number | null>>;
}

/** Each look at the host is a login, so there are fewer as the upgrade goes on. */
const PAUSE = { firstMs: 1_000, longestMs: 10_000, share: 1 / 20 };
const ETCD_ANSWERS_WITHIN_MS = 4_000;

const failure = (message: string): Error => new PermanentError('InstanceFailed', message);
const idOf = ({ since }: Attempt): string => shortHash(since);

export function upgradeActivities({ providers, clusters, store, secrets }: Dependencies): UpgradeActivities {
  async function otherServers({ clusterName, uid }: MachineRef): Promise<MachineRecord[]> {
    const machines = await store.fleet.machines({ cluster: clusterName });
    return machines.filter(({ metadata, spec }) => metadata.uid !== uid && isServer(spec.roles));
  }

  /** Asks etcd itself, while no API server answers. With under three members, every upgrade costs the quorum anyway. */
  async function mayRestart(ref: MachineRef): Promise<boolean> {
    const { spec } = ref.cluster!;
    const members = (await otherServers(ref)).filter((other) => runsEtcd(spec, other.spec.roles));
    if (members.length < 2 || !runsEtcd(spec, ref.roles)) return true;
    const access = await etcdAccessOf((await store.clusters.read(ref.clusterName!))!, secrets);
    const ask = (host: string): Promise<number> =>
      readRevision(host, access, { needsQuorum: true, timeoutMs: ETCD_ANSWERS_WITHIN_MS });
    const answers = await Promise.allSettled(
      members.map(({ status }) => Promise.any(status.addresses.map(ask))),
    );
    return answers.every(({ status }) => status === 'fulfilled');
  }

  async function hostOf(ref: MachineRef): Promise<Instance> {
    const found = await providers.get(ref.provider).lookUp(ref);
    if (typeof found === 'object' && found.state === 'running') return found;
    throw failure(`Its instance ${ref.instance!.id} is not running, so it cannot be upgraded.`);
  }

  async function begin(ref: MachineRef, host: Instance, attempt: Attempt): Promise<void> {
    const { version } = attempt;
    const [pool, record] = await Promise.all([
      store.pools.read(ref.owner!.name),
      store.clusters.read(ref.clusterName!),
    ]);
    const isFirst =
      isServer(ref.roles) && (await otherServers(ref)).every(({ status }) => status.version !== version);
    // The pool learns a moment later than the cluster that an upgrade is taken back.
    const isWanted =
      record && pool?.version === version && !(isFirst && compareVersions(record.spec.version!, version) < 0);
    if (!isWanted || pool.metadata.uid !== ref.owner!.uid || !pool.spec.inPlace) {
      throw failure(
        `Its pool no longer upgrades it to ${version}. Nothing has run on the host, so uncordon it.`,
      );
    }
    const upgrade: HostUpgrade = {
      id: idOf(attempt),
      cluster: accessOf(record),
      roles: ref.roles!,
      version,
      install: pool.spec.inPlace.install,
      onlyRenews: ref.version === version,
      isFirst,
      // An adopted machine has no settings of its own for a join.
      joinConfig: placementFor(currentPlacements(pool.spec), ref.owner!).spec.node?.joinConfig,
    };
    if (upgrade.isFirst && ref.undrained !== 'clusterDown') {
      const api = await clusters.of(ref).apiFor(ref);
      await distributionOf(upgrade.cluster).configure?.(api, upgrade.cluster, ref.version ?? version);
    }
    await providers.get(ref.provider).driver.startScript!(host, upgrade.id, upgradeScript(upgrade));
  }

  async function whyScriptGoesOn(ref: MachineRef, attempt: Attempt): Promise<string | undefined> {
    const { driver } = providers.get(ref.provider);
    if (!driver.scriptState) throw failure(`The provider ${ref.provider} cannot upgrade a host in place.`);
    const host = await hostOf(ref);
    const { state, detail } = await driver.scriptState(host, idOf(attempt));
    if (state === 'done') return undefined;
    if (state === 'failed') throw failure(`Its upgrade to ${attempt.version} has failed: ${detail}.`);
    if (state === 'notStarted') await begin(ref, host, attempt);
    return `The host is being upgraded to ${attempt.version}. To see the output, run tenure logs machine ${ref.name}.`;
  }

  async function whyNotBack(ref: MachineRef, attempt: Attempt): Promise<string | undefined> {
    const client = clusters.of(ref);
    const node = await client.nodeOf(ref);
    const reported = node?.status?.nodeInfo?.kubeletVersion ?? 'nothing';
    if (!node || !isVersion(reported, attempt.version)) {
      return `Waiting for the Node ${ref.name} to report ${attempt.version}. It reports ${reported}.`;
    }
    if (!isReady(node)) return `The Node ${ref.name} is upgraded, but is not Ready: ${notReadyCause(node)}`;
    if (!ref.roles!.includes('control-plane')) return undefined;
    const distribution = distributionOf(ref.cluster!.spec);
    const pods = (await podsOn(await client.api(), node.metadata.name)).filter(
      (pod) => ref.version !== attempt.version || (distribution.isRenewed?.(pod, idOf(attempt)) ?? true),
    );
    const missing = componentsNotReady(distribution.controlPlanePods, pods);
    return missing[0] && `Waiting for ${missing.join(', ')} to be ready on the Node ${ref.name}.`;
  }

  return {
    async inspectCluster(ref, { isRetry }) {
      try {
        const { items } = await (await clusters.of(ref).apiFor(ref)).list<Node>('/api/v1/nodes');
        return items.length === 1 && isNodeOf(items[0], ref) ? 'onlyNode' : null;
      } catch (error) {
        // The last attempt has drained the Node, and may have stopped the API server that the endpoint leads to, or a member
        // that the quorum needs. Only another attempt can bring that back.
        const isDown = error instanceof Unreachable || hasStatus(error, 500, 503, 504);
        if (isRetry && isDown && isServer(ref.roles) && (await mayRestart(ref))) return 'clusterDown';
        throw error;
      }
    },

    upgradeHost(ref, attempt, poll) {
      const { renewsInUpgrade } = distributionOf(ref.cluster!.spec);
      const renews = isServer(ref.roles) && (renewsInUpgrade || ref.version === attempt.version);
      let [polls, hasEnded] = [0, false];
      return pollUntil<number | null>(
        poll,
        async () => {
          const pauseMs = hasEnded ? 0 : (store.clock.now() - Date.parse(attempt.since)) * PAUSE.share;
          await sleep(polls++ && Math.max(PAUSE.firstMs, Math.min(PAUSE.longestMs, pauseMs)), store.clock);
          const running = hasEnded ? undefined : await whyScriptGoesOn(ref, attempt);
          hasEnded = !running;
          const reason = running ?? (await whyNotBack(ref, attempt));
          return reason ? inProgress(reason) : done(renews ? store.clock.now() : null);
        },
        store.clock,
      );
    },
  };
}
