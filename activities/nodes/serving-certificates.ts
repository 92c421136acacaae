import pLimit from 'p-limit';
import { hasStatus, ignoringStatus } from '../../kubernetes/api';
import { type ClusterClient, nodePath } from '../../kubernetes/cluster-client';
import { identityOf, isNodeOf } from '../../kubernetes/identity';
import type { CertificateRequest, Node } from '../../kubernetes/objects';
import {
  approve,
  belongsToCluster,
  canonical,
  isPending,
  namesIn,
  senderOf,
} from '../../kubernetes/serving/requests';
import { backoffMs } from '../../model/backoff';
import type { ClusterSpec } from '../../model/cluster/schema';
import { isBeingAdopted } from '../../model/machine/record';
import { refOf } from '../../model/machine/ref';
import { isServer } from '../../model/machine/roles';
import { sentenceOf } from '../../model/problem';
import type { MachineRecord } from '../../model/stored/machine';
import { printable, shortened, someOf } from '../../model/text';
import { addressesOf } from '../../providers/runtime/states';
import type { Dependencies } from '../dependencies';

/** A platform may learn an address later than the kubelet, so a request that was not approved is judged again. */
const AGAIN = { firstMs: 2_000, longestMs: 120_000 };
const AT_ONCE = 8;

interface Attempt {
  count: number;
  againAt: number;
  /** Why it was not approved, if a person should know. */
  refusal?: string;
}

const isLive = (machine: MachineRecord): boolean =>
  (machine.status.phase === 'Running' || machine.status.phase === 'Provisioning') &&
  !machine.deletion &&
  !isBeingAdopted(machine) &&
  machine.status.steps.at(-1)?.stage !== 'undo';

/**
 * Approves the serving certificates of one cluster's kubelets. It denies none, because a person or another controller may
 * know better.
 */
export class ServingCertificates {
  /** For the cluster's status: why a machine's kubelet has no certificate. It is empty if all have. */
  problem = '';
  private isBusy = false;
  /** By the UID of a pending request. */
  private attempts = new Map<string, Attempt>();

  constructor(
    private readonly dependencies: Pick<Dependencies, 'store' | 'providers' | 'clusters' | 'log'>,
    private readonly cluster: string,
  ) {}

  /** Begins a round unless one is under way. Nobody waits for it, so that a slow provider delays no Node's health. */
  look(client: ClusterClient, spec: ClusterSpec, machines: MachineRecord[]): void {
    if (this.isBusy) return;
    this.isBusy = true;
    void this.round(client, spec, machines)
      .catch((error: unknown) => (hasStatus(error, 403) ? forbidden(error) : this.problem))
      .then((problem) => Object.assign(this, { problem, isBusy: false }));
  }

  private async round(client: ClusterClient, spec: ClusterSpec, machines: MachineRecord[]): Promise<string> {
    const live = new Set(machines.filter(isLive).map(({ metadata }) => metadata.name));
    // A kubelet waits only for its latest request, and the others stay pending for a day.
    const all = [...(await client.servingRequests.next()).values()].sort(
      (one, other) =>
        Date.parse(one.metadata.creationTimestamp) - Date.parse(other.metadata.creationTimestamp),
    );
    const latest = new Map(all.map((request) => [senderOf(request), request]));
    const pending = all.filter((request) => isPending(request) && live.has(senderOf(request) ?? ''));
    const limit = pLimit(AT_ONCE);
    const attempts = await Promise.all(pending.map((request) => limit(() => this.attempt(request, spec))));
    this.attempts = new Map(pending.map(({ metadata }, index) => [metadata.uid, attempts[index]!]));
    return (
      [...latest.values()].map(({ metadata }) => this.attempts.get(metadata.uid)?.refusal).find(Boolean) ?? ''
    );
  }

  private async attempt(request: CertificateRequest, spec: ClusterSpec): Promise<Attempt> {
    const { clock } = this.dependencies.store;
    const last = this.attempts.get(request.metadata.uid);
    if (last && clock.now() < last.againAt) return last;
    const refusal = await this.approveIfOwn(request, spec).catch((error: unknown) =>
      hasStatus(error, 403) ? forbidden(error) : last?.refusal,
    );
    const count = last?.count ?? 0;
    return { count: count + 1, againAt: clock.now() + backoffMs(AGAIN, count), refusal };
  }

  /** Every fact is read directly, because the name may have passed to another machine. */
  private async approveIfOwn(request: CertificateRequest, spec: ClusterSpec): Promise<string | undefined> {
    const { store, clusters, log } = this.dependencies;
    const name = senderOf(request)!;
    const machine = await store.machines.read(name);
    if (machine?.spec.cluster !== this.cluster || !isLive(machine) || !machine.footprint.instance) {
      return undefined;
    }
    const api = await clusters.of(refOf(machine)).api();
    const node = await api.find<Node>(nodePath(name));
    if (!isNodeOf(node, identityOf(machine))) return undefined;
    // A kubelet asks only once it has a Node, so an older request is from an earlier host of this name.
    if (Date.parse(request.metadata.creationTimestamp) < Date.parse(node.metadata.creationTimestamp)) {
      return undefined;
    }

    const refuse = (why: string): string =>
      `The kubelet of ${name} gets no serving certificate, because its request ${printable(request.metadata.name)} ${why}.`;
    const quoted = (names: string[]): string => shortened(printable(someOf(names, 3)), 200);
    const names = await namesIn(request);
    if (!names) return refuse('asks for more than that');
    // A control-plane host has the cluster's keys anyway, and may be its endpoint.
    const reserved = isServer(machine.spec.roles)
      ? []
      : names.filter((each) => belongsToCluster(each, spec, api));
    if (reserved.length > 0) return refuse(`names ${quoted(reserved)}, which belongs to the cluster`);
    const unknown = await this.unreported(machine, names);
    if (!unknown) return undefined;
    if (unknown.length > 0) return refuse(`names ${quoted(unknown)}, which its provider does not report`);

    const { uid } = machine.metadata;
    await ignoringStatus([404, 409], approve(api, request, `It is from the machine ${name} (${uid}).`));
    log(`The serving certificate of ${name} is approved`, {
      machine: name,
      uid,
      request: request.metadata.name,
    });
    return undefined;
  }

  /** Those of the names that the provider does not give for the machine's instance. Returns nothing if that is not running. */
  private async unreported(machine: MachineRecord, names: string[]): Promise<string[] | undefined> {
    const provider = this.dependencies.providers.get(machine.spec.provider);
    const instance = await provider.lookUp(refOf(machine));
    if (typeof instance === 'string' || instance.state !== 'running') return undefined;
    const without = (some: string[], known: string[]): string[] =>
      some.filter((name) => !known.map(canonical).includes(name));
    const own = [
      machine.metadata.name,
      ...addressesOf(instance, machine.footprint),
      ...(instance.hostnames ?? []),
    ];
    const rest = without(names, own);
    if (rest.length === 0) return rest;
    // For a bare-metal host, only this asks for more addresses than the one at which Tenure logs in.
    const [discovered] = (await provider.driver.discover?.(instance.id)) ?? [];
    return without(rest, discovered?.addresses ?? []);
  }
}

const forbidden = (error: unknown): string =>
  `Tenure may not approve serving certificates. Apply deploy/cluster-access.yaml again. ${sentenceOf(error)}`;
