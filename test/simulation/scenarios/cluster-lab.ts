// A world with one cloud and the checker, for a directed test of control planes. Each test gets a new one.
import type { Machine } from '../../../client';
import { systemClock } from '../../../io/clock';
import { PauseStore } from '../../../store/pause';
import { startFaultyWorker } from '../../support/faulty-worker';
import { eventually, until } from '../../support/waiting';
import { startChecker } from '../checker';
import { kernel, MINUTE, SECOND } from '../kernel';
import { Random } from '../kernel/random';
import { filesInMemory, MEMORY } from '../substitutes/files';
import { httpServers } from '../substitutes/http';
import { type Violation, World } from '../world';
import { runKubelets } from '../world/kubernetes';
import type { Distribution } from '../world/kubernetes/cluster';
import { NETWORK_PLUG_IN } from '../world/kubernetes/control-plane/founding';
import { BareMetal } from '../world/platforms/bare-metal';
import { Cloud } from '../world/platforms/cloud';
import { Network } from '../world/platforms/network';

export const DISTRIBUTIONS = ['kubeadm', 'rke2', 'k3s'] as const;
export const NETWORK = JSON.stringify({
  apiVersion: 'apps/v1',
  kind: 'DaemonSet',
  metadata: { name: NETWORK_PLUG_IN, namespace: 'kube-system' },
});

const NAME = 'prod';
const SUFFIXES = { kubeadm: '', rke2: '+rke2r1', k3s: '+k3s1' };
export const PATIENCE = { timeoutMs: 10 * MINUTE };

/** The seed draws the cloud's other traits. */
const TRAITS = {
  // A test that fakes a refusal after a create has succeeded needs the rollback to find the instance.
  readLagMs: 0,
  // Without a console, a join that fails shows only as the create's timeout, which is longer than a test may take.
  keepsConsoles: true,
};

export const manifest = (kind: string, name: string, spec: object, annotations?: object) =>
  ({ apiVersion: 'tenure/v1', kind, metadata: { name, annotations }, spec }) as never;

export class ClusterLab {
  readonly world = new World(kernel.random.fork(kernel.random.uuid()));
  readonly tenure = this.world.tenure.admin;
  readonly cloud = new Cloud(this.world, 'cloud', new Network('10.1', false), this.world.random, TRAITS);
  /** Only a lab that is asked for them has these nine hosts. */
  racks?: BareMetal;
  /** A second cloud on the first one's network, also only on request. */
  edge?: Cloud;
  readonly violations: Violation[] = [];
  distribution: Distribution = 'kubeadm';
  /** How many hosts have founded a cluster. */
  foundings = 0;
  worker!: Awaited<ReturnType<typeof startFaultyWorker>>;

  async start() {
    const { world } = this;
    world.on('violation', (violation) => this.violations.push(violation));
    world.on('clusterFounded', () => this.foundings++);
    // A boot that takes minutes by chance would outlast the short timeouts that tests set.
    world.slowTransitions = 0;
    startChecker(world);
    runKubelets(world);
    world.controlPlanes.start();
    world.writeSecret('add-ons', NETWORK);
    filesInMemory.set(`${MEMORY}/tenure.yaml`, JSON.stringify(world.config));
    await this.startProcesses();
  }

  private async startProcesses() {
    const { world } = this;
    const env = { TEMPORAL_ADDRESS: world.tenure.temporal.address };
    [this.worker] = await Promise.all([
      startFaultyWorker({ dir: MEMORY, env, temporal: world.tenure.temporalClient as never }),
      world.tenure.start('api'),
    ]);
  }

  async stop() {
    kernel.skipsQuietTime = false;
    await this.worker.stop();
    for (const service of this.world.tenure.services) service.kill();
    // The next test's hosts have the same addresses.
    for (const host of this.world.controlPlanes.servers.keys()) this.world.controlPlanes.lose(host);
  }

  /** Stops Tenure's processes, and starts new ones. */
  async restart() {
    await Promise.all([this.worker, ...this.world.tenure.services].map((each) => each.stop()));
    await this.startProcesses();
  }

