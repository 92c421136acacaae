import { whyNotOn } from '../../kubernetes/adoption/match';
import { controllerWarnings, markNode } from '../../kubernetes/adoption/node';
import {
  claimedBy,
  noSuchNode,
  whyInstanceIsRefused,
  whyNodeIsRefused,
  whyNotOnOrphan,
  whyOrphanIsRefused,
  whyRolesDiffer,
} from '../../kubernetes/adoption/refusals';
import { nodePath } from '../../kubernetes/cluster-client';
import { healthOf } from '../../kubernetes/health';
import { machineUidOf } from '../../kubernetes/identity';
import { revokeToken } from '../../kubernetes/join/token';
import type { Node } from '../../kubernetes/objects';
import { isVersion } from '../../model/cluster/managed/version';
import { PermanentError } from '../../model/errors';
import { type MachineRef, tenantOf } from '../../model/machine/ref';
import type { NodeHealth } from '../../model/machine/schema';
import type { NodeSettings } from '../../model/machine/settings';
import type { DiscoveredInstance } from '../../providers/interface';
import { heldAddresses } from '../../providers/runtime/states';
import type { Dependencies } from '../dependencies';
import { type ClusterCopy, copyCluster } from '../nodes/cluster-copy';
import { sleep } from '../runtime/sleep';
import { hasTagsOf } from './release';

export interface AdoptedInstance {
  /** The platform's own ID, if the spec has named the instance in another way. Old histories have none. */
  id?: string;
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
  adoptInstance(ref: MachineRef, id: string, unverified?: boolean): Promise<AdoptedInstance | null>;
  adoptNode(ref: MachineRef, settings: NodeSettings | undefined): Promise<AdoptedNode>;
}

const POLL_MS = 600;

function refuse(reason: string | undefined): void {
  if (reason) throw new PermanentError('InvalidSpec', reason);
}

export function adoptionActivities(dependencies: Dependencies): AdoptionActivities {
  const { providers, clusters, store } = dependencies;

  /** Returns the instance, unless it cannot become the machine's. */
  async function admissibleInstance(ref: MachineRef, id: string): Promise<DiscoveredInstance> {
    const [found] = await providers.get(ref.provider).driver.discover!(id);
    if (!found) {
      throw new PermanentError('InvalidSpec', `The provider ${ref.provider} has no instance ${id}.`);
    }
    const isTagged = hasTagsOf(ref, found);
    if (!isTagged) refuse(await whyOrphanIsRefused(found, store.machines));
    refuse(whyInstanceIsRefused(isTagged ? { ...found, owner: undefined } : found));
    return found;
  }

  /** Returns the Node of the machine's name, unless it cannot become the machine's. */
  async function admissibleNode(ref: MachineRef): Promise<Node> {
    const { name, roles, cluster, clusterName, version } = ref;
    const node = await clusters.failOnRefusal(() =>
      clusters
        .of(ref)
        .api()
        .then((api) => api.find<Node>(nodePath(name))),
    );
    if (!node) throw new PermanentError('InvalidSpec', noSuchNode(clusterName!, name));
    const isMarked = machineUidOf(node) === ref.uid;
    if (!isMarked) refuse(await whyNodeIsRefused(node, store.machines));
    refuse(whyRolesDiffer(node, cluster!.spec, roles));
    const kubelet = node.status?.nodeInfo?.kubeletVersion;
    if (!isMarked && version && kubelet && !isVersion(kubelet, version)) {
      refuse(`The Node ${name} runs ${kubelet}, and its pool runs ${version}.`);
    }
    return node;
  }

  return {
    async adoptInstance(ref, given, unverified) {
      const provider = providers.get(ref.provider);
      const { driver } = provider;
      const scope = await provider.accountOf(ref);
      if (!driver.adopt) refuse(`The provider ${ref.provider} cannot adopt instances.`);

      // Most platforms let a second tag overwrite the first. The claim is on the platform's own ID in its account,
      // because an instance can have several names, and an account several providers. Hosts are in no account.
      const account = provider.definition.hosts.length > 0 ? ref.provider : scope;
      const { id } = await admissibleInstance(ref, given);
      const rival = await store.adoptions.take(`${account}\n${id}`, ref);
      refuse(rival && claimedBy(rival, id));
      while (!(await store.fleet.has(ref))) await sleep(POLL_MS, store.clock);
      const cluster = ref.clusterName
        ? await copyCluster(dependencies, ref, ref.clusterName, false)
        : undefined;
      if (cluster === null) return null;
      // The claim's last holder may have tagged the instance since the first look.
      const found = await admissibleInstance(ref, id);
      const isOrphan = Boolean(ref.wasOrphan) && hasTagsOf(ref, found);
      if (cluster) {
        const node = await admissibleNode({ ...ref, cluster });
        refuse(isOrphan ? whyNotOnOrphan(node, found, ref.uid) : whyNotOn(node, found, unverified));
      }

      // An orphan has the marks of its create, by which its provider finds its disks, and keeps them.
      if (!isOrphan) {
        await driver.adopt!({ id, uid: ref.uid, name: ref.name, tenant: tenantOf({ ...ref, cluster }) });
      }
      const instance = await driver.get(ref.uid, id);
      if (!instance) throw new Error(`The instance ${id} does not show the machine's tags yet.`);
      const addresses = heldAddresses({ ...instance, staticAddress: found.staticAddress });
      return { id, scope, addresses, cluster };
    },

    async adoptNode(ref, settings) {
      const node = await admissibleNode(ref);
      await clusters.failOnRefusal(async () => {
        const api = await clusters.of(ref).api();
        // The records may have forgotten a create that had not revoked its token yet.
        if (ref.wasOrphan) await revokeToken(api, ref.uid);
        await markNode(api, node, ref.uid, settings);
      });
      const { systemUUID, kubeletVersion } = node.status?.nodeInfo ?? {};
      return {
        systemUuid: systemUUID,
        version: kubeletVersion,
        health: healthOf(node),
        warnings: controllerWarnings(node),
      };
    },
  };
}
