import { bundle } from '../bundle';
import { launch } from '../launch';
import type { Options } from '../options';
import { plugInFor } from './fault';
import { RELEASED } from './released';
import { SABOTAGES } from './sabotages';

export const KNOWN_FAULTS = { ...RELEASED, ...SABOTAGES };

export const bundleWith = (name?: string) => bundle(name ? [plugInFor(KNOWN_FAULTS[name]!)] : []);

type Search = Pick<Options, 'seed' | 'lifecycles' | 'smallPools'>;

/** Runs the simulation until the checker objects. Returns nothing if it never does. */
async function firstViolation(code: string, options: Search & Pick<Options, 'firstEpisode'>) {
  let output = '';
  await launch(code, { ...options, shrinks: false }, (text) => (output += text));
  const [, seed, rule, lifecycles] = /^Seed (\S+) breaks "(.+?)" after (\d+) lifecycles/m.exec(output) ?? [];
  if (!rule && !/^violations +0$/m.test(output)) {
    throw new Error(`The simulation has not ended well: ${output}`);
  }
  return rule ? { seed: seed!, rule, lifecycles: Number(lifecycles) } : undefined;
}

let withoutFault: Promise<string> | undefined;

/** Several faults are often caught in one episode, which then has to run without them only once. */
const ranWithoutFault = new Map<string, Awaited<ReturnType<typeof firstViolation>>>();

async function violationWithoutFault(episode: Search) {
  const key = JSON.stringify(episode);
  if (!ranWithoutFault.has(key)) {
    ranWithoutFault.set(key, await firstViolation(await (withoutFault ??= bundleWith()), episode));
  }
  return ranWithoutFault.get(key);
}

/** Finds an episode that has a violation with the fault, and none without it. Returns nothing if there is none. */
export async function hunt(name: string, { seed, lifecycles, smallPools }: Search) {
  const code = await bundleWith(name);
  for (let [spent, firstEpisode] = [0, 1]; spent < lifecycles;) {
    const caught = await firstViolation(code, {
      seed,
      lifecycles: lifecycles - spent,
      smallPools,
      firstEpisode,
    });
    if (!caught) break;
    spent += caught.lifecycles;
    const anyway = await violationWithoutFault({ seed: caught.seed, lifecycles, smallPools });
    if (!anyway) return { ...caught, lifecycles: spent };
    console.log(`Seed ${caught.seed} breaks "${anyway.rule}" without any fault, so it does not count.`);
    if (caught.seed === seed) break;
    firstEpisode = Number(caught.seed.split('.')[1]) + 1;
  }
  return undefined;
}

/** Prints a line for each fault. Returns whether each was caught by a rule that it should break. */
export async function huntAll({ seed, lifecycles, smallPools }: Options) {
  let areAllCaught = true;
  for (const [name, { breaks }] of Object.entries(KNOWN_FAULTS)) {
    const caught = await hunt(name, { seed, lifecycles, smallPools });
    const isRight = breaks.includes(caught?.rule ?? '');
    const result = caught
      ? `${String(caught.lifecycles).padStart(6)} lifecycles, in ${caught.seed}: ${caught.rule}`
      : `not caught in ${lifecycles} lifecycles`;
    console.log(`${name.padEnd(42)}${result}${caught && !isRight ? ', which it should not break' : ''}`);
    areAllCaught &&= isRight;
  }
  return areAllCaught;
}
