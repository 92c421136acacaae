import { kernel, MINUTE, SECOND } from '../../kernel';
import type { Random } from '../../kernel/random';
import type { World } from '..';
import type { Host } from '../host';
import { Cluster } from './cluster';
import { Join } from './join';

/** Has each host run the join in its user data, and its kubelet share the host's fate. */
export function runKubelets(world: World) {
  const { kubelets } = world;
  world.on('userDataStarted', (host) => {
    const join = Join.of(world, host);
    if (!join) return;
    const ms = kernel.random.spread(50, kernel.random.chance(0.01) ? 2 * MINUTE : SECOND);
    join.after(ms, () => (join.isServer ? world.emit('serverJoining', join) : join.run()));
  });
  world.on('hostBooted', (host) => kubelets.get(host)?.start());
  world.on('hostStopped', (host, by) => kubelets.get(host)?.halt('hostStopped', by));
  world.on('hostReachChanged', (host) => {
    const kubelet = kubelets.get(host);
    if (host.isCutOff) kubelet?.fallSilent();
    else kubelet?.report();
  });
  world.on('hostCleaned', (host, by) => kubelets.get(host)?.halt('hostCleaned', by));
  const forget = (host: Host) => kubelets.get(host)?.cluster.remove(kubelets.get(host)!);
  world.on('hostCleaned', forget);
  world.on('hostDestroyed', forget);
}

/** Draws what a cluster's users run. Call it before any Node registers. */
export function addWorkloads({ workloads }: Cluster, random: Random) {
  workloads.add({ name: 'web', replicas: random.between(1, 3), isGuarded: true });
  if (random.chance(0.3)) workloads.add({ name: 'db', replicas: 1, isGuarded: true, hasVolumes: true });
  if (random.chance(0.3)) workloads.add({ name: 'batch', replicas: 1 });
  if (random.chance(0.15)) workloads.add({ name: 'kafka', replicas: 1, hasOperator: true });
  if (random.chance(0.15)) {
    workloads.add({ name: 'dns', replicas: 1, isGuarded: random.chance(0.5), toleratesCordon: true });
  }
  if (random.chance(0.25)) workloads.addDaemonSet('logs');
  if (random.chance(0.1)) workloads.addStaticPod('proxy');
  workloads.followNodes(random.pick([0.3, 0.6, 1])!);
}

/** Draws the clusters that exist before Tenure does. Each has a node of its own, to which pods can move. */
export function addClusters(world: World, isComplete = false) {
  const random = world.random.fork('clusters');
  runKubelets(world);
  const count = isComplete ? 2 : random.pick([0, 1, 1, 1, 1, 1, 2, 2]);
  ['prod', 'staging'].slice(0, count).forEach((name, index) => {
    const distributions = ['kubeadm', 'kubeadm', 'rke2', 'k3s'] as const;
    const cluster = new Cluster(world, {
      name,
      distribution: random.pick(distributions.slice(isComplete ? 2 * index : 0))!,
      cloudController: random.chance(0.25),
      gracePeriodMs: random.pick([5, 40, 50])! * SECOND,
    });
    cluster.api.fence.lagMs = random.pick([0, 0, 100, SECOND])!;
    addWorkloads(cluster, random);
    cluster.addOutsideNode(`${name}-base`, `198.51.100.${index + 1}`);
  });
}
