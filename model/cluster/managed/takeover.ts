// A cluster that exists becomes a managed one when its Cluster gets a version.
import { z } from 'zod';
import { timestamp } from '../../manifests/fields';

const settings = z.record(z.string(), z.unknown());

/** What Tenure has read from a cluster when it took it over. */
export const takeover = z.object({
  time: timestamp,
  /** The UID of its `kube-system` namespace, by which its machines and hosts have known it until then. */
  id: z.string(),
  version: z.string(),
  endpoint: z.object({ host: z.string(), port: z.number(), virtualIp: z.boolean() }),
  /** The machine whose Node has the endpoint as its own address. */
  holder: z.object({ name: z.string(), uid: z.string() }).optional(),
  network: z.object({ pods: z.string(), services: z.string() }),
  /** kubeadm's ClusterConfiguration, or what the servers of RKE2 or k3s have in their config.yaml. */
  config: settings,
  /** The kube-vip that holds its endpoint. */
  kubeVip: z.object({ image: z.string().optional(), env: z.record(z.string(), z.string()) }).optional(),
  /** What a new control-plane machine would lack. */
  warnings: z.array(z.string()),
});
export type Takeover = z.output<typeof takeover>;

export const takeoverStatus = z
  .object({ time: timestamp, endpoint: z.string(), pods: z.string(), services: z.string() })
  .describe('When Tenure took the cluster over, and the endpoint and the networks that it found.');
