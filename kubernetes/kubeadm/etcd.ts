import memoizeOne from 'memoize-one';
import { Agent, request } from 'undici';
import type { Secrets } from '../../io/secrets';
import type { EtcdMember } from '../../model/cluster/quorum';
import type { ClusterSpec } from '../../model/cluster/schema';
import { PermanentError } from '../../model/errors';
import { LIMITS } from '../../model/limits';
import { messageOf } from '../../model/problem';
import type { ClusterClient } from '../cluster-client';
import { type EtcdMembership, hostsOf, type ListedMember } from '../etcd-membership';
import { machineUidOf } from '../identity';
import { hostAndPort } from '../managed/keys';
import type { Node } from '../objects';
import { firstMemberAt, PLACEHOLDER_PEER } from '../restore/first-member';

/** A member that has answered a read that needs quorum. */
interface Healthy {
  endpoint: string;
  id: string;
  leader: string | undefined;
  members: ListedMember[];
}

const PROBE_MS = 3_000;
const CHANGE_MS = 10_000;

/** For kubeadm: etcd's own API, through the JSON gateway that every member serves. */
export class MembershipByApi implements EtcdMembership {
  private readonly agentFor = memoizeOne(
    (ca: string, cert: string, key: string) =>
      new Agent({ connect: { ca, cert, key }, maxResponseSize: LIMITS.replyBytes }),
  );

  constructor(
    private readonly client: ClusterClient,
    private readonly secrets: Secrets,
    private readonly findAccess: () => Promise<ClusterSpec['etcd']>,
  ) {}

  private async access(): Promise<NonNullable<ClusterSpec['etcd']>> {
    const etcd = await this.findAccess();
    if (etcd) return etcd;
    throw new Error(
      'Tenure has no key for etcd. Give the Cluster spec.etcd, or a version to have it taken over.',
    );
  }

  async members(): Promise<EtcdMember[]> {
    const nodes = await this.client.nodes.next(0);
    const { members, healthy } = await this.probeAll(nodes.values());
    return members.map(({ ID, name = '', isLearner = false, peerURLs }) => ({
      id: ID,
      name,
      learner: isLearner,
      healthy: healthy.some(({ id }) => id === ID),
      machine: nodes.has(name) ? machineUidOf(nodes.get(name)!) : undefined,
      hosts: hostsOf({ peerURLs }),
    }));
  }

  async remove({ id }: EtcdMember): Promise<void> {
    const { healthy } = await this.probeAll((await this.client.nodes.next(0)).values());
    const leaving = healthy.find((member) => member.id === id);
    const successor = healthy.find((member) => member.id !== id);
    if (!successor) throw new Error('No other etcd member is healthy.');
    // Leadership is moved first. Removing the leader would leave the cluster without one until an election is over.
    if (leaving?.leader === id) {
      await this.call(
        leaving.endpoint,
        'maintenance/transfer-leadership',
        { targetID: successor.id },
        CHANGE_MS,
      );
    }
    await this.call(successor.endpoint, 'cluster/member/remove', { ID: id }, CHANGE_MS);
  }

  async setPeerAddress(hosts: string[], revision: number): Promise<void> {
    const probes = hosts.map((host) => this.probe(`https://${hostAndPort({ host, port: 2379 })}`));
    const { endpoint, members } = await Promise.any(probes).catch(() => probes[0]!);
    const ID = String(firstMemberAt(revision).id);
    const first = members.find((member) => member.ID === ID);
    // An etcd that does not find the files founds a cluster, which is empty, or gives later members none of its data.
    if (!first) {
      throw new PermanentError(
        'JoinFailed',
        `etcd at ${endpoint} has not started from the snapshot. Its pod must find its data and its log at the paths that they have on the host. Check the patches and the flags of etcd.`,
      );
    }
    if (!first.peerURLs?.includes(PLACEHOLDER_PEER)) return;
    // kubeadm has etcd advertise one address to its clients and its peers.
    const peer = `https://${new URL(first.clientURLs![0]!).hostname}:2380`;
    await this.call(endpoint, 'cluster/member/update', { ID, peerURLs: [peer] }, CHANGE_MS);
  }

  private async probeAll(nodes: Iterable<Node>): Promise<{ members: ListedMember[]; healthy: Healthy[] }> {
    const { endpoints } = await this.access();
    const known = endpoints?.map((url) => url.replace(/\/+$/, '')) ?? controlPlaneEndpoints(nodes);
    const first = await Promise.allSettled(known.map((endpoint) => this.probe(endpoint)));
    const healthy = fulfilled(first);
    if (!healthy[0]) {
      const cause =
        first[0]?.status === 'rejected'
          ? messageOf(first[0].reason)
          : 'there is no control-plane Node, and no spec.etcd.endpoints';
      throw new Error(`No etcd member answers with a quorum behind it: ${cause}`);
    }
    const { members } = healthy[0];
    const unasked = members
      .filter(({ ID, isLearner }) => !isLearner && !healthy.some(({ id }) => id === ID))
      .flatMap(({ clientURLs = [] }) => clientURLs.filter((url) => !known.includes(url)));
    healthy.push(...fulfilled(await Promise.allSettled(unasked.map((endpoint) => this.probe(endpoint)))));
    return { members, healthy: healthy.filter(({ id }) => members.some(({ ID }) => ID === id)) };
  }

  private async probe(endpoint: string): Promise<Healthy> {
    // A linearizable read proves the quorum, and makes the member catch up before it is asked who belongs.
    await this.call(endpoint, 'kv/range', { key: btoa('health'), count_only: true }, PROBE_MS);
    const [status, list] = await Promise.all([
      this.call<{ header: { member_id: string }; leader?: string }>(
        endpoint,
        'maintenance/status',
        {},
        PROBE_MS,
      ),
      this.call<{ members: ListedMember[] }>(endpoint, 'cluster/member/list', {}, PROBE_MS),
    ]);
    return { endpoint, id: status.header.member_id, leader: status.leader, members: list.members };
  }

  private async call<Result>(
    endpoint: string,
    method: string,
    body: object,
    timeoutMs: number,
  ): Promise<Result> {
    const options = {
      method: 'POST' as const,
      body: JSON.stringify(body),
      dispatcher: await this.agent(),
      signal: this.client.clock.timeout(timeoutMs),
    };
    const response = await request(`${endpoint}/v3/${method}`, options).catch((error: unknown) => {
      throw new Error(`Cannot reach etcd at ${endpoint}: ${messageOf(error)}`, {
        cause: error,
      });
    });
    const answer = (await response.body.json()) as Result & { message?: string };
    if (response.statusCode !== 200) throw new Error(`etcd at ${endpoint} says: ${answer.message}`);
    return answer;
  }

  private async agent(): Promise<Agent> {
    const [{ secrets }, etcd] = [this, await this.access()];
    return this.agentFor(
      await secrets.text(etcd.ca),
      await secrets.text(etcd.cert),
      await secrets.text(etcd.key),
    );
  }
}

function fulfilled<Value>(results: PromiseSettledResult<Value>[]): Value[] {
  return results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
}

function controlPlaneEndpoints(nodes: Iterable<Node>): string[] {
  return [...nodes]
    .filter(({ metadata }) => metadata.labels?.['node-role.kubernetes.io/control-plane'] !== undefined)
    .flatMap(({ status }) => status?.addresses?.find(({ type }) => type === 'InternalIP') ?? [])
    .map(({ address }) => `https://${hostAndPort({ host: address, port: 2379 })}`);
}
