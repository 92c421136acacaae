import { hasStatus, type KubeApi, KubeError } from '../../kubernetes/api';
import { connectionTo } from '../../kubernetes/connection';
import type { Condition, KubeObject } from '../../kubernetes/objects';
import { type CallKind, messageOf, PermanentError, type ProviderContext, Throttled } from '..';
import type { KubeVirtOptions } from './schema';

const GROUPS = {
  virtualmachines: 'apis/kubevirt.io/v1',
  virtualmachineinstances: 'apis/kubevirt.io/v1',
  datavolumes: 'apis/cdi.kubevirt.io/v1beta1',
  datasources: 'apis/cdi.kubevirt.io/v1beta1',
  virtualmachineimages: 'apis/harvesterhci.io/v1beta1',
  'network-attachment-definitions': 'apis/k8s.cni.cncf.io/v1',
  persistentvolumeclaims: 'api/v1',
  pods: 'api/v1',
  secrets: 'api/v1',
} as const;
export type Resource = keyof typeof GROUPS;

export const LABELS = {
  installation: 'tenure/installation',
  uid: 'tenure/uid',
  name: 'tenure/name',
  /** The UID of an adopted object, which shows that its labels were not copied from another. */
  adopted: 'tenure/adopted',
} as const;

export interface Vm extends KubeObject {
  spec: {
    runStrategy?: string;
    dataVolumeTemplates?: { metadata: { name: string } }[];
    template: {
      metadata?: { labels?: Record<string, string> };
      spec: {
        domain?: { devices?: { interfaces?: { macAddress?: string }[] } };
        volumes?: { persistentVolumeClaim?: { claimName: string }; dataVolume?: { name: string } }[];
      };
    };
  };
  status?: { printableStatus?: string; conditions?: Condition[] };
}

const METADATA_ONLY = { accept: 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1' };

/** The provider's namespace in the cluster that runs the VMs. A reference to anything is `name` or `namespace/name`. */
export class Namespace {
  readonly name: string;
  private readonly api: () => Promise<KubeApi>;

  constructor(
    settings: KubeVirtOptions,
    private readonly context: ProviderContext,
  ) {
    this.name = settings.namespace;
    this.api = connectionTo(settings.kubeconfig, context.secrets, context.clock);
  }

  split(reference: string): { namespace: string; name: string } {
    const [name = '', namespace = this.name] = reference.split('/').reverse();
    return { namespace, name };
  }

  async uid(): Promise<string> {
    return (await this.call('other', (api) => api.call<KubeObject>('GET', `/api/v1/namespaces/${this.name}`)))
      .metadata.uid;
  }

  find<Item extends KubeObject>(resource: Resource, reference: string): Promise<Item | undefined> {
    const { namespace, name } = this.split(reference);
    return this.call('other', (api) =>
      api.call<Item>('GET', this.path(resource, name, namespace)).catch((error: unknown) => {
        // A proxy, or a server without the resource type, also answers 404, but does not name the object.
        if (hasStatus(error, 404) && error.status.details?.name === name) return undefined;
        throw error;
      }),
    );
  }

  async list<Item extends KubeObject>(
    resource: Resource,
    { labelSelector, namespace }: { labelSelector?: string; namespace?: string },
  ): Promise<Item[]> {
    const headers = resource === 'secrets' ? METADATA_ONLY : undefined;
    const path = this.path(resource, undefined, namespace);
    return (await this.call('other', (api) => api.list<Item>(path, { query: { labelSelector }, headers })))
      .items;
  }

  /** The last lines of a container's log. */
  log(pod: string, container: string, lines: number): Promise<string> {
    return this.call('other', (api) =>
      api.text(`${this.path('pods', pod)}/log`, { container, tailLines: String(lines) }),
    );
  }

  /** Returns nothing if one of that name exists. */
  create<Item extends KubeObject>(resource: Resource, body: object): Promise<Item | undefined> {
    return this.call('create', (api) =>
      api
        .call<Item>('POST', this.path(resource), { body, query: { fieldValidation: 'Strict' } })
        .catch((error: unknown) => {
          if (hasStatus(error, 409) && error.status.reason === 'AlreadyExists') return undefined;
          throw error;
        }),
    );
  }

  async patch(
    resource: Resource,
    object: KubeObject,
    change: { metadata?: object; spec?: object },
  ): Promise<void> {
    await this.call('other', (api) =>
      api.patch(object, this.path(resource, object.metadata.name), change).catch((error: unknown) => {
        if (!hasStatus(error, 404)) throw error;
      }),
    );
  }

  /** Reboots a guest inside its pod. KubeVirt's `restart` would make a new pod, whose address etcd does not know. */
  softReboot(guest: string): Promise<void> {
    const path = `/apis/subresources.kubevirt.io/v1/namespaces/${this.name}/virtualmachineinstances/${guest}/softreboot`;
    return this.call('other', (api) => api.put(path, {}));
  }

  start(vm: string): Promise<void> {
    const path = `/apis/subresources.kubevirt.io/v1/namespaces/${this.name}/virtualmachines/${vm}/start`;
    return this.call('create', (api) => api.put(path, {}));
  }

  /** The object stays until all that it owns has gone: a VM, until its guest has stopped. */
  delete(resource: Resource, object: KubeObject): Promise<void> {
    const policy = resource === 'virtualmachines' ? 'Foreground' : undefined;
    return this.call('other', (api) => api.delete(object, this.path(resource, object.metadata.name), policy));
  }

  private path(resource: Resource, name?: string, namespace = this.name): string {
    return `/${GROUPS[resource]}/namespaces/${namespace}/${resource}${name ? `/${encodeURIComponent(name)}` : ''}`;
  }

  private async call<Result>(kind: CallKind, send: (api: KubeApi) => Promise<Result>): Promise<Result> {
    const api = await this.api().catch((error: unknown) => {
      throw new PermanentError('ProviderRejected', messageOf(error));
    });
    return this.context.limited(kind, () =>
      send(api).catch((error: unknown) => Promise.reject(classified(error))),
    );
  }
}

function classified(error: unknown): Error {
  if (!(error instanceof KubeError)) return error as Error;
  if (error.code === 429) return new Throttled(error.message);
  // A webhook may deny a request with any code.
  const refused =
    [400, 401, 403, 404, 413, 422].includes(error.code) || error.message.includes('denied the request');
  return refused ? new PermanentError('ProviderRejected', error.message) : error;
}
