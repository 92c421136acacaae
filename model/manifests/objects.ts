// Tenure's kinds as custom resources. An "object" is the one in Kubernetes, and a "resource" is the one in Tenure.
import { isMapping } from './difference';

export const GROUP = 'tenure.internal';
export const OBJECT_API_VERSION = `${GROUP}/v1`;
/** The annotation in which the controller notes which object owns a resource. */
export const CLAIM = `${GROUP}/owner`;

/** The labels and annotations with which delivery tools keep track of an object. kubectl's holds a copy of the spec. */
const BOOKKEEPING =
  /^([^/]*\.)?(tenure\.internal|(kubectl|config|applyset)\.kubernetes\.io|helm\.sh|argoproj\.io|fluxcd\.io)\//;

/** Helm adds this to all that it installs, and `helm template` does not. */
const isHelms = (key: string, value: unknown): boolean =>
  key === 'app.kubernetes.io/managed-by' && value === 'Helm';

/** The fields of an object's metadata that mean something only in its cluster. */
const OF_THE_CLUSTER = [
  'namespace',
  'uid',
  'resourceVersion',
  'generation',
  'finalizers',
  'managedFields',
  'ownerReferences',
  'generateName',
  'deletionGracePeriodSeconds',
];

function without<Value>(
  given: Record<string, Value>,
  isDropped: (key: string) => boolean,
): Record<string, Value> | undefined {
  const kept = Object.entries(given).filter(([key]) => !isDropped(key));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/** Returns the manifest that an object stands for. Any other document is returned as it is. */
export function asManifest(document: unknown): unknown {
  if (!isMapping(document) || document.apiVersion !== OBJECT_API_VERSION) return document;
  const manifest = { ...document, apiVersion: 'tenure/v1', status: undefined };
  if (!isMapping(document.metadata)) return manifest;
  const metadata = without(document.metadata, (field) => OF_THE_CLUSTER.includes(field)) ?? {};
  for (const field of ['labels', 'annotations']) {
    const given = metadata[field] ?? {};
    if (isMapping(given)) {
      metadata[field] = without(given, (key) => BOOKKEEPING.test(key) || isHelms(key, given[key]));
    }
  }
  return { ...manifest, metadata };
}

/**
 * The annotations that a pool gives to its machines. The controller's are left out: they are about the pool alone, and
 * each change of the pool would otherwise edit all its machines.
 */
export function inheritedAnnotations(
  annotations: Record<string, string> | undefined,
): Record<string, string> | undefined {
  const isControllers = (key: string): boolean => key.startsWith(`${GROUP}/`);
  return annotations && Object.keys(annotations).some(isControllers)
    ? without(annotations, isControllers)
    : annotations;
}
