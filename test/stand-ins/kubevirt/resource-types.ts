import { readFileSync } from 'node:fs';
import { parse } from 'yaml';

const TYPES = [
  ['kubevirt.io', 'v1', 'VirtualMachine', 'virtualmachines'],
  ['kubevirt.io', 'v1', 'VirtualMachineInstance', 'virtualmachineinstances'],
  ['cdi.kubevirt.io', 'v1beta1', 'DataVolume', 'datavolumes'],
  ['cdi.kubevirt.io', 'v1beta1', 'DataSource', 'datasources'],
  ['harvesterhci.io', 'v1beta1', 'VirtualMachineImage', 'virtualmachineimages'],
  ['k8s.cni.cncf.io', 'v1', 'NetworkAttachmentDefinition', 'network-attachment-definitions'],
] as const;

/** With TENURE_TEST_KUBEVIRT_SCHEMAS set to KubeVirt's `validations_generated.go`, VMs are held to its own schema. */
function schemaOf(kind: string) {
  const file = process.env.TENURE_TEST_KUBEVIRT_SCHEMAS;
  if (!file || kind !== 'VirtualMachine') {
    return { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  }
  return parse(/"virtualmachine": `([^`]*)`/.exec(readFileSync(file, 'utf8'))![1]!);
}

export const RESOURCE_TYPES = TYPES.map(([group, version, kind, plural]) => ({
  metadata: { name: `${plural}.${group}` },
  spec: {
    group,
    scope: 'Namespaced',
    names: { kind, plural },
    versions: [{ name: version, served: true, storage: true, schema: schemaOf(kind) }],
  },
}));
