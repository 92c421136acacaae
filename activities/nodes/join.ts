import { nodePath } from '../../kubernetes/cluster-client';
import { distributionOf } from '../../kubernetes/distributions';
import { healthOf, notReadyCause } from '../../kubernetes/health';
import { isNodeOf } from '../../kubernetes/identity';
import { issueToken, revokeToken } from '../../kubernetes/join/token';
import { isReady, type Node } from '../../kubernetes/objects';
import { Backoff } from '../../model/backoff';
import { isVersion } from '../../model/cluster/managed/version';
import { PermanentError } from '../../model/errors';
import type { MachineRef } from '../../model/machine/ref';
import type { NodeHealth } from '../../model/machine/schema';
import { done, inProgress, type PollOptions, type PollResult } from '../../model/machine/wait';
import { TOPOLOGY_LABEL, ZONE_LABEL } from '../../model/pool/placements';
import type { Providers } from '../../providers/runtime/configured-provider';
import type { Store } from '../../store';
import { sagas } from '../../store/stored/definitions';
import type { Dependencies } from '../dependencies';
import { bootingInstance, BootWatch } from '../instances/boot-watch';
import { attemptSignal, callingWorkflow } from '../runtime/context';
import { pollUntil } from '../runtime/poll';
import { sleep } from '../runtime/sleep';
import { type ClusterCopy, copyCluster } from './cluster-copy';

export interface JoinActivities {
  /** Returns the copy of the Cluster that the machine keeps, or null if the Cluster is gone or is being deleted. */
  checkCluster(ref: MachineRef, name: string): Promise<ClusterCopy | null>;
  waitForNodeName(ref: MachineRef, poll: PollOptions): Promise<PollResult>;
  issueJoinToken(ref: MachineRef, goodUntil: number): Promise<void>;
  waitForNode(
    ref: MachineRef,
    poll: PollOptions,
  ): Promise<PollResult<{ systemUuid?: string; health: NodeHealth }>>;
  labelNode(ref: MachineRef, labels: Record<string, string>): Promise<void>;
  revokeJoinToken(ref: MachineRef): Promise<void>;
}

export function joinActivities(dependencies: Dependencies): JoinActivities {
  const { clusters, providers, store } = dependencies;
  return {
    async checkCluster(ref, name) {
      // All machines share one read of the visibility store, which allows few calls a second.
      const backoff = new Backoff({ firstMs: 100, longestMs: 5_000 });
      while (!(await store.fleet.has(ref))) await sleep(backoff.next(), store.clock);
      return copyCluster(dependencies, ref, name);
    },

    waitForNodeName(ref, poll) {
      const client = clusters.of(ref);
      const password = distributionOf(ref.cluster!.spec).nodeSecretName?.(ref.name);
      const [nextNodes, nextSecrets] = [client.nodes.reader(), client.secretNames.reader()];
      return pollUntil(
        poll,
        async () => {
          const [nodes, secrets] = await Promise.all([nextNodes(), password ? nextSecrets() : undefined]);
          // After a restore from a backup, the machine may have joined already.
          if (isNodeOf(nodes.get(ref.name), ref)) return done(null);
          if (nodes.has(ref.name)) {
            return inProgress(
              `A Node named ${ref.name} exists that is not this machine's, and blocks the join. If its host is gone, delete it with kubectl.`,
            );
          }
          return secrets?.has(`kube-system/${password}`)
            ? inProgress(
                `The Secret kube-system/${password} of an earlier host blocks the join. If that host is gone, delete it with kubectl.`,
              )
            : done(null);
        },
        store.clock,
      );
    },

    async issueJoinToken(ref, goodUntil) {
      const api = await clusters.failOnRefusal(() => clusters.of(ref).apiFor(ref));
      // A Temporal worker that was frozen can reach either line after the create has already revoked the token.
      if (await isTooLateForToken(store)) return;
      await clusters.failOnRefusal(() => issueToken(api, ref, goodUntil));
      if (await isTooLateForToken(store)) await revokeToken(api, ref.uid);
    },

    waitForNode(ref, poll) {
      const boot = new BootWatch(dependencies, ref);
      const instance = `Instance ${ref.instance!.id}`;
      const nextNodes = clusters.of(ref).nodes.reader(ref.name);
      return pollUntil(
        poll,
        async () => {
          const node = (await nextNodes()).get(ref.name);
          if (isNodeOf(node, ref)) assertVersion(node, ref);
          // The cluster's first control-plane machines do not wait for Ready, which may need an add-on that needs a worker node.
          if (isNodeOf(node, ref) && (isReady(node) || ref.neverReady)) {
            return done({ systemUuid: node.status?.nodeInfo?.systemUUID, health: healthOf(node) });
          }
          await boot.check();
          // A cloud controller finds the Node's instance by this ID, and some network plug-ins start only after that.
          if (isNodeOf(node, ref) && ref.cluster!.spec.cloudProvider && !node.spec?.providerID) {
            const providerID = await providerIdOf(providers, ref);
            if (providerID) {
              await (await clusters.of(ref).api()).patch(node, nodePath(ref.name), { spec: { providerID } });
            }
          }

          if (!node) {
            return inProgress(
              `${instance} runs, but no Node has registered. Look at the join's output, and check that it can reach the cluster.`,
            );
          }
          return inProgress(
            isNodeOf(node, ref)
              ? `The Node ${ref.name} has registered, but is not Ready: ${notReadyCause(node)}`
              : `${instance} runs, but the Node named ${ref.name} is not this machine's, and blocks the join.`,
          );
        },
        store.clock,
      );
    },

    async labelNode(ref, given) {
      const client = clusters.of(ref);
      const node = await clusters.failOnRefusal(() => client.nodeOf(ref));
      if (!node) {
        throw new PermanentError(
          'JoinFailed',
          `The Node ${ref.name} was Ready, and then deleted. Replace the machine.`,
        );
      }
      const labels = { ...ownLabelsOf(node, ref), ...given };
      // The ID can be set only once, and a cloud controller may have set it already.
      const providerID = node.spec?.providerID ? undefined : await providerIdOf(providers, ref);
      const change = { metadata: { labels }, spec: { providerID } };
      const api = await client.api();
      // The reads may have taken so long that Tenure has let go of the Node.
      attemptSignal()?.throwIfAborted();
      await clusters.failOnRefusal(() => api.patch(node, nodePath(ref.name), change));
    },

    revokeJoinToken: (ref) =>
      clusters.failOnRefusal(() =>
        clusters
          .of(ref)
          .apiFor(ref)
          .then((api) => revokeToken(api, ref.uid)),
      ),
  };
}

