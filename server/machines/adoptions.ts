import { z } from 'zod';
import { withTimeout } from '../../io/timeout';
import { type Match, matchOf } from '../../kubernetes/adoption/match';
import { controllerWarnings, rolesOf } from '../../kubernetes/adoption/node';
import {
  whyInstanceIsRefused,
  whyNodeIsRefused,
  whyOrphanIsRefused,
} from '../../kubernetes/adoption/refusals';
import { machineUidOf } from '../../kubernetes/identity';
import type { Node } from '../../kubernetes/objects';
import { includes, placeOfMachine, placeOnProvider } from '../../model/access/scope';
import { ONLY_UNCONFINED_ADOPTS } from '../../model/access/touches';
import { accessOf } from '../../model/cluster/managed/state';
import { type AdoptionCandidate, adoptionCandidate } from '../../model/machine/adoption';
import { roleErrors } from '../../model/machine/join-errors';
import { newRecord } from '../../model/machine/record';
import { machineSpec } from '../../model/machine/schema';
import { type Settings, settingsOf, threeWayMerge, withSettings } from '../../model/machine/settings';
import { name } from '../../model/manifests/fields';
import { parseSelector, selects } from '../../model/manifests/selector';
import { poolAdoptionConflict } from '../../model/pool/adoption';
import { poolSettingsOf } from '../../model/pool/members';
import { targetOf } from '../../model/pool/revisions';
import { messageOf, TenureError } from '../../model/problem';
import type { MachineRecord } from '../../model/stored/machine';
import type { ClusterRecord } from '../../model/stored/owners';
import { someOf } from '../../model/text';
import type { DiscoveredInstance } from '../../providers/interface';
import type { Backend } from '../backend';
import { assertProvidersCan, type Platforms } from '../backend/platforms';
import { found, refuseIf } from '../http/problems';
import { route } from '../http/route';
import { type Api, listOf, query } from '../http/routing';
import { isForgotten } from './orphans';

const DEADLINE_MS = 20_000;

