// Situations of instances, with a machine or without one.
import { kernel, SECOND } from '../../kernel';
import { Cloud } from '../../world/platforms/cloud';
import { installationActions } from '../people/installation';
import { isPaused } from '../people/targets';
import { withOptions } from '../people/tokens';
import { makeStray } from '../strays';
import { needed, type Scene, type Situation } from './scene';

/** Returns once its provider's watcher has listed it. */
async function listedOrphan(scene: Scene) {
  const { world, random, cloud, tenure } = scene;
  const name = scene.newName('lost');
  const tags = { installation: world.installation, uid: random.uuid(), name };
  const host = needed(makeStray(scene.turn, cloud, 'an orphan', { name, tags }));
  for (let looks = 0; !(await tenure.orphans.list()).some((each) => each.name === name); looks++) {
    needed(looks < 10);
    await scene.pass();
  }
  const remove = (options: { force?: boolean; abandon?: boolean } = {}) => {
    scene.say(`admin deletes the orphan ${host}${withOptions(options)}`, name);
    return tenure.orphans.delete(cloud.name, host.id, options);
  };
  return { name, host, remove };
}

export const instanceSituations: Record<string, Situation> = {
  /** Where a create boots its VM at once, a person is deleting that just as Tenure looks. */
  async keepWhatNeverRan(scene) {
    const [{ cloud }, name] = [scene, scene.newName()];
    await scene.upToActivity('startInstance', name, () => scene.create(name));
    const comeBack = scene.takeAway(cloud.name, cloud.link);
    await scene.upToActivity('releaseInstance', name, () => scene.delete(name, { keep: true }));
    comeBack();
    const host = scene.hostOf(name);
    const forget = scene.world.on('platformCalled', (_, operation, uid) => {
      if (operation !== 'get' || uid !== host.tags?.uid || !cloud.traits.hasTokens) return;
      cloud.console.delete!(host, 'person');
    });
    scene.fault(forget);
    await scene.untilDeleted(name);
  },

  async keepWhileToolEnforcesTags(scene) {
    const { world, cloud } = scene;
    const { name, host } = await scene.running();
    const { tags } = host;
    scene.atEnd(() => host.tags || host.isDestroyed || cloud.console.delete!(host, 'person'));
    await scene.upTo(
      (reached) => world.on('hostRetagged', (each) => each === host && reached()),
      () => scene.delete(name, { keep: true }),
    );
    scene.say(`a tool puts the tags of ${host} back`, name);
    cloud.console.retag!(host, tags);
    await scene.untilDeleted(name);
  },

  async openOtherAccountDuringBoot(scene) {
    const [{ cloud }, name] = [scene, scene.newName()];
    await scene.upToActivity('waitForAddress', name, () => scene.create(name));
    scene.say(`${cloud.name} has the credentials of another account for a moment`, name);
    cloud.opensOtherAccount = true;
    scene.fault(() => (cloud.opensOtherAccount = false));
    await scene.pass(200);
  },

  async deleteWhatIsNotYetVisible(scene) {
    const clouds = [...scene.world.platforms.values()].filter((each) => each instanceof Cloud);
    const cloud = needed(clouds.sort((one, other) => other.traits.readLagMs - one.traits.readLagMs)[0]);
    const name = scene.newName();
    scene.cloud = needed(cloud.traits.readLagMs > 0 && cloud);
    await scene.upTo(
      (reached) =>
        scene.world.on('platformCalled', () => cloud.hosts.some((each) => each.name === name) && reached()),
      () => scene.create(name),
    );
    cloud.vmOf(scene.hostOf(name)).visibleAt = kernel.now + cloud.traits.readLagMs - 50;
    await scene.delete(name);
    await scene.untilDeleted(name);
  },

  async stopVmDuringReboot(scene) {
    const { console } = scene.cloud;
    const { name, host } = await scene.running();
    await scene.upToActivity('waitForReboot', name, () => scene.maintain(name, 'reboot'));
    scene.say(`a person stops ${host} for a moment`, name);
    console.stop(host, 'person');
    scene.fault(() => console.start(host));
    await scene.pass();
  },

  /** With `abandon`, the guard asks a cluster that is away for some seconds, and then has its proof. */
  async adoptOrphanAtTheLastMoment(scene) {
    const cluster = await scene.cluster();
    const { name, host, remove } = await listedOrphan(scene);
    scene.takeAway(`the API server of ${cluster.name}`, cluster.api.link);
    await scene.upToActivity('destroyOrphan', name, () => remove({ abandon: true }));
    await scene.pass(SECOND);
    await scene.create(name, { instance: undefined, adopt: { instanceId: host.id } });
    await scene.pass(8 * SECOND);
  },

  async declareRestoreWhileProtectedOrphanIsDeleted(scene) {
    const { cloud, tenure, say } = scene;
    const { name, host, remove } = await listedOrphan(scene);
    say(`a person protects ${host} from deletion`, name);
    cloud.console.protect!(host, true);
    const unprotect = scene.fault(() => cloud.console.protect!(host, false));
    await remove();
    await scene.pass();
    await remove({ force: true });
    await scene.pass();
    needed(!isPaused(scene.world));
    say('admin pauses Tenure with restored');
    await tenure.installation.pause({ restored: true });
    await scene.pass(5 * SECOND);
    unprotect();
    await installationActions.resume!.run(scene.turn);
  },

  async deleteAfterCreateWasNotAnswered(scene) {
    const [{ cloud }, name] = [scene, scene.newName()];
    await scene.upToActivity('createInstance', name, () => scene.create(name));
    const comeBack = scene.takeAway(cloud.name, cloud.link);
    await scene.pass(SECOND);
    await scene.upToActivity('destroyInstance', name, () => scene.delete(name));
    comeBack();
    await scene.pass();
  },

  /** A second machine waits in vain for its address, which stays leased until a person frees it. */
  async abandonVmWithStaticAddress(scene) {
    const { cloud, tenure, say } = scene;
    const [addressPool, number] = [scene.newName('single'), scene.random.between(50, 99)];
    await scene.apply('AddressPool', addressPool, cloud.network.addressPool(number, number));
    const { name, host } = await scene.running({ addressPool });
    const [{ uid }, second] = [needed(host.tags), scene.newName()];
    await scene.upToActivity('leaseAddress', second, () => scene.create(second, { addressPool }));
    await scene.pass();
    await scene.delete(second);
    await scene.untilDeleted(second);
    const comeBack = scene.takeAway(cloud.name, cloud.link);
    await scene.delete(name, { abandon: true });
    await scene.untilDeleted(name);
    comeBack();
    await scene.until(() => host.isDestroyed);
    say(`admin frees the address of ${name}`, name);
    await tenure.addressPools.free(addressPool, cloud.network.staticAddress(number), { uid });
  },

  async bootWithoutAddress(scene) {
    const [name, instance] = [scene.newName(), scene.cloud.flawedInstance('noAddress')];
    await scene.upToActivity('waitForAddress', name, () => scene.create(name, { instance }));
    await scene.until(() => scene.hostOf(name).isOn);
    await scene.pass();
  },

  async keepHostAndReleaseIt(scene) {
    const provider = needed(scene.world.platforms.get('racks')).name;
    const { name, host } = await scene.running({ provider, instance: {} });
    const { uid } = needed(host.tags);
    await scene.delete(name, { keep: true });
    await scene.untilDeleted(name);
    scene.say(`admin releases the host ${host.id}`, name, host.name);
    await scene.tenure.hosts.release(provider, host.id, { uid });
  },
};
