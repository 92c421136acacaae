// Situations of control planes. Each has a cluster of its own.
import { keyOf } from '../../../../kubernetes/objects';
import { MINUTE, SECOND } from '../../kernel';
import type { Distribution } from '../../world/kubernetes/cluster';
import type { ControlPlane } from '../../world/kubernetes/control-plane/control-plane';
import { NETWORK_PLUG_IN } from '../../world/kubernetes/control-plane/founding';
import { makeClusterByHand } from '../../world/kubernetes/control-plane/hand-made';
import type { Flaw } from '../../world/kubernetes/control-plane/joining';
import { getKubeconfig, SUFFIXES, takeAndDownloadSnapshot } from '../managed-clusters';
import { outageActions } from '../outages';
import { adminOf, tolerating } from '../people/tokens';
import { takeoverActions } from '../takeovers';
import { needed, type Scene, type Situation } from './scene';

const rolesIn = (distribution: Distribution) =>
  distribution === 'kubeadm' ? ['control-plane'] : ['control-plane', 'etcd'];

async function deleteCluster(scene: Scene, name: string) {
  const { clusters } = scene.world.records;
  if (!clusters.has(name)) return;
  scene.say(`admin deletes cluster ${name}`, name);
  await scene.tenure.clusters.delete(name);
  await scene.until(() => !clusters.has(name), MINUTE);
}

/** A cluster that Tenure has not founded. With kubeadm, a joining host has its Node before its etcd member. */
async function foreignCluster(scene: Scene, servers: 1 | 3, distribution: Distribution = 'kubeadm') {
  const [name, { cloud }] = [scene.newName('yard'), scene];
  scene.say(`a person makes the ${distribution} cluster ${name} by hand`, name);
  const plane = makeClusterByHand(cloud, { name, distribution, servers, workers: 0 });
  const hosts = [...plane.servers].map(({ host }) => host);
  scene.atEnd(async () => {
    await deleteCluster(scene, name);
    for (const host of hosts) if (!host.tags) cloud.console.delete!(host, 'person');
  });
  await scene.pass(SECOND);
  await scene.apply('Cluster', name, plane.cluster.manifest.spec);
  return { plane, hosts, spec: { cluster: name, roles: rolesIn(distribution) } };
}

function spoilJoins(scene: Scene, flaw: Flaw) {
  const { controlPlanes } = scene.world;
  scene.say(`control-plane hosts that begin now have the flaw ${flaw}`, 'control planes');
  controlPlanes.flaw = flaw;
  return scene.fault(() => (controlPlanes.flaw = undefined));
}

function stopMember(scene: Scene, plane: ControlPlane) {
  const member = needed(plane.etcd.members[0]);
  member.isStopped = true;
  plane.tell(member, 'stops for a moment');
  return scene.fault(() => {
    member.isStopped = false;
    plane.tell(member, 'runs again');
  });
}

/** Returns the name of a Cluster that has no machine yet. */
async function managedCluster(scene: Scene, distribution: Distribution, host?: string) {
  const name = scene.newName('shed');
  const metadata = { name: NETWORK_PLUG_IN, namespace: 'kube-system' };
  const network = { apiVersion: 'apps/v1', kind: 'DaemonSet', metadata, spec: {} };
  scene.world.writeSecret(`${name}-add-ons`, JSON.stringify(network));
  scene.atEnd(() => deleteCluster(scene, name));
  await scene.apply('Cluster', name, {
    distribution,
    version: `v1.33.1${SUFFIXES[distribution]}`,
    endpoint: { host: host ?? `${name}.example` },
    addons: [{ secret: `${name}-add-ons` }],
  });
  return name;
}

/** A worker is asked for while the restore is under way, and the new kubelets are slow. */
async function foundAndRestore(scene: Scene, endpoint?: string, addressPool?: string) {
  const { world, random, tenure, say } = scene;
  const cluster = await managedCluster(scene, random.pick(['kubeadm', 'rke2', 'k3s'] as const)!, endpoint);
  const record = () => needed(world.records.clusters.get(cluster));
  const roles = rolesIn(record().spec.distribution);
  const template = scene.machineSpec({ cluster, roles, addressPool });
  await scene.apply('Pool', `${cluster}-control`, { replicas: 1, template });
  await scene.until(() => record().managed!.isSetUp, MINUTE);
  await getKubeconfig(scene.turn, cluster, adminOf(world));
  await takeAndDownloadSnapshot(scene.turn, cluster, adminOf(world));
  scene.fault(
    world.on('nodeJoined', (kubelet) => kubelet.cluster.name === cluster && (kubelet.lagMs = 10 * SECOND)),
  );
  say(`admin restores cluster ${cluster}, cancels that, and asks again`, cluster);
  await tenure.clusters.restore(cluster, {});
  await tolerating(world, tenure.clusters.cancelRestore(cluster), cluster);
  await scene.pass();
  await tenure.clusters.restore(cluster, {});
  await scene.create(scene.newName(), { cluster });
  await scene.until(() => record().status.restore?.phase === 'Succeeded', 2 * MINUTE);
}

async function deleteAsItJoins(scene: Scene, flaw: Flaw) {
  const [{ spec }, name] = [await foreignCluster(scene, 1), scene.newName()];
  spoilJoins(scene, flaw);
  await scene.upToActivity('waitForEtcdMember', name, () => scene.create(name, spec));
  await scene.pass();
  await scene.delete(name);
  await scene.pass();
}

