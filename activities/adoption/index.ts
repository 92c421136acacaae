import { sleep } from '@temporalio/activity';
import { whyNotOn } from '../../kubernetes/adoption/match';
import { controllerWarnings, markNode, rolesOf, unmarkNode } from '../../kubernetes/adoption/node';
import { whyInstanceIsRefused, whyNodeIsRefused } from '../../kubernetes/adoption/refusals';
import { failOnRefusal, nodePath } from '../../kubernetes/cluster-client';
import { healthOf } from '../../kubernetes/health';
import { machineUidOf } from '../../kubernetes/identity';
import type { Node } from '../../kubernetes/objects';
import { Backoff } from '../../model/backoff';
import { PermanentError } from '../../model/errors';
import type { NodeHealth } from '../../model/machine';
import type { MachineRef } from '../../model/machine-ref';
import { isVersion } from '../../model/managed/version';
import type { MachineRecord } from '../../model/record';
import { runsEtcd } from '../../model/roles';
import type { NodeSettings } from '../../model/settings';
import { done, inProgress, type PollOptions, type PollResult } from '../../model/wait';
import type { DiscoveredInstance } from '../../providers/interface';
import type { Dependencies } from '../dependencies';
import { type ClusterCopy, copyCluster } from '../nodes/cluster-copy';
import { pollUntil } from '../runtime/poll';

export interface AdoptedInstance {
  /** The provider's account ID. */
  scope: string;
  addresses: string[];
  cluster?: ClusterCopy;
}

export interface AdoptedNode {
  systemUuid?: string;
  version?: string;
  health: NodeHealth;
  warnings: string[];
}

export interface AdoptionActivities {
  /**
   * Checks the Cluster, the instance and its Node, and then tags the instance. Returns null if the Cluster is gone or is
   * being deleted.
   */
  adoptInstance(ref: MachineRef, id: string): Promise<AdoptedInstance | null>;
  adoptNode(ref: MachineRef, settings: NodeSettings | undefined): Promise<AdoptedNode>;
  releaseNode(ref: MachineRef): Promise<void>;
  /** Takes the machine's tags off its instances, and waits until the platform shows that. `id` is an adoption's. */
  releaseInstance(ref: MachineRef, id: string | undefined, poll: PollOptions): Promise<PollResult>;
}

const POLL_MS = 600;

function refuse(reason: string | undefined): void {
  if (reason) throw new PermanentError('InvalidSpec', reason);
}

