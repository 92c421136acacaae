// How an episode ends: the faults stop, Tenure comes to rest, and an admin deletes everything in the way that it says.
import { milliseconds } from '../../model/duration';
import { isServing } from '../../model/machine/attention';
import { settleAndResume } from './actions/people/installation';
import { listRemainders } from './actions/people/remainders';
import { isPaused } from './actions/people/targets';
import { tolerating } from './actions/people/tokens';
import { turnOf } from './actions/people/upkeep';
import { leftoverWorkflows } from './checker/leftovers';
import { HOUR, kernel, MINUTE, SECOND } from './kernel';
import type { World } from './world';

/** Within this time, each of Tenure's watchers and sweeps has had a round. */
const NOTICED_MS = 2 * MINUTE;
/** A person waits this long for a delete before a last resort, and this long before calling it stuck. */
const [PATIENCE_MS, STUCK_MS] = [15 * MINUTE, 6 * HOUR];

/** The longest time for which Tenure may rightly wait before it does the next thing. A pool's back-off is ten minutes. */
function longestTimeoutMs({ records }: World) {
  const durations = [
    ...[...records.machines.values()].flatMap(({ spec }) => Object.values(spec.timeouts)),
    ...[...records.pools.values()].flatMap(({ spec }) => [
      spec.minReady,
      ...Object.values(spec.unhealthyAfter ?? {}),
    ]),
  ];
  return Math.max(10 * MINUTE, ...durations.map((each) => milliseconds(each ?? '0s')));
}

/** Whether no timeout runs, so that there is nothing to wait for. */
function isAtEase(world: World) {
  const { machines, pools, clusters } = world.records;
  return (
    !isPaused(world) &&
    [...machines.values()].every(
      (each) => each.sagas.length === 0 && (each.status.phase === 'Failed' || isServing(each as never)),
    ) &&
    [...pools.values()].every(({ status }) => status.settled) &&
    [...clusters.values()].every(({ status, deletion }) => !deletion && !status.waitingFor)
  );
}

/** Waits until no machine has begun or ended anything for as long as a timeout may run. */
async function untilAtRest(world: World) {
  let [changedAt, changes] = [kernel.now, 0];
  const note = () => void ([changedAt, changes] = [kernel.now, changes + 1]);
  const stops = [
    world.on('machineChanged', ({ status, sagas }, before) => {
      if (status.phase !== before?.status.phase || sagas.length !== before.sagas.length) note();
    }),
    world.on('machineDeleted', note),
  ];
  for (;;) {
    const quietMs = kernel.now - changedAt;
    const dueMs = NOTICED_MS + (isAtEase(world) ? 0 : longestTimeoutMs(world));
    if (quietMs >= dueMs && world.people.failingPools.size === 0) break;
    if (changes > 2_000 * world.people.poolFactor) {
      return world.violate('everything settles', 'Machines come and go without an end.');
    }
    await kernel.sleep(Math.max(NOTICED_MS, Math.min(quietMs, dueMs - quietMs)));
  }
  for (const stop of stops) stop();
}

async function deleteEverything(world: World) {
  const turn = turnOf(world, 'ending');
  const [began, clustersFirst] = [kernel.now, turn.random.chance(0.5)];
  let [fewest, fewestAt] = [Infinity, began];
  // It ends only when a second look finds nothing either, because lists lag and orphans are found late.
  for (let [pauseMs, emptyLooks] = [SECOND, 0]; emptyLooks < 2; await kernel.sleep(pauseMs)) {
    const differences = isPaused(world) ? await tolerating(world, settleAndResume(turn)) : [];
    const remainders = await tolerating(world, listRemainders(turn, clustersFirst));
    const stuck = remainders?.[0] ?? differences?.map(({ name, message }) => ({ name, words: message }))[0];
    emptyLooks = remainders && !stuck && !isPaused(world) ? emptyLooks + 1 : 0;
    if (remainders && remainders.length < fewest) [fewest, fewestAt] = [remainders.length, kernel.now];
    if (kernel.now - fewestAt > STUCK_MS) {
      const all = remainders?.length
        ? remainders
        : [stuck ?? { name: 'Tenure', words: 'It does not answer.' }];
      const message = all.map(({ name, words }) => `${name} is still there. ${words}`).join('\n');
      return world.violate('delete always works', message, ...all.map(({ name }) => name));
    }
    const hasWaited = kernel.now - fewestAt > PATIENCE_MS;
    for (const { name, remove } of remainders ?? []) await tolerating(world, remove(hasWaited), name);
    pauseMs =
      emptyLooks > 0 ? NOTICED_MS : Math.min(30 * MINUTE, Math.max(5 * SECOND, kernel.now - fewestAt));
  }
}

/**
 * An activity's own pauses count only the time that is played, so a few tries that really take two minutes can outlast
 * hours that are skipped. A last activity therefore gets the time of one round without any skip.
 */
async function playLastActivities(world: World) {
  const isBusy = () => leftoverWorkflows(world).some(({ activities }) => activities.size > 0);
  for (const endsAt = kernel.now + NOTICED_MS; isBusy() && kernel.now < endsAt;) {
    kernel.stayAwake(SECOND);
    await kernel.sleep(SECOND);
  }
}

export async function endEpisode(world: World) {
  await world.endFaults();
  world.tell('the faults have ended');
  await untilAtRest(world);
  world.emit('settled');
  world.tell('Tenure is at rest, and everything is to be deleted');
  await deleteEverything(world);
  await playLastActivities(world);
  world.emit('emptied');
}
