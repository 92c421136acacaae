// The settings with which kubeadm founds a cluster again from a snapshot. They are in two ConfigMaps.
import { parse as parseMessages } from 'protobufjs';
import { parse } from 'yaml';
import type { FoundingSettings } from '../../model/cluster/snapshots/schema';

/** Returns the data of a ConfigMap in `kube-system`, or nothing if there is none of this name. */
export type ReadConfigMap = (name: string) => Promise<Record<string, string> | undefined>;

export async function settingsForRestore(read: ReadConfigMap): Promise<FoundingSettings> {
  const [kubeadm, kubelets] = await Promise.all([read('kubeadm-config'), read('kubelet-config')]);
  const text = kubeadm?.ClusterConfiguration;
  return { cluster: text ? (parse(text) as Record<string, unknown>) : undefined, kubelet: kubelets?.kubelet };
}

/** An API server writes this, and then an envelope with the object. An encrypted object begins with `k8s:enc:`. */
const PROTOBUF = Buffer.from('k8s\0');
const MESSAGES = `syntax = "proto3";
  message ConfigMap { map<string, string> data = 2; }
  message Envelope { ConfigMap object = 2; }`;

/** Reads ConfigMaps as the API server has stored them in etcd. It throws for one that is encrypted. */
export const storedConfigMaps =
  (valueOf: (key: string) => Promise<Buffer | undefined>): ReadConfigMap =>
  async (name) => {
    const stored = await valueOf(`/registry/configmaps/kube-system/${name}`);
    if (!stored) return undefined;
    type Data = { data?: Record<string, string> };
    if (stored.toString('latin1', 0, 1) === '{') return (JSON.parse(stored.toString()) as Data).data;
    if (!stored.subarray(0, PROTOBUF.length).equals(PROTOBUF)) {
      throw new Error(`The ConfigMap ${name} is encrypted.`);
    }
    const envelope = parseMessages(MESSAGES).root.lookupType('Envelope');
    return (envelope.decode(stored.subarray(PROTOBUF.length)) as unknown as { object: Data }).object.data;
  };