  /** Backs Temporal's database up, and returns the function that puts it back. `lacks` picks workflow IDs to leave out. */
  backUp(lacks?: (workflowId: string) => boolean) {
    const { tenure } = this.world;
    const backup = tenure.temporal.backUp();
    backup.runs = backup.runs.filter(({ start }) => !lacks?.(start.workflowId));
    return async () => {
      await Promise.all([this.worker, ...tenure.services].map((each) => each.stop()));
      tenure.temporal.stop();
      tenure.temporal.restart(backup);
      await new PauseStore(tenure.temporalClient as never, systemClock).markRestored(undefined);
      await this.startProcesses();
    };
  }

  get cluster() {
    return this.world.clusters.get(NAME)!;
  }

  get plane() {
    return this.world.controlPlanes.of(this.cluster)!;
  }

  version(minor: number) {
    return `v1.${minor}.1${SUFFIXES[this.distribution]}`;
  }

  status = async () => (await this.tenure.clusters.get(NAME)).status;

  /** Applies a cluster for Tenure to found. */
  applyCluster(fields: object = {}) {
    const { distribution } = this;
    const endpoint = { host: '192.0.2.10', virtualIp: true };
    const spec = { distribution, version: this.version(33), endpoint, addons: [{ secret: 'add-ons' }] };
    return this.tenure.clusters.put(manifest('Cluster', NAME, { ...spec, ...fields }));
  }

  private specOf(role: 'server' | 'worker', fields?: object) {
    const server = this.distribution === 'kubeadm' ? ['control-plane'] : ['control-plane', 'etcd'];
    return { provider: 'cloud', cluster: NAME, roles: role === 'server' ? server : [role], ...fields };
  }

  applyPool(name: string, role: 'server' | 'worker', replicas: number, fields?: object) {
    return this.tenure.pools.put(
      manifest('Pool', name, { replicas, template: this.specOf(role), ...fields }),
    );
  }

  create(name: string, role: 'server' | 'worker', fields?: object) {
    return this.tenure.machines.create(manifest('Machine', name, this.specOf(role, fields)));
  }

  /** Founds a cluster of three servers and one worker node. */
  async found(fields?: object) {
    await this.applyCluster(fields);
    await this.applyPool('control', 'server', 3);
    await this.applyPool('apps', 'worker', 1);
    await this.untilCurrent();
  }

  async untilCurrent() {
    for (const pool of ['control', 'apps']) await this.tenure.pools.waitUntilSettled(pool, PATIENCE);
    await this.tenure.clusters.waitUntilCurrent(NAME, PATIENCE);
  }

  async deleteCluster() {
    await this.tenure.clusters.waitUntilDeleted(await this.tenure.clusters.delete(NAME), PATIENCE);
  }

  machinesOf(pool: string) {
    return [...this.world.records.machines.values()].filter(({ owner }) => owner?.name === pool);
  }

  hostOf({ metadata }: { metadata: { uid: string } }) {
    return [...this.world.hosts].find(({ tags }) => tags?.uid === metadata.uid)!;
  }

  read({ metadata: { name, uid } }: { metadata: { name: string; uid: string } }) {
    return this.tenure.machines.get(name, { uid });
  }

  shows(machine: Machine, status: object) {
    return eventually(async () => {
      const read = await this.read(machine);
      expect(read.status).toMatchObject(status);
      return read;
    }, PATIENCE.timeoutMs);
  }

  async deleted(machine: Machine, options?: object) {
    await this.tenure.machines.delete(machine.metadata.name, options);
    await until(() => this.world.records.deleted.has(machine.metadata.uid), PATIENCE.timeoutMs);
  }
}

/** Returns the function that gives the current test's lab. A test also fails if the checker objects to anything. */
export function inClusterLab(
  distribution: Distribution = 'kubeadm',
  { withRacks = false, withEdge = false } = {},
) {
  let lab: ClusterLab;
  // The rare boot or join that takes minutes would outlast the tests' waits and their machines' timeouts.
  kernel.random.spread = (least, most) =>
    Math.min(least + 2 * SECOND, Random.prototype.spread.call(kernel.random, least, most));
  beforeEach(() => {
    for (const registry of [filesInMemory, httpServers]) registry.clear();
    lab = Object.assign(new ClusterLab(), { distribution });
    if (withRacks) {
      lab.racks = new BareMetal(lab.world, 'racks', new Network('10.2', false), lab.world.random, 9);
    }
    if (withEdge) lab.edge = new Cloud(lab.world, 'edge', lab.cloud.network, lab.world.random);
    return lab.start();
  });
  afterEach(async () => {
    await lab.stop();
    expect(lab.violations).toEqual([]);
  });
  return () => lab;
}
