import { attendToControlPlanes } from './actions/control-plane-upkeep';
import { addPeople } from './actions/people';
import type { World } from './world';
import { addClusters } from './world/kubernetes';
import { addControlPlanes } from './world/kubernetes/control-plane';
import { addPlatforms } from './world/platforms';
import { Receiver } from './world/receiver';

/** Draws what the world has, and starts Tenure in it. One that `isComplete` has all that the situations need. */
export async function setUp(world: World, isComplete = false) {
  addPlatforms(world, isComplete);
  addClusters(world, isComplete);
  addControlPlanes(world);
  addPeople(world);
  attendToControlPlanes(world);
  if (!world.receiver && world.random.fork('notifications').chance(0.4)) new Receiver(world);
  await startTenure(world);
}

function startTenure({ random: all, tenure: { temporal }, supervisor }: World) {
  const random = all.fork('tenure');
  Object.assign(temporal.usualSettings, {
    listLagMs: random.pick([5, 50, 50, 500]),
    queueMs: random.pick([2, 10, 100]),
    taskMs: random.pick([2, 10, 50]),
    // Temporal suggests 4,096, which few workflows reach in an episode. Its administrator can set less.
    suggestedEvents: random.pick([150, 600, 4_096, 4_096]),
    listsPerSecond: random.pick([10, Infinity, Infinity]),
    eviction: random.pick([0, 0, 0.01]),
  });
  Object.assign(temporal.settings, temporal.usualSettings);
  return supervisor.start(random.chance(0.75) ? ['serve'] : ['api', 'worker', 'worker']);
}