export function adoptionActivities(dependencies: Dependencies): AdoptionActivities {
  const { providers, clusters, store } = dependencies;

  /**
   * Most platforms let a second tag overwrite the first. So each adopter waits until lists show it, and then looks for
   * others, and at least one of two sees the other. The later one fails, and the earlier one waits for that.
   */
  async function yieldToRivals(ref: MachineRef, id: string): Promise<void> {
    const backoff = new Backoff({ firstMs: 100, longestMs: 5_000 });
    let listed: MachineRecord[];
    for (; ; await sleep(backoff.next())) {
      listed = (await store.fleet.machinesSoon({ provider: ref.provider })).filter(
        ({ spec }) => spec.adopt?.instanceId === id,
      );
      if (listed.some(({ metadata }) => metadata.uid === ref.uid)) break;
    }
    const order = ({ metadata }: MachineRecord): string => metadata.creationTimestamp + metadata.uid;
    const own = listed.find(({ metadata }) => metadata.uid === ref.uid)!;
    for (const { metadata } of listed.filter((each) => each !== own)) {
      const rival = await store.machines.read(metadata.name, metadata.uid);
      if (!rival || !['Provisioning', 'Running'].includes(rival.status.phase)) continue;
      const sentence = `The machine ${metadata.name} has also asked for the instance ${id}.`;
      if (order(rival) < order(own) || rival.status.phase === 'Running') refuse(sentence);
      throw new Error(sentence);
    }
  }

  /** Returns the Node of the machine's name, unless it cannot become the machine's. */
  async function admissibleNode(ref: MachineRef): Promise<Node> {
    const { name, roles = [], cluster, clusterName, version } = ref;
    const node = await failOnRefusal(
      clusters
        .of(ref)
        .api()
        .then((api) => api.find<Node>(nodePath(name))),
    );
    if (!node) {
      throw new PermanentError(
        'InvalidSpec',
        `The cluster ${clusterName} has no Node ${name}. An adopted machine must have its Node's name.`,
      );
    }
    if (machineUidOf(node) === ref.uid) return node;
    refuse(await whyNodeIsRefused(node, store.machines));
    const actual = rolesOf(node, cluster!.spec);
    if (
      actual.includes('control-plane') !== roles.includes('control-plane') ||
      runsEtcd(cluster!.spec, actual) !== runsEtcd(cluster!.spec, roles)
    ) {
      refuse(`The Node ${name} has the roles ${actual.join(', ')}. Give the machine the same spec.roles.`);
    }
    const kubelet = node.status?.nodeInfo?.kubeletVersion;
    if (version && kubelet && !isVersion(kubelet, version)) {
      refuse(`The Node ${name} runs ${kubelet}, and its pool runs ${version}.`);
    }
    return node;
  }

  return {
    async adoptInstance(ref, id) {
      const provider = providers.get(ref.provider);
      const { driver } = provider;
      const scope = await provider.accountId();
      if (!driver.adopt) refuse(`The provider ${ref.provider} cannot adopt instances.`);
      const isOwn = ({ owner }: DiscoveredInstance): boolean =>
        owner?.isOurs === true && owner.uid === ref.uid;

      await yieldToRivals(ref, id);
      const cluster = ref.clusterName ? await copyCluster(dependencies, ref, ref.clusterName) : undefined;
      if (cluster === null) return null;
      const [found] = await driver.discover!(id);
      if (!found) refuse(`The provider ${ref.provider} has no instance ${id}.`);
      if (!isOwn(found!)) refuse(whyInstanceIsRefused(found!));
      if (cluster) refuse(whyNotOn(await admissibleNode({ ...ref, cluster }), found!));

      // An orphan has the marks of its create, by which its provider finds its disks, and keeps them.
      if (!(ref.wasOrphan && isOwn(found!))) await driver.adopt!({ id, uid: ref.uid, name: ref.name });
      const instance = await driver.get(ref.uid, id);
      if (!instance) throw new Error(`The instance ${id} does not show the machine's tags yet.`);
      return { scope, addresses: instance.addresses, cluster };
    },

    async adoptNode(ref, settings) {
      const node = await admissibleNode(ref);
      await failOnRefusal(markNode(await clusters.of(ref).api(), node, ref.uid, settings));
      const { systemUUID, kubeletVersion } = node.status?.nodeInfo ?? {};
      return {
        systemUuid: systemUUID,
        version: kubeletVersion,
        health: healthOf(node),
        warnings: controllerWarnings(node),
      };
    },

    async releaseNode(ref) {
      const client = clusters.of(ref);
      const node = await client.nodeOf(ref);
      // The marks of another machine stay, also on this machine's own Node.
      if (node && machineUidOf(node) === ref.uid)
        await unmarkNode(await client.api(), node, ref.cluster!.spec);
    },

    releaseInstance(ref, adopted, poll) {
      const provider = providers.get(ref.provider);
      const { driver } = provider;
      let polls = 0;
      return pollUntil(poll, async () => {
        // The list shows an instance whose ID never reached the history, and sets the pace.
        const listed = (await provider.inventory.next(polls++ && POLL_MS)).get(ref.uid) ?? [];
        if (!driver.release) {
          if (adopted) return done(null);
          throw new Error(`The provider ${ref.provider} cannot let go of an instance.`);
        }
        await provider.assertSameAccount(ref);
        const ids = [adopted, ref.instance?.id, ...listed.map(({ id }) => id)].filter(
          (id) => id !== undefined,
        );
        for (const id of new Set(ids)) {
          await driver.release(ref.uid, id);
          const [found] = await driver.discover!(id);
          if (found?.owner?.isOurs && found.owner.uid === ref.uid && found.state !== 'leftoverDisk') {
            return inProgress(`Waiting for the machine's tags to be off the instance ${id}.`);
          }
        }
        return done(null);
      });
    },
  };
}
