// What people do about something that is stuck. They do only what Tenure's own words tell them to.
import { advice } from '../../../../model/machine/attention';
import type { Machine } from '../../../../model/machine/schema';
import type { Orphan } from '../../../../model/provider/schema';
import { kernel, SECOND } from '../../kernel';
import type { File } from '../../world/people';
import type { Turn } from '../action';
import { hostOf } from './adoptions';
import { edit } from './edits';
import { adminOf, withOptions } from './tokens';

/** A restored backup can have forgotten the machine of a dead member, which is then for a person to remove. */
function removeDeadMember({ world, say }: Pick<Turn, 'world' | 'say'>, words: string) {
  const names = /no quorum while (.*) is unhealthy/.exec(words)?.[1]!.split(', ') ?? [];
  for (const plane of world.controlPlanes.all) {
    for (const { nodeName, member, isMember } of plane.servers) {
      if (!names.includes(nodeName) || !isMember || !member!.isLost) continue;
      if (world.records.machines.has(member!.uid ?? '')) continue;
      say(`admin removes the dead ${member} and its Node, as Tenure says`, nodeName, plane.cluster.name);
      if (plane.removeMember(member!, 'person')) continue;
      const { objects } = plane.cluster.api;
      if (objects.get('nodes', nodeName)) objects.delete('nodes', nodeName);
      return true;
    }
  }
  return false;
}

/** Does what a wait asks of a person outside Tenure. Returns whether there was anything. */
export function clearTheWay(
  { world, say }: Turn,
  words: string,
  where: { name: string; provider: string; instanceId?: string },
) {
  if (removeDeadMember({ world, say }, words)) return true;
  const host = hostOf(world, where);
  if (host && words.includes('deletion protection')) {
    say(`admin turns the deletion protection of ${host} off`, where.name);
    world.platforms.get(host.provider)!.console.protect?.(host, false);
    return true;
  }
  if (host && /last etcd member.*delete the instance on its platform/.test(words)) {
    say(`admin deletes ${host} on its platform, as Tenure says`, where.name, host.name);
    world.platforms.get(host.provider)!.console.delete?.(host, 'person');
    return true;
  }
  if (host && /Clean it by hand|last etcd member.*clean the host by hand/.test(words)) {
    say(`admin cleans ${host} by hand, as Tenure says`, where.name, host.name);
    world.platforms.get(host.provider)!.console.clean?.(host);
    return true;
  }
  const name = /disruption budget ([\w-]+)/.exec(words)?.[1];
  const workload = host && world.kubelets.get(host)?.cluster.workloads.replicaSets.get(name ?? '');
  if (!workload) return false;
  say(`admin relaxes the budget ${name} for a while, as Tenure says`, where.name);
  workload.setBudget(100);
  kernel.after(20 * SECOND, () => workload.setBudget(1));
  return true;
}

/** The last resorts that somebody is ready for. They take one only if Tenure's words offer it. */
export interface Resorts {
  force?: boolean;
  abandon?: boolean;
}

const offeredBy = (words: string, { force, abandon }: Resorts) => ({
  force: force && /\bforce the delete|--force/.test(words),
  abandon: abandon && words.includes('abandon'),
});

export const wordsOf = (machine: Machine) =>
  [machine.status.failure?.message, machine.status.waitingFor, advice(machine)].filter(Boolean).join(' ');

export async function helpDelete(turn: Turn, machine: Machine, resorts: Resorts) {
  const { world, say } = turn;
  const [{ machines }, { metadata, spec, status }] = [adminOf(world).tenure, machine];
  const [{ name, uid }, words] = [metadata, wordsOf(machine)];
  if (status.phase !== 'Failed' && /Release the hook/.test(words)) {
    for (const hook of status.hooks ?? []) {
      say(`admin releases the hook ${hook} of machine ${name}, as Tenure says`, name);
      await machines.releaseHook(name, hook, { uid });
    }
    return;
  }
  const where = { name, provider: spec.provider, instanceId: status.instanceId };
  if (status.phase !== 'Failed' && clearTheWay(turn, words, where) && !resorts.force) return;
  const options = offeredBy(words, resorts);
  if (!options.force && !options.abandon && status.phase !== 'Failed') return;
  say(`admin deletes machine ${name} again${withOptions(options)}, for: ${words}`, name);
  await machines.delete(name, { uid, ...options });
}

export async function helpOrphanDelete(turn: Turn, orphan: Orphan, resorts: Resorts) {
  const { provider, instanceId, name, uid, waitingFor = '' } = orphan;
  if (clearTheWay(turn, waitingFor, orphan) && !resorts.force) return;
  const host = hostOf(turn.world, orphan);
  // Whoever knows that it is no node has nothing to wait for.
  const isPlain =
    waitingFor.includes('no Cluster has a Node for it') && host && !turn.world.kubelets.has(host);
  const options = offeredBy(waitingFor, isPlain ? { force: true } : resorts);
  turn.say(
    `admin deletes the orphan ${provider}/${instanceId}${withOptions(options)} ${waitingFor}`.trim(),
    name,
  );
  await adminOf(turn.world).tenure.orphans.delete(provider, instanceId, { uid, ...options });
}

export const unprotect = (turn: Turn, kind: File['kind'], name: string) =>
  edit(turn, { kind, name, what: 'no protection', who: adminOf(turn.world) }, (spec) => {
    delete spec.protected;
    delete spec.template?.protected;
  });
