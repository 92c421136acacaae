// One world, from its first machine to its last. A run of any length is a row of these, so its memory stays flat, and a
// failure can be repeated without all that came before it.
import { TenureError } from '../../model/problem';
import { ACTIONS } from './actions';
import { SITUATIONS } from './actions/situations';
import { startChecker } from './checker';
import { endEpisode } from './ending';
import { DAY, HOUR, kernel, MINUTE, NO_FRAME, playedToSkip, SECOND } from './kernel';
import { Random } from './kernel/random';
import { setUp } from './setup';
import { filesInMemory } from './substitutes/files';
import { httpServers } from './substitutes/http';
import { plugIns } from './substitutes/plug-ins';
import { sshServers } from './substitutes/ssh-session';
import { temporalServers } from './temporal';
import { failRunningWorkflow } from './temporal/workflow';
import { type Violation, World } from './world';
import { Receiver } from './world/receiver';
import { liveAYear } from './year';

export interface EpisodeOptions {
  seed: string;
  /** The actions end when this many machines have been seen. Those of a large pool count for less. */
  lifecycles: number;
  /** The numbers of the only turns that are taken. */
  only?: number[];
  smallPools?: boolean;
  /** Its first turns are the situations, one after the other. */
  situations?: boolean;
  /** In place of drawn actions, a cluster of this many nodes lives for a year. */
  year?: number;
}

export interface Episode {
  world: World;
  /** The turns that have done something, each with its first words. */
  turns: { number: number; at: number; text: string }[];
  violation?: Violation;
  elapsedMs: number;
  playedMs: number;
}

/** An episode ends after this many turns for each lifecycle, however few machines they have made. */
const TURNS_A_LIFECYCLE = 20;

/** The actions are drawn anew after this many turns, so that few episodes lack any one pair of them throughout. */
const TURNS_A_MIX = 100;

/** This is some ten times what the busiest episodes have. */
const EVENTS_A_LIFECYCLE = 20_000;

/** Which actions a seed has, how often, and at what pace. */
function drawMix(random: Random) {
  const weights = Object.entries(ACTIONS).map(([name, action]) => {
    const own = random.fork(name);
    const factor = action.isEssential ? own.pick([1, 1, 2])! : own.pick([0, 0, 0, 0.5, 1, 4])!;
    return { action, weight: action.weight * factor };
  });
  const longestPauseMs = random.pick([500, 2 * SECOND, 2 * SECOND, 10 * SECOND])!;
  const [lull, longestLullMs] = [
    random.pick([0.005, 0.02, 0.05])!,
    random.pick([HOUR, HOUR, 2 * DAY, 400 * DAY])!,
  ];
  return {
    action: (turn: Random) => turn.weighted(weights, ({ weight }) => weight)!.action,
    pauseMs: (turn: Random) =>
      turn.chance(lull) ? turn.spread(MINUTE, longestLullMs) : turn.spread(1, longestPauseMs),
  };
}

/** A lull in which something keeps polling cannot be skipped, so it is cut short, and only rarely after an hour. */
function pause(ms: number, random: Random) {
  return new Promise<void>((resolve) => {
    kernel.after(ms, resolve);
    if (ms < MINUTE) return;
    const busyMs = random.spread(
      5 * SECOND,
      random.weighted([MINUTE, 5 * MINUTE, HOUR], (most) => 1 / most)!,
    );
    kernel.afterPlayed(busyMs + playedToSkip(ms), resolve);
  });
}

function countMachines(world: World) {
  const uids = new Set<string>();
  let count = 0;
  world.on('machineChanged', (record) => {
    if (!uids.has(record.metadata.uid)) count += world.people.shareOf(record);
    uids.add(record.metadata.uid);
  });
  return () => count;
}

async function takeTurns({ world, turns }: Episode, options: EpisodeOptions, random: Random) {
  const { lifecycles, only } = options;
  const opening = options.situations ? SITUATIONS : [];
  const pace = drawMix(random.fork('mix'));
  let mix = pace;
  const seen = countMachines(world);
  const last = only ? Math.max(0, ...only) : TURNS_A_LIFECYCLE * lifecycles;
  const underWay = new Set<Promise<unknown>>();
  for (let number = 1; number <= last && (only || seen() < lifecycles); number++) {
    const own = random.fork(number);
    if (number % TURNS_A_MIX === 0) mix = drawMix(random.fork(`mix ${number}`));
    const situation = opening[number - 1];
    if (!situation) await pause(pace.pauseMs(own), own);
    if (only && !only.includes(number)) continue;
    let about: (string | undefined)[] | undefined;
    const say = (text: string, ...subjects: (string | undefined)[]) => {
      if (!about) turns.push({ number, at: kernel.elapsedMs, text });
      about = subjects;
      world.tell(`#${number} ${text}`, ...subjects);
    };
    const turn = (async () => (situation ?? mix.action(own)).run({ world, random: own, say }))()
      .catch((error: unknown) => {
        if (!(error instanceof TenureError)) throw error;
        if (about) world.tell(`#${number} gets ${error.status}: ${error.message}`, ...about);
      })
      .finally(() => underWay.delete(turn));
    underWay.add(turn);
    if (situation) await turn;
  }
  // Some turns wait for a fault to end, and may then begin another.
  while (underWay.size > 0) await Promise.all([world.endFaults(), kernel.sleep(10 * SECOND)]);
}

export async function runEpisode(options: EpisodeOptions): Promise<Episode> {
  kernel.begin(options.seed);
  kernel.mostEvents = EVENTS_A_LIFECYCLE * options.lifecycles;
  for (const registry of [filesInMemory, httpServers, plugIns, sshServers, temporalServers]) registry.clear();
  const random = new Random(options.seed);
  const world = new World(random.fork('world'));
  const episode: Episode = { world, turns: [], elapsedMs: 0, playedMs: 0 };

  // In a real process, either would be its end.
  const crash = (error: unknown) => world.violate('uncaught error', String((error as Error)?.stack ?? error));
  const onRejection = (error: unknown) => failRunningWorkflow(error) || crash(error);
  process.on('unhandledRejection', onRejection);
  const play = async () => {
    if (options.year) world.people.poolFactor = options.year;
    else if (!options.smallPools) world.people.poolFactor = world.random.fork('fleet').pick([1, 1, 6, 16])!;
    startChecker(world);
    if (options.year) new Receiver(world);
    await setUp(world, options.situations);
    kernel.mostEvents *= Math.sqrt(world.people.poolFactor);
    await (options.year ? liveAYear(world, options.year) : takeTurns(episode, options, random.fork('turns')));
    await endEpisode(world);
  };
  const violated = new Promise<void>((resolve) =>
    world.on('violation', (violation) => {
      if (episode.violation) return;
      episode.violation = violation;
      world.story.add(`VIOLATION of "${violation.rule}": ${violation.message}`, []);
      kernel.after(0, resolve, NO_FRAME);
    }),
  );
  await kernel.run(() => Promise.race([play(), violated])).catch(crash);
  process.off('unhandledRejection', onRejection);
  return Object.assign(episode, {
    elapsedMs: kernel.elapsedMs,
    playedMs: kernel.elapsedMs - kernel.skippedMs,
  });
}
