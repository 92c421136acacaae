// The custom resources, and the controller's calls to their cluster.
import { createHash } from 'node:crypto';
import type { Condition } from 'kubernetes-types/meta/v1';
import type { KubeApi } from '../../kubernetes/api';
import type { KubeObject } from '../../kubernetes/objects';
import type { Kind } from '../../model/kinds';
import { wordOf } from '../../model/kinds/names';
import { canonicalJson } from '../../model/manifests/difference';
import { GROUP, OBJECT_API_VERSION } from '../../model/manifests/objects';

export const ON_DELETE = `${GROUP}/on-delete`;
export const OVERWRITE = `${GROUP}/overwrite`;
const FINALIZER = `${GROUP}/delete-resource`;

export interface ObjectStatus {
  observedGeneration?: number;
  conditions?: Condition[];
  /** The UID of the resource that the object has last owned, and the tag of its installation. */
  uid?: string;
  installation?: string;
  /** A copy of the resource's claim, which an apply by hand would remove. */
  applied?: unknown;
  /** An `overwrite` that the object came with, or had while another owned the resource. It never counts. */
  ignoredOverwrite?: string;
  /** A digest of the object and of the resource's version. It is set while the two agree. */
  synced?: string;
}

export type TenureObject = KubeObject<{
  apiVersion: string;
  kind: Kind;
  spec: { replicas?: number };
  status?: ObjectStatus;
}> & { metadata: { namespace: string; generation: number } };

export const pluralOf = (kind: Kind): string => `${wordOf(kind)}s`;

export const collectionOf = (kind: Kind, namespace?: string): string =>
  `/apis/${OBJECT_API_VERSION}/${namespace ? `namespaces/${encodeURIComponent(namespace)}/` : ''}${pluralOf(kind)}`;

const pathOf = (kind: Kind, { namespace, name }: { namespace: string; name: string }): string =>
  `${collectionOf(kind, namespace)}/${encodeURIComponent(name)}`;

export const hasOptedIn = ({ metadata }: TenureObject): boolean =>
  metadata.annotations?.[ON_DELETE] === 'delete';

/** An `overwrite` is an answer to what the object has shown, so one that was in its file from the start is none. */
export const ignoredOverwriteOf = ({ metadata, status }: TenureObject): string | undefined =>
  status?.conditions ? status.ignoredOverwrite : metadata.annotations?.[OVERWRITE];

export const hasFinalizer = ({ metadata }: TenureObject): boolean =>
  Boolean(metadata.finalizers?.includes(FINALIZER));

export const digestOf = (value: unknown): string =>
  createHash('sha256').update(canonicalJson(value)).digest('hex').slice(0, 16);

/** Everything about an object that users write. Its generation stands for its spec. */
export function writtenPartOf({ metadata }: TenureObject): object {
  const { uid, generation, labels, annotations, deletionTimestamp } = metadata;
  return { uid, generation, labels, annotations, deletionTimestamp };
}

/** Each write carries the version that was read, so it fails if the object has changed since. */
export class Objects {
  constructor(
    private readonly connect: () => Promise<KubeApi>,
    /** The namespaces that the controller serves. Without any, it serves all. */
    private readonly namespaces: string[],
  ) {}

  /** Tells this cluster from another, and takes no permission to read. */
  async clusterId(): Promise<string> {
    const { tls, server } = (await this.connect()).kubeconfig;
    return digestOf(tls.ca?.trim() ?? server);
  }

  serves(namespace: string): boolean {
    return this.namespaces.length === 0 || this.namespaces.includes(namespace);
  }

  async read(kind: Kind, where: { namespace: string; name: string }): Promise<TenureObject | undefined> {
    return (await this.connect()).find(pathOf(kind, where));
  }

  async setFinalizer(object: TenureObject, isWanted: boolean): Promise<TenureObject> {
    if (hasFinalizer(object) === isWanted) return object;
    const { finalizers: present = [], resourceVersion } = object.metadata;
    const finalizers = isWanted ? [...present, FINALIZER] : present.filter((each) => each !== FINALIZER);
    const path = pathOf(object.kind, object.metadata);
    return (await this.connect()).patch(object, path, { metadata: { finalizers, resourceVersion } });
  }

  async setStatus(object: TenureObject, status: ObjectStatus): Promise<void> {
    const path = `${pathOf(object.kind, object.metadata)}/status`;
    await (await this.connect()).call('PUT', path, { body: { ...object, status } });
  }
}
