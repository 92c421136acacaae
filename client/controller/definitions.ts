// The CustomResourceDefinitions. They are made from the schemas each time, so they have every field of this build.
import { type Kind, KIND_NAMES } from '../../model/kinds';
import { wordOf } from '../../model/kinds/names';
import { MANIFESTS } from '../../model/manifests';
import { GROUP } from '../../model/manifests/objects';
import { pluralOf } from './objects';
import { OPEN, type Schema, structuralSchemaOf } from './structural-schema';

type Columns = Record<string, [type: string, jsonPath: string]>;

/** What `kubectl get` shows beside the columns of every kind. A heading that ends in `*` is shown only by `-o wide`. */
const COLUMNS: Record<Kind, Columns> = {
  Machine: {
    Phase: ['string', '.status.phase'],
    Provider: ['string', '.spec.provider'],
    Address: ['string', '.status.addresses[0]'],
    'Cluster*': ['string', '.spec.cluster'],
    'Instance*': ['string', '.status.instanceId'],
  },
  Pool: {
    Desired: ['integer', '.status.desired'],
    Available: ['integer', '.status.ready'],
    Updated: ['integer', '.status.updated'],
    'Cluster*': ['string', '.spec.template.cluster'],
  },
  Cluster: {
    Distribution: ['string', '.spec.distribution'],
    Version: ['string', '.status.version'],
    Machines: ['integer', '.status.machines'],
  },
  AddressPool: { Size: ['number', '.status.size'], Free: ['number', '.status.free'] },
};

const ofReady = (field: string): string => `.status.conditions[?(@.type=="Ready")].${field}`;

const text = { type: 'string' };
const generation = { type: 'integer', format: 'int64' };

const STATUS: Schema = {
  type: 'object',
  description: 'The status of its resource in Tenure, and how far the controller has got with this object.',
  // Flux takes an object without an observedGeneration for ready, also before the controller has seen it.
  default: { observedGeneration: -1 },
  ...OPEN,
  properties: {
    observedGeneration: generation,
    uid: { ...text, description: 'The UID of its resource in Tenure.' },
    conditions: {
      type: 'array',
      description: 'Ready, and while that is False, either Reconciling or Stalled.',
      'x-kubernetes-list-type': 'map',
      'x-kubernetes-list-map-keys': ['type'],
      items: {
        type: 'object',
        required: ['type', 'status'],
        properties: {
          type: text,
          status: text,
          reason: text,
          message: text,
          observedGeneration: generation,
          lastTransitionTime: { ...text, format: 'date-time' },
        },
      },
    },
  },
};

export const definitions = (): object[] => KIND_NAMES.map(definitionOf);

function definitionOf(kind: Kind): object {
  const columns: Columns = {
    Ready: ['string', ofReady('status')],
    Reason: ['string', ofReady('reason')],
    ...COLUMNS[kind],
    Age: ['date', '.metadata.creationTimestamp'],
    Message: ['string', ofReady('message')],
  };
  const scale = { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.machines' };
  const version = {
    name: 'v1',
    served: true,
    storage: true,
    subresources: { status: {}, ...(kind === 'Pool' && { scale }) },
    additionalPrinterColumns: Object.entries(columns).map(([heading, [type, jsonPath]]) => ({
      name: heading.replace('*', ''),
      type,
      jsonPath,
      ...(heading.endsWith('*') && { priority: 1 }),
    })),
    schema: {
      openAPIV3Schema: {
        type: 'object',
        description: `Stands for the ${kind} of the same name in Tenure.`,
        required: ['spec'],
        properties: {
          apiVersion: text,
          kind: text,
          metadata: { type: 'object' },
          spec: structuralSchemaOf(MANIFESTS[kind].shape.spec),
          status: STATUS,
        },
      },
    },
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${pluralOf(kind)}.${GROUP}`, labels: { 'app.kubernetes.io/part-of': 'tenure' } },
    spec: {
      group: GROUP,
      scope: 'Namespaced',
      names: { kind, plural: pluralOf(kind), singular: wordOf(kind), categories: ['tenure'] },
      versions: [version],
    },
  };
}
