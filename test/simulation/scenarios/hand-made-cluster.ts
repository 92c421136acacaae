// The cluster `prod` of a lab, made by hand, and what an operator does to take it over.
import { kernel, SECOND } from '../kernel';
import {
  type HandMade,
  makeClusterByHand,
  withOwnRegistries,
} from '../world/kubernetes/control-plane/hand-made';
import { type ClusterLab, manifest, PATIENCE } from './cluster-lab';

export const INSTALL = 'install-kubernetes {{version}}';

export class HandMadeCluster {
  readonly platform;
  /** The version that it was made with, and the next minor one. */
  readonly version;
  readonly next;
  /** The fields of its Cluster. On bare metal, they name no keys. */
  spec: object;

  /** It is on the lab's bare metal, if there is any. */
  constructor(
    private readonly lab: ClusterLab,
    size: Pick<HandMade, 'servers' | 'workers'>,
  ) {
    const { distribution } = lab;
    this.platform = lab.racks ?? lab.cloud;
    const { cluster } = makeClusterByHand(this.platform, { name: 'prod', distribution, ...size });
    this.version = cluster.api.version;
    this.next = this.version.replace('.33.', '.34.');
    this.spec = lab.racks
      ? { distribution, kubeconfig: cluster.manifest.spec.kubeconfig }
      : cluster.manifest.spec;
  }

  apply(fields: object = {}, options?: object) {
    return this.lab.tenure.clusters.put(manifest('Cluster', 'prod', { ...this.spec, ...fields }), options);
  }

  /** The pool `control` or `apps`. On bare metal, it is upgraded in place. */
  applyPool(name: string, fields: object = {}) {
    const { lab, platform } = this;
    const server = lab.distribution === 'kubeadm' ? ['control-plane'] : ['control-plane', 'etcd'];
    const template = {
      provider: platform.name,
      cluster: 'prod',
      roles: name === 'control' ? server : ['worker'],
    };
    const inPlace = lab.racks && { install: INSTALL };
    const annotations = lab.racks ? undefined : withOwnRegistries(lab.distribution);
    return lab.tenure.pools.put(
      manifest('Pool', name, { replicas: 0, template, inPlace, ...fields }, annotations),
    );
  }

  async adopt() {
    const { tenure } = this.lab;
    await this.apply();
    await kernel.sleep(20 * SECOND);
    for (const pool of ['control', 'apps']) {
      await this.applyPool(pool);
      const labelSelector = `${pool === 'apps' ? '!' : ''}node-role.kubernetes.io/control-plane`;
      const request = { cluster: 'prod', provider: this.platform.name, pool, labelSelector };
      const plan = await tenure.adoptions.plan(request);
      const { machines, errors } = await tenure.adoptions.adopt(request, plan);
      expect([...plan.flatMap(({ refusal }) => refusal ?? []), ...errors]).toEqual([]);
      for (const { metadata } of machines) {
        await tenure.machines.waitFor(metadata.name, 'Running', { timeoutMs: 60 * SECOND });
      }
    }
  }

  async takeOver() {
    await this.adopt();
    await this.upgradeTo(this.version);
  }

  async upgradeTo(version: string) {
    await this.apply({ version });
    await this.lab.tenure.clusters.waitUntilCurrent('prod', PATIENCE);
  }

  get uids() {
    return [...this.lab.world.records.machines.keys()].sort();
  }

  get kubeletVersions() {
    return this.lab.cluster.api.objects.list('nodes').map(({ status }) => status!.nodeInfo!.kubeletVersion);
  }
}
