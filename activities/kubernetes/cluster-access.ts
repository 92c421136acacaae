import type { ClusterSpec } from '../../model/cluster';
import { messageOf } from '../../model/problem';
import { UID_LABEL } from '../../model/roles';
import type { Subject } from '../../model/subject';
import { withFullStop } from '../../model/text';
import { PermanentError } from '../providers/provider';
import type { Secrets } from '../secrets';
import { answered, type KubeApi } from './api';
import { connectionTo } from './connection';
import { Mirror } from './mirror';
import type { KubeObject, Node, Pod, VolumeAttachment } from './objects';

export const SECRETS = '/api/v1/namespaces/kube-system/secrets';
export const nodePath = (name: string): string => `/api/v1/nodes/${name}`;

/** RKE2 and k3s keep a Secret of this name, by which they refuse another host of the same node name. */
export function passwordSecretName({ distribution }: ClusterSpec, node: string): string | undefined {
  return distribution === 'kubeadm' ? undefined : `${node}.node-password.${distribution}`;
}

export function isNodeOf(node: Node | undefined, { uid }: { uid: string }): node is Node {
  return node?.metadata.labels?.[UID_LABEL] === uid;
}

/** One kubeconfig's way into its cluster, shared by all its machines in a process. */
export class ClusterAccess {
  private readonly connect = (): Promise<KubeApi> => this.api();
  readonly nodes = new Mirror<Node>(this.connect, '/api/v1/nodes', {
    slim: (node) => ({ ...node, status: { ...node.status, images: undefined } }),
  });
  readonly pods = new Mirror<Pod>(this.connect, '/api/v1/pods', {
    slim: ({ metadata, spec, status }) => ({
      metadata,
      spec: { nodeName: spec.nodeName },
      status: { phase: status?.phase },
    }),
  });
  readonly budgets = new Mirror(this.connect, '/apis/policy/v1/poddisruptionbudgets', { metadataOnly: true });
  readonly attachments = new Mirror<VolumeAttachment>(
    this.connect,
    '/apis/storage.k8s.io/v1/volumeattachments',
  );
  readonly secretNames = new Mirror(this.connect, SECRETS, { metadataOnly: true });
  readonly api: () => Promise<KubeApi>;

  constructor(
    secrets: Secrets,
    private readonly secret: string,
  ) {
    this.api = connectionTo({ secret }, secrets);
  }

  /** A cluster has no ID of its own, but its `kube-system` namespace lives exactly as long as it does. */
  async id(): Promise<string> {
    return (await (await this.api()).call<KubeObject>('GET', '/api/v1/namespaces/kube-system')).metadata.uid;
  }

  /** The API, once it is certain to be the cluster that the machine joined. In another, "not found" would mean nothing. */
  async apiFor({ cluster }: Pick<Subject, 'cluster'>): Promise<KubeApi> {
    if ((await this.id()) === cluster!.id) return this.api();
    throw new Error(
      `The secret ${this.secret} now leads to another cluster than the one that the machine joined. Restore it.`,
    );
  }

  /** The machine's own Node, read directly. Another machine's Node of the same name is none. */
  async nodeOf(subject: Pick<Subject, 'name' | 'uid' | 'cluster'>): Promise<Node | undefined> {
    const node = await (await this.api()).find<Node>(nodePath(subject.name));
    if (isNodeOf(node, subject)) return node;
    await this.apiFor(subject);
    return undefined;
  }
}

export class Clusters {
  private readonly bySecret = new Map<string, ClusterAccess>();

  constructor(readonly secrets: Secrets) {}

  get({ kubeconfig: { secret } }: ClusterSpec): ClusterAccess {
    if (!this.bySecret.has(secret)) this.bySecret.set(secret, new ClusterAccess(this.secrets, secret));
    return this.bySecret.get(secret)!;
  }

  of({ cluster }: Pick<Subject, 'cluster'>): ClusterAccess {
    return this.get(cluster!.spec);
  }
}

/** Credentials that are refused or missing fail a join at once. */
export function refusalsFail<Result>(call: Promise<Result>): Promise<Result> {
  return call.catch((error: unknown) => {
    if (!answered(error, 401, 403) && !(error instanceof PermanentError)) throw error;
    throw new PermanentError(
      'JoinFailed',
      `${withFullStop(messageOf(error))} Check the cluster's secrets, and their permissions.`,
    );
  });
}
