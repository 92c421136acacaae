// Situations of pools.
import { MINUTE } from '../../kernel';
import { READS } from '../people/reads';
import { adminOf, tolerating } from '../people/tokens';
import { needed, type Scene, type Situation } from './scene';

async function runningPool(scene: Scene, replicas: number, more?: object) {
  const { world, tenure, say } = scene;
  const [name, cluster] = [scene.newName('group'), await scene.cluster()];
  const spec = { replicas, template: scene.machineSpec({ cluster: cluster.name }), ...more };
  scene.atEnd(() => {
    say(`admin deletes pool ${name}`, name);
    return tenure.pools.delete(name);
  });
  await scene.apply('Pool', name, spec);
  await scene.until(() => world.records.pools.get(name)?.status.ready === replicas, MINUTE);
  const members = [...world.records.machines.values()].filter(({ owner }) => owner?.name === name);
  return { name, spec, members: members.map(({ metadata }) => metadata.name) };
}

export const poolSituations: Record<string, Situation> = {
  async rebootAllAtOnce(scene) {
    const { members } = await runningPool(scene, 2);
    await Promise.all(members.map((name) => scene.maintain(name, 'reboot')));
    await scene.until(() => members.every((name) => !scene.recordOf(name)?.status.maintenance));
  },

  async healByReboot(scene) {
    const gently = { healing: ['reboot', 'replace'], unhealthyAfter: { Ready: '5s' } };
    const name = needed((await runningPool(scene, 1, gently)).members[0]);
    const kubelet = needed(scene.world.kubelets.get(scene.hostOf(name)));
    scene.say(`${name} is not Ready until it is rebooted`, name);
    const recover = scene.fault(() => kubelet.setNotReady(undefined));
    await scene.upTo(
      (reached) => scene.world.on('hostStopped', (host) => host === kubelet.host && reached()),
      async () => kubelet.setNotReady('PLEG is not healthy'),
    );
    recover();
    await scene.pass();
  },

  async steerRollout(scene) {
    const { world, tenure, say } = scene;
    const { name, spec } = await runningPool(scene, 1);
    say(`admin pauses the rollout of pool ${name}, changes the pool, rolls it back and resumes`, name);
    await tenure.pools.rollout(name, 'pause');
    await scene.apply('Pool', name, { ...spec, template: { ...spec.template, userData: '#!/bin/sh\n' } });
    await tenure.pools.undo(name);
    await tenure.pools.rollout(name, 'resume');
    say(`admin asks to reboot pool ${name}, and then to restart it`, name);
    await tenure.pools.rollout(name, 'reboot');
    await tenure.pools.rollout(name, 'restart');
    say('admin reads all that there is');
    for (const read of Object.values(READS)) {
      await tolerating(world, Promise.resolve(read(adminOf(world), scene.turn)));
    }
  },
};
