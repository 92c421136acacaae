// The Cluster Autoscaler's externalgrpc protocol, and the part of a Kubernetes Node that it takes as a template. Only
// the fields that Tenure reads or writes are here.
import type { ServiceDefinition } from '@grpc/grpc-js';
import { type IField, Root } from 'protobufjs';

/** Each field is its number and its type. A type that ends in `[]` is a list, and one that starts with `{}` a map. */
const MESSAGES: Record<string, Record<string, [number, string]>> = {
  Empty: {},
  ById: { id: [1, 'string'] },
  Group: { id: [1, 'string'], minSize: [2, 'int32'], maxSize: [3, 'int32'], debug: [4, 'string'] },
  Groups: { groups: [1, 'Group[]'] },
  OneGroup: { group: [1, 'Group'] },
  NodeRef: {
    providerID: [1, 'string'],
    name: [2, 'string'],
    labels: [3, '{}string'],
    annotations: [4, '{}string'],
  },
  OneNode: { node: [1, 'NodeRef'] },
  Nodes: { nodes: [1, 'NodeRef[]'], id: [2, 'string'] },
  Label: { label: [1, 'string'] },
  Size: { targetSize: [1, 'int32'] },
  Resize: { delta: [1, 'int32'], id: [2, 'string'] },
  Instances: { instances: [1, 'Instance[]'] },
  Instance: { id: [1, 'string'], status: [2, 'InstanceStatus'] },
  InstanceStatus: { state: [1, 'int32'], error: [2, 'InstanceError'] },
  InstanceError: { code: [1, 'string'], message: [2, 'string'], class: [3, 'int32'] },
  // Autoscalers up to 1.34 read the first field, and later ones the second. A message is encoded as its bytes are.
  Template: { nodeInfo: [1, 'Node'], nodeBytes: [2, 'Node'] },
  Node: { metadata: [1, 'ObjectMeta'], spec: [2, 'NodeSpec'], status: [3, 'NodeStatus'] },
  ObjectMeta: { name: [1, 'string'], labels: [11, '{}string'] },
  NodeSpec: { taints: [5, 'Taint[]'] },
  Taint: { key: [1, 'string'], value: [2, 'string'], effect: [3, 'string'] },
  NodeStatus: { capacity: [1, '{}Quantity'], allocatable: [2, '{}Quantity'], conditions: [4, 'Condition[]'] },
  Quantity: { string: [1, 'string'] },
  Condition: { type: [1, 'string'], status: [2, 'string'] },
};

/** Each method's request and response. The autoscaler does without the others, which gRPC reports as unimplemented. */
const METHODS = {
  NodeGroups: ['Empty', 'Groups'],
  NodeGroupForNode: ['OneNode', 'OneGroup'],
  GPULabel: ['Empty', 'Label'],
  GetAvailableGPUTypes: ['Empty', 'Empty'],
  Cleanup: ['Empty', 'Empty'],
  Refresh: ['Empty', 'Empty'],
  NodeGroupTargetSize: ['ById', 'Size'],
  NodeGroupIncreaseSize: ['Resize', 'Empty'],
  NodeGroupDeleteNodes: ['Nodes', 'Empty'],
  NodeGroupDecreaseTargetSize: ['Resize', 'Empty'],
  NodeGroupNodes: ['ById', 'Instances'],
  NodeGroupTemplateNodeInfo: ['ById', 'Template'],
} as const;
export type Method = keyof typeof METHODS;

export const INSTANCE_STATES = { running: 1, creating: 2, deleting: 3 };
export const ERROR_CLASSES = { outOfResources: 1, other: 99 };

export interface NodeRef {
  providerID: string;
  name: string;
  labels: Record<string, string>;
  annotations: Record<string, string>;
}

/** The fields of any request. Each method has only some of them. */
export interface Request {
  id: string;
  delta: number;
  node: NodeRef | null;
  nodes: NodeRef[];
}

function fieldOf([id, type]: [number, string]): IField & { keyType?: string } {
  if (type.startsWith('{}')) return { id, keyType: 'string', type: type.slice(2) };
  return type.endsWith('[]') ? { id, rule: 'repeated', type: type.slice(0, -2) } : { id, type };
}

const mapValues = <From, To>(
  given: Record<string, From>,
  convert: (value: From, key: string) => To,
): Record<string, To> =>
  Object.fromEntries(Object.entries(given).map(([key, value]) => [key, convert(value, key)]));

const root = Root.fromJSON({
  nested: mapValues(MESSAGES, (fields) => ({ fields: mapValues(fields, fieldOf) })),
});

export const CLOUD_PROVIDER: ServiceDefinition = mapValues(METHODS, (types, name) => {
  const [request, response] = types.map((type) => root.lookupType(type));
  return {
    path: `/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/${name}`,
    requestStream: false,
    responseStream: false,
    requestSerialize: (value: object) => Buffer.from(request!.encode(value).finish()),
    requestDeserialize: (bytes: Buffer) => request!.decode(bytes),
    responseSerialize: (value: object) => Buffer.from(response!.encode(value).finish()),
    responseDeserialize: (bytes: Buffer) => response!.decode(bytes),
  };
});