export function adoptionRoutes(api: Api, backend: Backend, platforms: Platforms): void {
  function survey(
    cluster: ClusterRecord,
    provider: string,
    seesUnowned: boolean,
  ): Promise<[Node[], DiscoveredInstance[]]> {
    const nodes = platforms.clusters
      .get(accessOf(cluster))
      .api()
      .then((kube) => kube.list<Node>('/api/v1/nodes'));
    const instances = seesUnowned
      ? platforms.providers().then((providers) => providers.get(provider).driver.discover!())
      : [];
    return withTimeout(
      Promise.all([nodes.then(({ items }) => items), instances]),
      DEADLINE_MS,
      backend.clock,
    ).catch((error: unknown) => {
      throw new TenureError(
        502,
        `Cannot read the Nodes of ${cluster.metadata.name} or the instances of ${provider}: ${messageOf(error)}`,
      );
    });
  }

  route(api, 'GET /adoptions', {
    id: 'planAdoption',
    summary: "Match a cluster's Nodes to a provider's instances, and say which can be adopted",
    needs: ['read-only', 'adoption'],
    query: query({
      cluster: name,
      provider: name,
      pool: name.optional(),
      labelSelector: z.string().default('').describe("It selects by the Nodes' labels."),
    }),
    answer: listOf(adoptionCandidate),
    refuses: [404, 409, 502],
    async handle({ query: { cluster: clusterName, provider, pool: poolName, labelSelector }, grant }) {
      const seesUnowned = includes(grant, placeOnProvider(provider));
      const requirements = parseSelector(labelSelector);
      found(backend.providers.get(provider), `provider ${provider}`);
      await assertProvidersCan(platforms, [provider], 'adopt');
      const cluster = found(
        await backend.use(({ clusters }) => clusters.read(clusterName)),
        `cluster ${clusterName}`,
      );
      const pool = poolName ? await backend.use(({ pools }) => pools.read(poolName)) : undefined;
      const [nodes, instances] = await survey(cluster, provider, seesUnowned);
      const machines = new Map(
        (await backend.use(({ fleet }) => fleet.machines())).map((each) => [each.metadata.name, each]),
      );
      // All Nodes are matched, because one that is not selected can make another's match ambiguous.
      const matches = withoutSharedInstances(new Map(nodes.map((node) => [node, matchOf(node, instances)])));

      async function candidateOf(node: Node): Promise<AdoptionCandidate> {
        const [match, holder] = [matches.get(node)!, machines.get(node.metadata.name)];
        const spec = { provider, cluster: clusterName, roles: rolesOf(node, cluster.spec) };
        const managed = holder?.metadata.uid === machineUidOf(node);
        const facts = {
          node: node.metadata.name,
          roles: spec.roles,
          managed,
          warnings: managed ? [] : controllerWarnings(node),
        };
        if (managed) {
          return { ...facts, instanceId: holder.status.instanceId, refusal: 'It is a machine already.' };
        }
        if (!seesUnowned) return { ...facts, refusal: `${ONLY_UNCONFINED_ADOPTS}.` };
        if ('refusal' in match) return { ...facts, ...match };
        const { instance } = match;
        const forgotten = (await isForgotten(backend, instance)) ? instance.owner!.uid : undefined;
        const refusal =
          (await backend.use((store) => whyOrphanIsRefused(instance, store.machines))) ??
          whyInstanceIsRefused(forgotten ? { ...instance, owner: undefined } : instance) ??
          (forgotten === machineUidOf(node)
            ? undefined
            : await backend.use((store) => whyNodeIsRefused(node, store.machines))) ??
          (holder && `A machine that is ${holder.status.phase} has its name. Delete that first.`) ??
          (pool && poolAdoptionConflict(pool, spec)) ??
          roleErrors(cluster.spec, spec, 'spec', false)[0]?.message;
        return {
          ...facts,
          instanceId: match.instance.id,
          instanceName: match.instance.name,
          matchedBy: match.by,
          refusal,
        };
      }

      const items: AdoptionCandidate[] = [];
      for (const node of nodes.filter(({ metadata }) => selects(requirements, metadata.labels ?? {}))) {
        const holder = machines.get(node.metadata.name);
        if (!holder || includes(grant, placeOfMachine(holder.spec))) items.push(await candidateOf(node));
      }
      return { items, continue: '' };
    },
  });
}

/** Refuses every Node whose instance matches another Node too. */
function withoutSharedInstances(matches: Map<Node, Match<DiscoveredInstance>>): typeof matches {
  const nodesOn = new Map<string, string[]>();
  for (const [{ metadata }, match] of matches) {
    if ('instance' in match) {
      nodesOn.set(match.instance.id, [...(nodesOn.get(match.instance.id) ?? []), metadata.name]);
    }
  }
  for (const [node, match] of matches) {
    const names = 'instance' in match ? nodesOn.get(match.instance.id)! : [];
    if (names.length > 1) {
      matches.set(node, {
        refusal: `It is ambiguous, because the Nodes ${someOf(names)} match the same instance.`,
      });
    }
  }
  return matches;
}

/** Returns the record of a machine that is adopted into a pool, with that pool's revision and settings. */
export async function asPoolMember(
  backend: Backend,
  record: MachineRecord,
  name: string,
): Promise<MachineRecord> {
  const pool = await backend.use(({ pools }) => pools.read(name));
  if (!pool) throw TenureError.invalid([{ field: 'spec.adopt.pool', message: `there is no pool "${name}"` }]);
  refuseIf(poolAdoptionConflict(pool, record.spec));
  const inherited = poolSettingsOf(pool);
  // What the manifest sets beyond the defaults stays, as if the machine had been edited.
  const defaults = { labels: {}, timeouts: machineSpec.parse({ provider: record.spec.provider }).timeouts };
  const { labels, annotations, ...settings } = threeWayMerge<Settings>(
    defaults,
    settingsOf(record),
    inherited,
  );
  const { revision, version } = targetOf({ record: pool });
  const member = newRecord({ ...record.metadata, labels, annotations }, withSettings(record.spec, settings));
  member.status.version = version;
  return { ...member, inherited, owner: { name, uid: pool.metadata.uid, revision } };
}
