import type { Clock } from '../io/clock';
import type { Secrets } from '../io/secrets';
import { sharedRead } from '../io/shared-poll';
import { parseGeneratedSecret } from '../model/cluster/managed/state';
import type { KubeApi } from './api';
import { connectionTo } from './connection';
import { Informer } from './informer';
import type { CertificateRequest, KubeObject, Node, Pod, VolumeAttachment } from './objects';
import { CERTIFICATE_REQUESTS, SERVING_SIGNER } from './serving/requests';

export const SECRETS = '/api/v1/namespaces/kube-system/secrets';

/** Whatever one kubeconfig secret leads to. All of that cluster's machines in a process share it. */
export class ClusterConnection {
  readonly api: () => Promise<KubeApi>;
  readonly nodes: Informer<Node>;
  readonly pods: Informer<Pod>;
  readonly budgets: Informer<KubeObject>;
  readonly attachments: Informer<VolumeAttachment>;
  readonly secretNames: Informer<KubeObject>;
  readonly servingRequests: Informer<CertificateRequest>;
  /** Only the one cluster can answer with a managed cluster's certificate, so any answer proves which it is. */
  private readonly managedId?: string;
  /** The last answer through each content of the secret. */
  private readonly ids = new WeakMap<KubeApi, string>();
  private readonly questions = new WeakMap<KubeApi, () => Promise<string>>();

  constructor(
    secrets: Secrets,
    readonly secret: string,
    readonly clock: Clock,
  ) {
    this.managedId = parseGeneratedSecret(secret)?.clusterUid;
    this.api = connectionTo({ secret }, secrets, clock);
    this.nodes = new Informer<Node>(this.api, '/api/v1/nodes', clock, {
      slim: (node) => ({ ...node, status: { ...node.status, images: undefined } }),
    });
    this.pods = new Informer<Pod>(this.api, '/api/v1/pods', clock, {
      slim: ({ metadata, spec, status }) => ({
        metadata,
        spec: { nodeName: spec.nodeName, containers: [] },
        status: { phase: status?.phase },
      }),
    });
    this.budgets = new Informer(this.api, '/apis/policy/v1/poddisruptionbudgets', clock, {
      metadataOnly: true,
    });
    this.attachments = new Informer<VolumeAttachment>(
      this.api,
      '/apis/storage.k8s.io/v1/volumeattachments',
      clock,
    );
    this.secretNames = new Informer(this.api, SECRETS, clock, { metadataOnly: true });
    this.servingRequests = new Informer(this.api, CERTIFICATE_REQUESTS, clock, {
      fieldSelector: `spec.signerName=${SERVING_SIGNER}`,
    });
  }

  /** A cluster has no ID of its own. The UID of its `kube-system` namespace serves as one. */
  askForId(api: KubeApi): Promise<string> {
    if (!this.questions.has(api)) {
      this.questions.set(
        api,
        sharedRead(() => this.readId(api)),
      );
    }
    return this.questions.get(api)!();
  }

  private async readId(api: KubeApi): Promise<string> {
    const { metadata } = await api.call<KubeObject>('GET', '/api/v1/namespaces/kube-system');
    this.ids.set(api, metadata.uid);
    return this.managedId ?? metadata.uid;
  }

  /** Whether the last answer through this client came from the cluster with this ID. One that was taken over has two. */
  isKnownAs(api: KubeApi, id: string): boolean {
    return id === this.managedId || id === this.ids.get(api);
  }
}