/**
 * Whether the create has ended, or has begun to revoke its token. A create that may have more than one attempt to issue
 * it writes each step to its memo before the call is made.
 */
async function isTooLateForToken(store: Store): Promise<boolean> {
  const run = await store.openRun(callingWorkflow());
  const steps = run && sagas.create.read(run).progress?.status.steps;
  return !run || Boolean(steps?.some(({ name }) => name === 'revokeJoinToken'));
}

/** The labels for a Node's roles and its zone, which its kubelet may not set itself. */
export function ownLabelsOf(node: Node, ref: MachineRef): Record<string, string> {
  const value = distributionOf(ref.cluster!.spec).roleLabelValue;
  const roles = ref.roles!.map((role) => [`node-role.kubernetes.io/${role}`, value] as const);
  return { ...Object.fromEntries(roles), ...zoneLabels(node, ref) };
}

/** A cloud controller gives a Node the platform's own name for its zone, which volumes depend on. That one is left alone. */
function zoneLabels({ metadata }: Node, { owner, cluster }: MachineRef): Record<string, string> {
  if (!owner?.zone) return {};
  const isSetByOthers = cluster!.spec.cloudProvider ?? metadata.labels?.[TOPOLOGY_LABEL];
  return { [ZONE_LABEL]: owner.zone, ...(!isSetByOthers && { [TOPOLOGY_LABEL]: owner.zone }) };
}

function assertVersion({ status }: Node, { name, version }: MachineRef): void {
  const reported = status?.nodeInfo?.kubeletVersion;
  if (!version || !reported || isVersion(reported, version)) return;
  throw new PermanentError(
    'JoinFailed',
    `The Node ${name} has the kubelet ${reported}, but the machine must run ${version}. Give it an image with that version.`,
  );
}

export async function providerIdOf(providers: Providers, ref: MachineRef): Promise<string | undefined> {
  const provider = providers.get(ref.provider);
  if (!provider.type.cloudController) return undefined;
  const instance = bootingInstance(ref, await provider.lookUp(ref));
  if (!instance) throw new Error(`Instance ${ref.instance!.id} is not visible yet.`);
  return instance.providerId;
}
