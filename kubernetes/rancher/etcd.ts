import { Agent, request } from 'undici';
import type { Secrets } from '../../io/secrets';
import type { EtcdMember } from '../../model/cluster/quorum';
import type { ClusterSpec } from '../../model/cluster/schema';
import { LIMITS } from '../../model/limits';
import { UID_LABEL } from '../../model/machine/roles';
import { messageOf } from '../../model/problem';
import { ignoringStatus, type KubeApi } from '../api';
import { type ClusterClient, nodePath } from '../cluster-client';
import { type EtcdMembership, hostsOf, type ListedMember } from '../etcd-membership';
import { type MachineIdentity, machineUidOf, PLACEHOLDER } from '../identity';
import { joinAddress, joinCa } from '../join/address';
import { issueClientCertificate, newKey } from '../managed/certificates';
import type { EtcdAccess } from '../managed/etcd-snapshot';
import { conditionOf, isReady, type Node } from '../objects';
import { ETCD_ROLE, hasLastApiServer } from './api-servers';
import { blockIn, blockJoins, unblockJoins } from './join-block';
import { readKeys } from './takeover';

const SUPERVISOR_TIMEOUT_MS = 3_000;
/**
 * After a failure, the supervisor is not asked again for this long. A firewall may block it for good, and each attempt
 * would delay a list.
 */
const RETRY_SUPERVISOR_MS = 10_000;
const CERTIFICATE_LIFE_MS = 3_600_000;

/** RKE2 and k3s manage etcd themselves. They remove a member when its Node has a certain annotation. */
export class MembershipByAnnotation implements EtcdMembership {
  incompleteBecause?: string;
  private retryAt = 0;
  /** What the supervisor has said at the last list. */
  private listed: ListedMember[] = [];
  private readonly keys: Record<'name' | 'address' | 'remove' | 'removed', string>;

  constructor(
    private readonly client: ClusterClient,
    private readonly secrets: Secrets,
    private readonly cluster: ClusterSpec,
    private readonly findToken: () => Promise<ClusterSpec['serverToken']>,
  ) {
    const prefix = `etcd.${cluster.distribution}.cattle.io`;
    this.keys = {
      name: `${prefix}/node-name`,
      address: `${prefix}/node-address`,
      remove: `${prefix}/remove`,
      removed: `${prefix}/removed-node-name`,
    };
  }

  async members(): Promise<EtcdMember[]> {
    const { keys } = this;
    const api = await this.client.api();
    const { items } = await api.list<Node>('/api/v1/nodes', { query: { labelSelector: ETCD_ROLE } });
    this.listed = await this.askSupervisor(api);
    const listed = this.listed.filter((member) => !blockIn(member));

    const members: EtcdMember[] = [];
    const named = new Set<string>();
    for (const node of items) {
      const { uid, name, annotations = {} } = node.metadata;
      const [current, removed] = [annotations[keys.name], annotations[keys.removed]];
      if (removed && annotations[PLACEHOLDER]) await api.delete(node, nodePath(name));
      // A removed member has no name annotation. A server that restarts after its removal joins again under a new name.
      if (!current || current === removed) continue;
      const voter = conditionOf(node, 'EtcdIsVoter');
      // A member that was removed in another way leaves its name on the Node. Either source alone could be out of date.
      const isUnlisted = listed.length > 0 && !listed.some((member) => member.name === current);
      if (isUnlisted && voter?.reason === 'NotAMember') continue;
      named.add(current);
      members.push({
        id: uid,
        name,
        learner: voter?.reason === 'MemberIsLearner',
        healthy: isReady(node) && voter?.status !== 'False',
        leaving: !removed && annotations[keys.remove]?.toLowerCase() === 'true',
        machine: machineUidOf(node),
        hosts: [],
      });
    }
    // A server joins etcd before it has a Node. Its member is named after it, with eight random digits.
    for (const member of listed.filter(({ name = '' }) => !named.has(name))) {
      const withoutNode = member.name || hostsOf(member).join();
      const name = member.name?.replace(/-[0-9a-f]{8}$/, '') ?? '';
      members.push({
        id: withoutNode,
        name,
        withoutNode,
        learner: member.isLearner ?? false,
        // Its health is unknown, with one exception: an etcd of one or two voters needs all in order to answer.
        healthy: listed.filter(({ isLearner }) => !isLearner).length <= 2 && !member.isLearner,
        hosts: hostsOf(member),
      });
    }
    return members;
  }

  retryAtOnce(): void {
    this.retryAt = 0;
  }

