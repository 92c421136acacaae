import { sleep } from '@temporalio/activity';
import type { NodeHealth } from '../../model/machine';
import type { Footprint } from '../../model/record';
import { roleErrors } from '../../model/roles';
import { done, type Sighting, underWay, type Vigil } from '../../model/sighting';
import type { Subject } from '../../model/subject';
import type { Store } from '../../store';
import type { Dependencies } from '..';
import { bootingInstance, BootWatch } from '../boot-watch';
import type { Platform } from '../platform';
import { PermanentError } from '../providers/provider';
import { PROVIDER_TYPES } from '../providers/types';
import { callingWorkflow } from '../runtime';
import { keepWatch } from '../vigil';
import { isNodeOf, nodePath, passwordSecretName, refusalsFail } from './cluster-access';
import { healthOf, notReadyCause } from './health';
import { issueToken, revokeToken } from './join-token';
import { isReady } from './objects';

export interface JoinActivities {
  /** Returns the machine's copy of its cluster, or null if that is gone or going. */
  checkCluster(subject: Subject, name: string): Promise<Footprint['cluster'] | null>;
  waitForNodeName(subject: Subject, vigil: Vigil): Promise<Sighting>;
  issueJoinToken(subject: Subject, goodUntil: number): Promise<void>;
  waitForNode(subject: Subject, vigil: Vigil): Promise<Sighting<{ systemUuid?: string; health: NodeHealth }>>;
  labelNode(subject: Subject, labels: Record<string, string>): Promise<void>;
  revokeJoinToken(subject: Subject): Promise<void>;
}

export function joinActivities(dependencies: Dependencies): JoinActivities {
  const { clusters, platforms, store } = dependencies;
  return {
    async checkCluster(subject, name) {
      // A cluster's delete marks the cluster and then lists its machines. We get listed and then look for
      // the mark, so at least one of us sees the other.
      // All machines share the one read of the visibility store, which allows few calls a second.
      for (let pauseMs = 100; !(await store.fleet.has(subject)); pauseMs = Math.min(5_000, pauseMs * 2)) {
        await sleep(pauseMs);
      }
      const cluster = await store.clusters.read(name);
      if (!cluster || cluster.deletion) return null;

      const [refusal] = roleErrors(cluster.spec, { roles: subject.roles, cluster: name }, 'spec');
      if (refusal) throw new PermanentError('InvalidSpec', `${refusal.field}: ${refusal.message}`);
      return { spec: cluster.spec, id: await refusalsFail(clusters.get(cluster.spec).id()) };
    },

    waitForNodeName(subject, vigil) {
      const access = clusters.of(subject);
      const password = passwordSecretName(subject.cluster!.spec, subject.name);
      return keepWatch(vigil, async () => {
        const [nodes, secrets] = await Promise.all([
          access.nodes.next(),
          password ? access.secretNames.next() : undefined,
        ]);
        // After a restore from a backup, the machine may have joined already.
        if (isNodeOf(nodes.get(subject.name), subject)) return done(null);
        if (nodes.has(subject.name)) {
          return underWay(
            `A Node named ${subject.name} exists that is not this machine's, and blocks the join. If its host is gone, delete it with kubectl.`,
          );
        }
        return secrets?.has(`kube-system/${password}`)
          ? underWay(
              `The Secret kube-system/${password} of an earlier host blocks the join. If that host is gone, delete it with kubectl.`,
            )
          : done(null);
      });
    },

    async issueJoinToken(subject, goodUntil) {
      const api = await refusalsFail(clusters.of(subject).apiFor(subject));
      // A worker that was frozen can come to either line after its create has revoked the token.
      if (await isTooLateForToken(store, subject)) return;
      await refusalsFail(issueToken(api, subject, goodUntil));
      if (await isTooLateForToken(store, subject)) await revokeToken(api, subject.uid);
    },

    waitForNode(subject, vigil) {
      const boot = new BootWatch(dependencies, subject);
      const instance = `Instance ${subject.instance!.id}`;
      return keepWatch(vigil, async () => {
        const node = (await clusters.of(subject).nodes.next()).get(subject.name);
        if (isNodeOf(node, subject) && isReady(node)) {
          return done({ systemUuid: node.status?.nodeInfo?.systemUUID, health: healthOf(node) });
        }
        await boot.check();
        // A cloud controller finds its instance by this ID, and some networks come up only once it has.
        if (isNodeOf(node, subject) && subject.cluster!.spec.cloudProvider && !node.spec?.providerID) {
          const providerID = await providerIdOf(platforms.get(subject.provider), subject);
          if (providerID) {
            await (
              await clusters.of(subject).api()
            ).patch(node, nodePath(subject.name), { spec: { providerID } });
          }
        }

        if (!node) {
          return underWay(
            `${instance} runs, but no Node has registered. Look at the join's output, and check that it can reach the cluster.`,
          );
        }
        return underWay(
          isNodeOf(node, subject)
            ? `The Node ${subject.name} has registered, but is not Ready: ${notReadyCause(node)}`
            : `${instance} runs, but the Node named ${subject.name} is not this machine's, and blocks the join.`,
        );
      });
    },

    async labelNode(subject, given) {
      const access = clusters.of(subject);
      const node = await refusalsFail(access.nodeOf(subject));
      if (!node) {
        throw new PermanentError(
          'JoinFailed',
          `The Node ${subject.name} was Ready, and then deleted. Replace the machine.`,
        );
      }
      const value = subject.cluster!.spec.distribution === 'kubeadm' ? '' : 'true';
      const labels = {
        ...Object.fromEntries(subject.roles!.map((role) => [`node-role.kubernetes.io/${role}`, value])),
        ...given,
      };
      // It can be set only once, and a cloud controller may have been first.
      const providerID = node.spec?.providerID
        ? undefined
        : await providerIdOf(platforms.get(subject.provider), subject);
      const change = { metadata: { labels }, spec: { providerID } };
      await refusalsFail((await access.api()).patch(node, nodePath(subject.name), change));
    },

    revokeJoinToken: (subject) =>
      refusalsFail(
        clusters
          .of(subject)
          .apiFor(subject)
          .then((api) => revokeToken(api, subject.uid)),
      ),
  };
}

/** A step is in the create's progress before its call is made. */
async function isTooLateForToken(store: Store, { uid }: Subject): Promise<boolean> {
  const progress = await store.machines.readProgress('create', uid);
  const revoking = progress?.status.steps.some(({ name }) => name === 'revokeJoinToken');
  return revoking || !(await store.isOpen(callingWorkflow()));
}

async function providerIdOf(platform: Platform, subject: Subject): Promise<string | undefined> {
  if (!PROVIDER_TYPES[platform.settings.type]!.cloudController) return undefined;
  const instance = bootingInstance(subject, await platform.lookUp(subject));
  if (!instance) throw new Error(`Instance ${subject.instance!.id} is not visible yet.`);
  return instance.providerId;
}
