import { DAY, MINUTE } from '../../kernel';
import type { World } from '..';
import { BareMetal } from './bare-metal';
import { Cloud } from './cloud';
import { Network } from './network';
import { OpenNebula } from './opennebula';

/** Draws the platforms of this world, and adds their providers to Tenure's configuration. */
export function addPlatforms(world: World, isComplete = false) {
  const random = world.random.fork('platforms');
  const shared = new Network('10.1', random.chance(0.5));
  const network = () =>
    random.chance(0.6) ? shared : new Network(`10.${world.platforms.size + 1}`, random.chance(0.5));

  // In some worlds, many hosts cannot reach a time server.
  const wrongClocks = random.pick([0, 0.3, 0.7])!;
  world.on('hostBooted', (host) => {
    if (!random.chance(wrongClocks)) return;
    host.skewMs = random.spread(MINUTE, DAY) * random.pick([-1, -1, 1])!;
  });

  new Cloud(world, 'cloud', shared, random.fork('cloud'));
  if (random.chance(0.4) || isComplete) {
    new Cloud(world, 'edge', network(), random.fork('edge'), isComplete ? { readLagMs: 2_000 } : {});
  }
  if (random.chance(0.45) || isComplete) new BareMetal(world, 'racks', network(), random.fork('racks'));
  if (random.chance(0.15)) new OpenNebula(world, 'one', network(), random.fork('one'));
}
