// Pauses, and what people do to get out of the one that follows a restore.
import type { Difference } from '../../../../model/installation/schema';
import { kernel, MINUTE, SECOND } from '../../kernel';
import type { World } from '../../world';
import type { Host } from '../../world/host';
import type { Actions, Turn } from '../action';
import { adoptHost, hostOf } from './adoptions';
import { send } from './edits';
import { repositoryOf } from './files';
import { unprotect } from './remedies';
import { isPaused } from './targets';
import { adminOf, persist, somebody, tolerating, withOptions } from './tokens';

function takeMarksOff({ platforms, kubelets }: World, host: Host) {
  platforms.get(host.provider)!.console.retag!(host, undefined);
  const { node, cluster } = kubelets.get(host) ?? {};
  if (!node) return;
  const without = (marks = {}) =>
    Object.fromEntries(Object.keys(marks).flatMap((key) => (key.startsWith('tenure/') ? [[key, null]] : [])));
  const { name, labels, annotations } = node.metadata;
  cluster!.api.objects.patch('nodes', name, {
    metadata: { labels: without(labels), annotations: without(annotations) },
  });
}

/** Runs one of the commands that the message has. */
async function settle(turn: Turn, { kind, name, message }: Difference, mayAdopt: boolean) {
  const { world, random, say } = turn;
  const admin = adminOf(world);
  const [provider, instanceId] = name.split(/\/(.*)/) as [string, string];
  const host = hostOf(world, { provider, instanceId });
  say(`admin settles the difference of ${kind} ${name}: ${message}`, name, host?.name);

  if (kind === 'pool') {
    const file = repositoryOf(world).find((each) => each.kind === 'Pool' && each.metadata.name === name);
    return file && send(admin, file);
  }
  const adopts = mayAdopt && host?.isOn && random.chance(0.4);
  if (kind === 'orphan') {
    if (adopts) return adoptHost(turn, admin, host);
    const force = message.includes('--force if it is no node') && host && !world.kubelets.has(host);
    return admin.tenure.orphans.delete(provider, instanceId, { force });
  }
  if (kind === 'host') {
    if (!host?.isReachable) return;
    if (!adopts) return world.platforms.get(provider)!.console.clean!(host);
    takeMarksOff(world, host);
    return adoptHost(turn, admin, host);
  }

  const commands = [...message.matchAll(/tenure (\w+) machine \S+ --uid ([\w-]+)(?: --(\w+))?/g)];
  const [, verb, uid, option] = random.pick(commands) ?? [];
  if (!verb) return;
  if (verb !== 'delete') return admin.tenure.machines.maintain(name, verb as never, { uid });
  if (message.includes('It is protected')) await unprotect(turn, 'Machine', name);
  const shrink = message.includes('--shrink') && random.chance(0.4);
  return admin.tenure.machines.delete(name, { uid, shrink, ...(option && { [option]: true }) });
}

/** These say that a resume does no harm, once the delete has been asked for again. */
const HARMLESS = /you can resume without it|goes on after a resume|A resume destroys it/;

/** Settles what `tenure get installation` lists, and resumes if nothing is left. Returns what is left. */
export async function settleAndResume(turn: Turn, mayAdopt = false) {
  const { world, say } = turn;
  const { installation } = adminOf(world).tenure;
  let { differences, paused } = await installation.get();
  if (differences.length > 0) {
    for (const each of differences) {
      await tolerating<unknown>(world, settle(turn, each, mayAdopt), each.name);
    }
    await kernel.sleep(2 * SECOND);
    ({ differences, paused } = await installation.get());
  }
  const open = differences.filter(({ message }) => !HARMLESS.test(message));
  if (paused && open.length === 0) {
    say('admin resumes Tenure');
    await installation.resume();
  }
  return open;
}

export const installationActions: Actions = {
  pause: {
    weight: 0.25,
    run(turn) {
      const [who, options] = [somebody(turn), { restored: turn.random.chance(0.1) }];
      turn.say(`${who.name} pauses Tenure${withOptions(options)}`);
      return persist(turn, () => who.tenure.installation.pause(options));
    },
  },

  /** It is drawn often, because little else happens to pools during a pause. */
  resume: {
    weight: 10,
    isEssential: true,
    async run(turn) {
      const { world, random, say } = turn;
      if (!isPaused(world) || world.people.isResuming) return;
      world.people.isResuming = true;
      say('admin looks at why Tenure is paused');
      if (random.chance(0.05)) await kernel.sleep(random.spread(SECOND, 5 * MINUTE));
      for (let round = 0; round < 5 && isPaused(world); round++, await kernel.sleep(round * SECOND)) {
        await tolerating(world, settleAndResume(turn, round < 2));
      }
      world.people.isResuming = false;
    },
  },
};