async function failToFound(scene: Scene, onFailure: string) {
  const [cluster, name] = [await managedCluster(scene, 'kubeadm'), scene.newName()];
  const instance = scene.cloud.flawedInstance('noAddress');
  await scene.create(name, {
    cluster,
    roles: rolesIn('kubeadm'),
    instance,
    onFailure,
    timeouts: { create: '5s' },
  });
  await scene.until(() => scene.recordOf(name)?.status.phase === 'Failed');
  await scene.delete(name);
  await scene.untilDeleted(name);
}

export const controlPlaneSituations: Record<string, Situation> = {
  async switchOnServerThatWasRemoved(scene) {
    const { spec } = await foreignCluster(scene, 3, scene.random.pick(['rke2', 'k3s'] as const));
    const racks = needed(scene.world.platforms.get('racks'));
    const { name, host } = await scene.running({ ...spec, provider: racks.name, instance: {} });
    scene.say(`a person switches ${host} off`, name, host.name);
    racks.console.stop(host, 'person');
    const switchOn = scene.fault(() => racks.console.start(host));
    await scene.delete(name, { force: true });
    await scene.untilDeleted(name);
    switchOn();
    await scene.until(() => !host.tags, MINUTE);
  },

  takeOverAndUpgrade: async ({ turn }) => takeoverActions.takeOverAndUpgrade!.run(turn),

  async loseMemberAsAnotherIsLetIn(scene) {
    const { plane, spec } = await foreignCluster(scene, 3);
    const name = scene.newName();
    await scene.upTo(
      (reached) =>
        plane.cluster.api.objects.on(
          'leases',
          ({ object }) => object.metadata.name === 'tenure-etcd' && reached(),
        ),
      () => scene.create(name, spec),
    );
    const runAgain = stopMember(scene, plane);
    await scene.pass();
    runAgain();
    await scene.untilRunning(name);
  },

  /** The watcher then finds an instance that has nothing left in its cluster but a vote. */
  async abandonMemberWithoutNode(scene) {
    const { plane, hosts, spec } = await foreignCluster(scene, 3);
    const { name, host } = await scene.running(spec);
    const { objects } = plane.cluster.api;
    scene.say(`the kubelet of ${name} is stopped, and kubectl deletes its Node and its pods`, name);
    needed(scene.world.kubelets.get(host)).stop();
    objects.delete('nodes', name);
    for (const pod of objects.podsOn(name)) objects.delete('pods', keyOf(pod), { gracePeriodSeconds: 0 });
    const cutOff = (isCutOff: boolean) =>
      [host, ...hosts].forEach((each) => each.isDestroyed || each.cutOff(isCutOff));
    cutOff(true);
    const ends = [scene.takeAway(scene.cloud.name, scene.cloud.link), scene.fault(() => cutOff(false))];
    await scene.delete(name, { abandon: true });
    await scene.untilDeleted(name);
    for (const end of ends) end();
    await scene.until(() => host.isDestroyed, MINUTE);
  },

  async foundSlowly(scene) {
    const { world } = scene;
    const [cluster, name] = [await managedCluster(scene, 'kubeadm'), scene.newName()];
    world.controlPlanes.firstPullMs = 5 * SECOND;
    scene.fault(() => (world.controlPlanes.firstPullMs = 0));
    await scene.upToActivity('handOverKeys', name, () =>
      scene.create(name, { cluster, roles: rolesIn('kubeadm') }),
    );
    const host = scene.hostOf(name);
    await scene.upTo(
      (reached) => world.on('nodeJoined', (kubelet) => kubelet.host === host && reached()),
      async () => {},
    );
    const kubelet = needed(world.kubelets.get(host));
    scene.say(`the container runtime of ${host} is slow to start`, name);
    kubelet.setNotReady('container runtime is down');
    const start = scene.fault(() => kubelet.setNotReady(undefined));
    await scene.upToActivity('waitForControlPlanePods', name, async () => {});
    await scene.pass();
    start();
    await scene.untilRunning(name);
  },

  /** The Cluster's delete finds the worker only once Temporal's list has it. */
  async deleteClusterThatWorkerWaitsFor(scene) {
    const [cluster, name] = [await managedCluster(scene, 'k3s'), scene.newName()];
    outageActions.delayLists!.run(scene.turn);
    await scene.upToActivity('waitForControlPlane', name, () => scene.create(name, { cluster }));
    await deleteCluster(scene, cluster);
  },

  restoreCluster: (scene) => foundAndRestore(scene),

  async restoreClusterAtItsMachinesAddress(scene) {
    const { network } = scene.cloud;
    const [addressPool, number] = [scene.newName('endpoint'), scene.random.between(100, 250)];
    await scene.apply('AddressPool', addressPool, network.addressPool(number, number));
    await foundAndRestore(scene, network.staticAddress(number), addressPool);
  },

  async rebootBesideStoppedMember(scene) {
    const { plane, spec } = await foreignCluster(scene, 3);
    const { name } = await scene.running(spec);
    const runAgain = stopMember(scene, plane);
    await scene.upToActivity('waitForRebootTurn', name, () => scene.maintain(name, 'reboot'));
    await scene.pass();
    runAgain();
    await scene.until(() => !scene.recordOf(name)?.status.maintenance);
  },

  deleteSecondServerBeforeItIsMember: (scene) => deleteAsItJoins(scene, 'addsLate'),
  deleteSecondServerBeforeItVotes: (scene) => deleteAsItJoins(scene, 'memberLags'),
  deleteFounderThatWasRolledBack: (scene) => failToFound(scene, 'rollback'),
  deleteFounderThatWasKept: (scene) => failToFound(scene, 'keep'),
};
