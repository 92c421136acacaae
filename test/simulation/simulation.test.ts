import { randomInt } from 'node:crypto';
import { EXHAUSTIVE, long } from '../support/needs';
import { bundle } from './bundle';
import { launch } from './launch';
import type { Options } from './options';

const HALF_AN_HOUR = 30 * 60_000;

let code: string;
beforeAll(async () => void (code = await bundle()));

async function simulate(options: Partial<Options>) {
  let printed = '';
  const all = { seed: '1', lifecycles: 1, shrinks: true, ...options };
  const summaries: string[] = [];
  const { isClean } = await launch(
    code,
    all,
    (text) => (printed += text),
    ({ summary }) => summaries.push(summary),
  );
  const valuesOf = (label: string) =>
    printed.split('\n').flatMap((line) => line.match(`^${label} +(.*)`)?.[1] ?? []);
  return { isClean, printed, summaries, valuesOf };
}

test(
  'an episode has the same story in a process of its own as after another, and so one seed gives one run',
  async () => {
    // These episodes have small pools, so it takes two of them.
    const options = { seed: '3', firstEpisode: 2, lifecycles: 190, keepGoing: true, story: ['all'] };
    const [inOne, inTwo] = [await simulate(options), await simulate({ ...options, jobs: 2 })];
    // An interrupted run prints the latest of these.
    expect(inOne.summaries).toHaveLength(Number(inOne.valuesOf('episodes')[0]));
    expect(inOne.printed).toContain(inOne.summaries.at(-1));
    expect(Number(inOne.valuesOf('episodes')[0])).toBeGreaterThan(1);
    expect(inOne.valuesOf('day').length).toBeGreaterThan(500);
    for (const label of ['day', 'reached', 'digest']) {
      expect(inTwo.valuesOf(label)).toEqual(inOne.valuesOf(label));
    }
  },
  HALF_AN_HOUR,
);

long(test)(
  'the fixed seed breaks no rule, and reaches every route, step and wait',
  async () => {
    const { isClean, printed, valuesOf } = await simulate({
      // It ends after a few episodes. Whatever twenty do not reach needs an action or a situation.
      lifecycles: 2_000,
      smallPools: true,
      situations: true,
      untilReached: true,
    });
    expect(isClean || printed).toBe(true);
    expect(valuesOf('missing')).toEqual([]);
  },
  HALF_AN_HOUR,
);

async function livesAYear(nodes: number) {
  const { isClean, printed, valuesOf } = await simulate({ year: nodes });
  expect(isClean || printed).toBe(true);
  // A month's age and a weekly window give each place about ten machines.
  expect(Number(valuesOf('lifecycles')[0])).toBeGreaterThan(10 * nodes);
}

long(test)(
  'a small cluster keeps to its window and its maxAge for a year',
  () => livesAYear(4),
  HALF_AN_HOUR,
);

(EXHAUSTIVE ? test : test.skip)(
  '500 nodes keep to their window and their maxAge for a year (exhaustive)',
  () => livesAYear(500),
  2 * HALF_AN_HOUR,
);

(EXHAUSTIVE ? test : test.skip)(
  'a new seed breaks no rule (exhaustive)',
  async () => {
    const { isClean, printed } = await simulate({ seed: String(randomInt(1e9)), lifecycles: 10_000 });
    expect(isClean || printed).toBe(true);
  },
  HALF_AN_HOUR,
);
