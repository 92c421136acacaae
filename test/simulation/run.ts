// What runs in the simulation's own process. `main.ts` bundles it with the substitutes.
import { createHash } from 'node:crypto';
import { Coverage, followRoutes } from './coverage';
import { type Episode, type EpisodeOptions, runEpisode } from './episode';
import { episodesOf, type Summary, workAsJob } from './jobs';
import { DAY, HOUR } from './kernel';
import type { Options } from './options';
import { type Progress, tellProgress } from './progress';
import { shrink } from './shrink';
import { listedMemos } from './temporal/listed';
import { timeOf } from './world/story';

const STORY_LINES = 60;
const MOST_VIOLATIONS = 30;

function printFailure(
  { violation, world }: Episode,
  { seed, only, smallPools, situations, year }: EpisodeOptions,
  fault?: string,
) {
  const story = world.story.about(...violation!.subjects);
  const end = story.findIndex((line) => line.includes('VIOLATION')) + 1;
  console.log(story.slice(Math.max(0, end - STORY_LINES), end).join('\n'));
  console.log(
    `\nTo repeat it: npm run simulate -- --seed ${seed}${year ? ` --year ${year}` : ''}${smallPools ? ' --small-pools' : ''}${situations ? ' --situations' : ''}${fault ? ` --fault ${fault}` : ''}${only ? ` --only ${only.join(',') || 0}` : ''}`,
  );
}

async function explain({ options, episode: known }: Summary, { shrinks, only, fault }: Options) {
  const episode = known ?? (await runEpisode(options));
  if (options.year) return printFailure(episode, options, fault);
  const short = shrinks && !only ? await shrink(options, episode) : { episode, only };
  console.log(`\n${short.episode.turns.length} of its ${episode.turns.length} actions do so too:`);
  for (const { number, at, text } of short.episode.turns.slice(-STORY_LINES)) {
    console.log(`${timeOf(at)}  #${number} ${text}`);
  }
  console.log('\nThe story:');
  printFailure(short.episode, { ...options, only: short.episode === episode ? only : short.only }, fault);
}

/** Returns whether it has found no violation. */
async function simulate(options: Options) {
  const { seed, lifecycles, keepGoing, untilReached, listUnreached } = options;
  const total = { lifecycles: 0, turns: 0, elapsedMs: 0, playedMs: 0, seconds: 0 };
  const digest = createHash('sha256');
  const coverage = new Coverage();
  let [episodes, violations, heapMb] = [0, 0, 0];
  let failed: Summary | undefined;

  function progress(): Progress {
    const { seconds } = total;
    const rate = `${Math.round((60 * total.lifecycles) / seconds)} lifecycles a minute`;
    const summary = [
      `seed        ${seed}`,
      `episodes    ${episodes}`,
      `lifecycles  ${total.lifecycles}`,
      `actions     ${total.turns}`,
      `simulated   ${(total.elapsedMs / DAY).toFixed(1)} days, of which ${(total.playedMs / HOUR).toFixed(1)} hours were not quiet`,
      `took        ${seconds.toFixed(1)} s on a core, or ${rate}`,
      `heap        at most ${Math.round(heapMb)} MB`,
      `reached     ${coverage.total - coverage.unreached.length} of ${coverage.total} routes, steps and waits`,
      `violations  ${violations}`,
      `digest      ${digest.copy().digest('hex').slice(0, 32)}`,
    ].join('\n');
    const line = `So far ${total.lifecycles} of ${lifecycles} lifecycles in ${episodes} episodes, at ${rate}. Violations: ${violations}.`;
    return { line, summary };
  }

  for await (const summary of episodesOf(options)) {
    const { amounts, story, violation } = summary;
    digest.update(summary.digest);
    episodes++;
    coverage.add(summary.covered);
    for (const name of Object.keys(total) as (keyof typeof total)[]) total[name] += amounts[name];
    heapMb = Math.max(heapMb, summary.heapMb);
    if (story) console.log(story.join('\n'));
    if (violation) {
      violations++;
      console.log(
        `Seed ${summary.options.seed} breaks "${violation.rule}" after ${total.lifecycles} lifecycles: ${violation.message}`,
      );
      if (!keepGoing) failed = summary;
    }
    tellProgress(progress());
    const isDone = total.lifecycles >= lifecycles || (untilReached && coverage.missing.length === 0);
    if (isDone || failed || violations >= MOST_VIOLATIONS) break;
  }
  if (failed) await explain(failed, options);

  const { unreached, missing, rare } = coverage;
  if (untilReached) for (const each of missing) console.log(`missing     ${each}`);
  if (listUnreached) for (const each of unreached) console.log(`unreached   ${each}`);
  if (listUnreached) {
    for (const [each, count] of rare) console.log(`only in ${String(count).padEnd(4)}${each}`);
  }
  console.log(progress().summary);
  return violations === 0;
}

const given = JSON.parse(process.argv[2]!) as Options;
if (!given.stacks) Error.stackTraceLimit = 0;
listedMemos.areShared = true;
followRoutes();
if (given.isJob) void workAsJob(given);
else void simulate(given).then((isClean) => (process.exitCode = isClean ? 0 : 1));
