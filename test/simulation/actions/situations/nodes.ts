// Situations of worker nodes.
import { SECOND } from '../../kernel';
import { workloadActions } from '../workloads';
import type { Scene, Situation } from './scene';

async function nodeThatIsNeverReady(scene: Scene, more?: object) {
  const [cluster, name] = [await scene.cluster(), scene.newName()];
  scene.say(`each join to ${cluster.name} goes wrong (neverReady)`);
  cluster.joinFlaw = 'neverReady';
  scene.fault(() => (cluster.joinFlaw = undefined));
  await scene.create(name, { cluster: cluster.name, ...more });
  await scene.until(() => cluster.api.objects.get('nodes', name));
  await scene.pass();
  return name;
}

export const nodeSituations: Record<string, Situation> = {
  async joinBehindOldPassword(scene) {
    const cluster = await scene.cluster((distribution) => distribution !== 'kubeadm');
    const [name, { objects }] = [scene.newName(), cluster.api];
    const metadata = { name: cluster.passwordName(name), namespace: 'kube-system' };
    scene.say(`an earlier host named ${name} has left its password in ${cluster.name}`, name);
    objects.create('secrets', { metadata, data: { hash: btoa('earlier') } });
    const tidyUp = scene.fault(() =>
      cluster.after(0, () => objects.delete('secrets', `kube-system/${metadata.name}`)),
    );
    await scene.upToActivity('waitForNodeName', name, () => scene.create(name, { cluster: cluster.name }));
    await scene.pass();
    tidyUp();
    await scene.untilRunning(name);
  },

  async comeBackNotReady(scene) {
    const { name, host, kubelet } = await scene.runningNode();
    await scene.upToActivity('waitForReboot', name, () => scene.maintain(name, 'reboot'));
    scene.say(`the container runtime of ${host} is slow to start`, name);
    kubelet.setNotReady('container runtime is down');
    scene.fault(() => kubelet.setNotReady(undefined));
    await scene.until(() => host.isOn);
    await scene.pass();
  },

  /** The new Node says nothing of its host for as long as the kubelet is stopped. */
  async deleteAfterNodeWasMadeByHand(scene) {
    const { name, cluster, kubelet } = await scene.runningNode();
    const { objects } = cluster.api;
    scene.fault(cluster.workloads.runUnmanaged(name));
    await scene.until(() => kubelet.pods.length > 0 && kubelet.node);
    scene.say(`the kubelet of ${name} is stopped, and kubectl makes its Node anew, with only its name`, name);
    kubelet.stop();
    objects.delete('nodes', name);
    if (!objects.get('nodes', name)) objects.create('nodes', { metadata: { name }, spec: {}, status: {} });
    scene.fault(() => kubelet.start());
    await scene.delete(name);
    await scene.pass();
  },

  /** The watcher then finds an instance that still has its Node, and that no machine waits for. */
  async abandonNodeInAnOutage(scene) {
    const { name, host, cluster } = await scene.runningNode();
    const ends = [
      scene.takeAway(scene.cloud.name, scene.cloud.link),
      scene.takeAway(`the API server of ${cluster.name}`, cluster.api.link),
    ];
    await scene.delete(name, { abandon: true });
    await scene.untilDeleted(name);
    for (const end of ends) end();
    await scene.until(() => host.isDestroyed);
  },

  async joinBehindOldNode(scene) {
    const [cluster, name] = [await scene.cluster(), scene.newName()];
    const { objects } = cluster.api;
    scene.say(`an earlier host has left the Node ${name} in ${cluster.name}`, name);
    objects.create('nodes', { metadata: { name }, spec: {}, status: {} });
    scene.fault(() =>
      cluster.after(0, () => cluster.kubeletsNamed(name).length > 0 || objects.delete('nodes', name)),
    );
    await scene.upToActivity('waitForNodeName', name, () => scene.create(name, { cluster: cluster.name }));
    await scene.pass();
  },

  async keepNodeThatIsNeverReady(scene) {
    const name = await nodeThatIsNeverReady(scene);
    await scene.delete(name, { keep: true });
    await scene.untilDeleted(name);
  },

  async abandonNodeThatIsNeverReady(scene) {
    const name = await nodeThatIsNeverReady(scene);
    scene.takeAway(scene.cloud.name, scene.cloud.link);
    await scene.delete(name, { abandon: true });
    await scene.untilDeleted(name);
  },

  async deleteNodeThatWasKeptOnFailure(scene) {
    const name = await nodeThatIsNeverReady(scene, { onFailure: 'keep', timeouts: { create: '6s' } });
    await scene.until(() => scene.recordOf(name)?.status.phase === 'Failed');
  },

  async uncordonDuringDrain(scene) {
    const { name, cluster } = await scene.runningNode();
    scene.fault(cluster.workloads.runUnmanaged(name));
    await scene.upToActivity('evictPods', name, () => scene.maintain(name, 'drain'));
    scene.say(`kubectl uncordon ${name}`, name);
    cluster.api.objects.patch('nodes', name, { spec: { unschedulable: null } });
    await scene.pass();
    await scene.maintain(name, 'drain');
    await scene.maintain(name, 'uncordon');
  },

  async deleteNodeThatIsHeld(scene) {
    const { name, cluster } = await scene.runningNode();
    const { objects } = cluster.api;
    const setFinalizers = (finalizers: string[] | null) =>
      objects.patch('nodes', name, { metadata: { finalizers } });
    scene.say(`a volume is slow to detach from the Node ${name}, and a finalizer holds that`, name);
    const spec = { attacher: 'disks.example', nodeName: name, source: { persistentVolumeName: name } };
    objects.create('volumeattachments', { metadata: { name }, spec });
    const detach = scene.fault(() => cluster.after(0, () => objects.delete('volumeattachments', name)));
    setFinalizers(['example.com/hold']);
    scene.fault(() => cluster.after(0, () => setFinalizers(null)));
    await scene.upToActivity('waitForVolumes', name, () => scene.delete(name));
    await scene.pass();
    await scene.upToActivity('deleteNode', name, async () => detach());
    await scene.pass();
  },

  async deleteNodeWhosePodsComeBack(scene) {
    const { name, cluster, kubelet } = await scene.runningNode();
    workloadActions.addReturningWorkload!.run({ ...scene.turn, aim: [cluster.name] });
    await scene.until(
      () => kubelet.pods.some(({ object }) => object.metadata.labels?.app === 'agent'),
      5 * SECOND,
    );
    await scene.delete(name);
    await scene.pass(5 * SECOND);
  },

  async releaseHooksOneByOne(scene) {
    const { name } = await scene.runningNode({ hooks: { preDrain: ['backup'], preTerminate: ['dns'] } });
    await scene.delete(name);
    for (const hook of ['backup', 'dns']) {
      await scene.pass();
      scene.say(`admin releases the hook ${hook} of machine ${name}`, name);
      await scene.tenure.machines.releaseHook(name, hook);
    }
  },
};
