// Runs the episodes of a seed, in this process or in several. Either way they come in the same order, and so make the
// same run.
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { type Covered, takeCovered } from './coverage';
import { type Episode, type EpisodeOptions, runEpisode } from './episode';
import type { Options } from './options';
import type { Violation } from './world';

/** An episode has about this many lifecycles, if its pools are small. */
const EPISODE = 100;

/** What a run needs to know of one episode. */
export interface Summary {
  options: EpisodeOptions;
  digest: string;
  amounts: { lifecycles: number; turns: number; elapsedMs: number; playedMs: number; seconds: number };
  heapMb: number;
  covered: Covered;
  story?: string[];
  violation?: Violation;
  /** It is there only if this process has run it. */
  episode?: Episode;
}

/** Unlike the time on the wall, it hardly depends on what else the computer is doing. */
const processorSeconds = () => (process.cpuUsage().user + process.cpuUsage().system) / 1e6;

/**
 * The heap is measured after a full collection. That also drops the hidden classes that have no object just then, and
 * with them much optimized code, so it is done only after one episode in so many.
 */
const MEASURED_ONE_IN = 16;
let episodes = 0;

function liveHeapMb() {
  gc!();
  return process.memoryUsage().heapUsed / 2 ** 20;
}

async function summarize(options: EpisodeOptions, subjects?: string[]): Promise<Summary> {
  const began = processorSeconds();
  const episode = await runEpisode(options);
  const { world, turns, elapsedMs, playedMs, violation } = episode;
  const { digest } = world.story;
  const heapMb = episodes++ % MEASURED_ONE_IN === 0 ? liveHeapMb() : 0;
  const seconds = processorSeconds() - began;
  return {
    options,
    digest,
    amounts: { lifecycles: world.records.deleted.size, turns: turns.length, elapsedMs, playedMs, seconds },
    heapMb,
    covered: takeCovered(),
    story: subjects && world.story.about(...subjects.filter((name) => name !== 'all')),
    violation,
    episode,
  };
}

const episodeOf = (seed: string, { only, smallPools, situations, story }: Options) =>
  summarize({ seed, lifecycles: EPISODE, only, smallPools, situations }, story);

async function* inThisProcess(options: Options) {
  const { seed, firstEpisode = 1, jobs = 1 } = options;
  for (let number = firstEpisode; ; number += jobs) yield episodeOf(`${seed}.${number}`, options);
}

async function* inJobs(options: Options) {
  const { jobs, firstEpisode = 1 } = options;
  const children = Array.from({ length: jobs! }, (_, index) => {
    const share = JSON.stringify({ ...options, firstEpisode: firstEpisode + index, isJob: true });
    return spawn(process.execPath, [...process.execArgv, process.argv[1]!, share], {
      stdio: ['ignore', 'pipe', 'inherit'],
    });
  });
  const readers = children.map(({ stdout }) => createInterface(stdout)[Symbol.asyncIterator]());
  try {
    for (let index = 0; ; index++) {
      const { done, value } = await readers[index % readers.length]!.next();
      if (done) throw new Error(`The process with the episode ${firstEpisode + index} has ended early.`);
      yield JSON.parse(value) as Summary;
    }
  } finally {
    for (const child of children) child.kill();
  }
}

/** They go on until the caller stops, unless it is a year, or the seed is N.I, which names the episode I of the seed N. */
export async function* episodesOf(options: Options): AsyncGenerator<Summary> {
  const { seed, jobs = 1, story, year } = options;
  if (year) yield summarize({ seed, lifecycles: 15 * year + EPISODE, year }, story);
  else if (seed.includes('.')) yield episodeOf(seed, options);
  else yield* jobs > 1 ? inJobs(options) : inThisProcess(options);
}

/** What one of several processes does. It ends when nobody reads its lines any more. */
export async function workAsJob(options: Options) {
  process.stdout.on('error', () => process.exit());
  for await (const summary of inThisProcess(options)) {
    const line = `${JSON.stringify({ ...summary, episode: undefined })}\n`;
    await new Promise((resolve) => process.stdout.write(line, resolve));
  }
}