  async hasLastApiServer(machine: MachineIdentity): Promise<boolean> {
    return hasLastApiServer(await this.client.api(), machine, this.keys.remove);
  }

  async remove({ id, name, leaving, withoutNode, hosts }: EtcdMember, machineUid: string): Promise<void> {
    if (leaving) return;
    const { keys } = this;
    const api = await this.client.api();
    if (!withoutNode) {
      const annotations = { [keys.remove]: 'true', [keys.removed]: null };
      await api.patch({ metadata: { uid: id } } as Node, nodePath(name), { metadata: { annotations } });
      return;
    }
    // A removal can be requested only through a Node, so Tenure creates a placeholder. A member that has never started
    // is identified by its address.
    const metadata = {
      name: `tenure-etcd-${machineUid}`,
      labels: { [ETCD_ROLE]: 'true', [UID_LABEL]: machineUid },
      annotations: {
        [PLACEHOLDER]: 'true',
        [keys.name]: withoutNode,
        [keys.address]: hosts[0],
        [keys.remove]: 'true',
      },
    };
    await ignoringStatus(
      [409],
      api.call('POST', '/api/v1/nodes', { body: { metadata, spec: { unschedulable: true } } }),
    );
  }

  async blockJoins(machineUid: string): Promise<void> {
    const host = this.voterHost();
    await blockJoins(host, await this.access(), machineUid, this.client.clock.now());
  }

  async unblockJoins(machineUid: string): Promise<void> {
    if (!this.listed.some((member) => blockIn(member)?.uid === machineUid)) return;
    await unblockJoins(this.voterHost(), await this.access(), machineUid);
  }

  private voterHost(): string {
    const [host] = this.listed.filter(({ isLearner }) => !isLearner).flatMap(hostsOf);
    if (host) return host;
    throw new Error(this.incompleteBecause ?? 'the supervisor has listed no voter');
  }

  private async serverToken(): Promise<NonNullable<ClusterSpec['serverToken']>> {
    const token = await this.findToken();
    if (token) return token;
    throw new Error('the Cluster has no spec.serverToken');
  }

  /** A Cluster that is not managed has no key for etcd, but its server token opens the authority that signs one. */
  private async access(): Promise<EtcdAccess> {
    const { cluster, client, secrets } = this;
    if (cluster.etcd) {
      const { ca, cert, key } = cluster.etcd;
      return { ca: await secrets.text(ca), cert: await secrets.text(cert), key: await secrets.text(key) };
    }
    const withToken = { ...cluster, serverToken: await this.serverToken() };
    const [{ etcdCa }, key] = [await readKeys(await client.api(), withToken, secrets, []), await newKey()];
    const notAfter = new Date(client.clock.now() + CERTIFICATE_LIFE_MS);
    const cert = await issueClientCertificate(etcdCa, { user: 'tenure' }, key, notAfter, client.clock);
    return { ca: etcdCa.cert, cert, key };
  }

  /** Returns etcd's own list of members, which the supervisor gives to anyone with the server token. */
  private async askSupervisor({ kubeconfig }: KubeApi): Promise<ListedMember[]> {
    const { cluster, secrets } = this;
    if (this.client.clock.now() < this.retryAt) return [];
    const url = `https://${joinAddress(cluster, kubeconfig)}/db/info`;
    let dispatcher: Agent | undefined;
    try {
      dispatcher = new Agent({
        connect: { ca: await joinCa(cluster, kubeconfig, secrets) },
        maxResponseSize: LIMITS.replyBytes,
      });
      const password = (await secrets.line(await this.serverToken())).replace(/^K10[0-9a-f]*::[^:]*:/, '');
      const headers = { authorization: `Basic ${Buffer.from(`server:${password}`).toString('base64')}` };
      const { statusCode, body } = await request(url, {
        dispatcher,
        headers,
        signal: this.client.clock.timeout(SUPERVISOR_TIMEOUT_MS),
      });
      if (statusCode !== 200) throw new Error(`HTTP ${statusCode}`);
      const { members } = (await body.json()) as { members?: ListedMember[] };
      // A supervisor that cannot reach etcd lists only itself, without an ID.
      if (!members?.length || members.some(({ ID }) => !ID)) throw new Error('it could not ask etcd');
      this.incompleteBecause = undefined;
      return members;
    } catch (error) {
      this.incompleteBecause = `${url} could not be read (${messageOf(error)})`;
      this.retryAt = this.client.clock.now() + RETRY_SUPERVISOR_MS;
      return [];
    } finally {
      await dispatcher?.destroy();
    }
  }
}
