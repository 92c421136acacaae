import type { Secrets } from '../io/secrets';
import type { Takeover } from '../model/cluster/managed/takeover';
import type { ClusterSpec } from '../model/cluster/schema';
import type { FoundingSettings } from '../model/cluster/snapshots/schema';
import type { Role } from '../model/machine/roles';
import type { KubeApi } from './api';
import type { ClusterClient } from './cluster-client';
import type { EtcdMembership } from './etcd-membership';
import type { Join, JoinRequest, KeySource } from './join/request';
import type { ClusterKeys } from './managed/keys';
import type { Node, Pod } from './objects';
import type { NamedFiles } from './takeover/host-files';

/** What a host is to get in place. */
export interface HostUpgrade {
  /** It differs for each attempt. */
  id: string;
  cluster: ClusterSpec;
  roles: Role[];
  version: string;
  install: string;
  /** The host has the version already, and gets only new certificates. */
  onlyRenews: boolean;
  /** No other control-plane host has the version yet. */
  isFirst: boolean;
  joinConfig?: object;
}

/** What a cluster that Tenure is to take over says about itself, and what of that stands in the way. */
export interface FoundSettings {
  obstacles: string[];
  found?: Pick<Takeover, 'endpoint' | 'network' | 'config' | 'warnings'>;
  files?: NamedFiles;
  /** The flags and the volumes that only its static pods have, and that the distribution would not write again. */
  unrecorded?: string[];
}

export type FoundKeys = Omit<ClusterKeys, 'server' | 'handoverSeed'>;

/** Everything in which one Kubernetes distribution differs from another. */
export interface Distribution {
  /** The value of a Node's `node-role.kubernetes.io/*` labels. */
  roleLabelValue: string;
  /** The Secret in `kube-system` by which the distribution refuses another host with the same node name, if it keeps one. */
  nodeSecretName?(node: string): string;
  /** Returns the files and the script that join a host to the cluster. They hold none of the cluster's keys. */
  join(request: JoinRequest, api: KubeApi): Promise<Join>;
  /** Returns the files and the script with which the first host creates the cluster. */
  found(request: JoinRequest): Promise<Join>;
  /** The secret files that a control-plane host needs before it joins a cluster that Tenure has not founded. */
  givenKeyFiles(source: KeySource): Promise<Join['files']>;
  /** `latest` gives the Cluster as it is now, for a machine that was adopted while it had no key for etcd or no server token. */
  etcdMembership(
    client: ClusterClient,
    secrets: Secrets,
    spec: ClusterSpec,
    latest?: () => Promise<ClusterSpec | undefined>,
  ): EtcdMembership;

  // These take a cluster over.

  /** `servers` are its control-plane and etcd Nodes, from the oldest to the newest. */
  readSettings(api: KubeApi, spec: ClusterSpec, servers: Node[], staticPods: Pod[]): Promise<FoundSettings>;
  /** The files that have to be fetched from a control-plane host, because the Cluster's secrets are not enough. */
  filesToFetch(spec: ClusterSpec): string[];
  /** `fetched` has the contents of those files. */
  readKeys(api: KubeApi, spec: ClusterSpec, secrets: Secrets, fetched: string[]): Promise<FoundKeys>;

  // The rest is used only for managed clusters.

  /** Whether it has separate certificate authorities for servers and for clients. */
  separateAuthorities: boolean;
  /** The secret files that a control-plane host needs before it founds or joins the cluster. */
  keyFiles(keys: ClusterKeys, founds: boolean): Join['files'];
  /** The `component` labels of the static pods that make a control-plane Node healthy. */
  controlPlanePods: string[];
  /** Whether the founder has put everything into the cluster that other hosts need in order to join. */
  isInitialized?(api: KubeApi, spec: ClusterSpec): Promise<boolean>;
  /** Reads the settings that a host needs in order to found the cluster again from a snapshot. */
  settingsForRestore?(
    configMap: (name: string) => Promise<Record<string, string> | undefined>,
  ): Promise<FoundingSettings>;
  /** Stores the configuration that a new control-plane host of this version reads from the cluster. */
  configure?(api: KubeApi, spec: ClusterSpec, version: string): Promise<void>;
  /** Upgrades the components that run as workloads, once the whole control plane has this version. */
  upgradeComponents?(api: KubeApi, spec: ClusterSpec, version: string): Promise<void>;
  /** The shell lines that upgrade a host whose programs have just been installed. */
  upgradeHost(upgrade: HostUpgrade): string[];
  /** Whether those also renew a control-plane host's certificates. */
  renewsInUpgrade: boolean;
  /** The shell lines that renew a control-plane host's certificates, and restart what uses them. */
  renewHost(upgrade: HostUpgrade): string[];
  /** Whether a static pod has been restarted by the renewal with this ID, if the script does not wait for that. */
  isRenewed?(pod: Pod, id: string): boolean;
}
