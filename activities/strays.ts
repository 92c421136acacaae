// Instances with this installation's tag that no machine claims.
import { sleep } from '@temporalio/activity';
import type { Orphan, OrphanDeletion } from '../model/provider';
import type { MachineRecord } from '../model/record';
import { done, type Sighting, underWay, type Vigil } from '../model/sighting';
import { subjectOf } from '../model/subject';
import { withFullStop } from '../model/text';
import type { Services } from '.';
import type { DestroyRequest } from './gate';
import type { Drain } from './kubernetes/drain';
import { liftFence } from './kubernetes/fence';
import { removeNode } from './kubernetes/leaving';
import type { Platform } from './platform';
import type { Instance } from './providers/provider';
import { callingWorkflow } from './runtime';
import { keepWatch } from './vigil';

export interface OrphanActivities {
  /** An activity that an earlier release has scheduled has no `vigil`. */
  destroyOrphan(orphan: OrphanDeletion, vigil?: Vigil): Promise<Sighting | undefined>;
}

/** What becomes of an instance with this installation's tag, given the machine with its UID. */
export function fateOf(
  instance: Instance,
  machine: MachineRecord | undefined,
): 'keep' | 'destroy' | 'report' {
  // A host can be off for longer than Temporal remembers its machine.
  if (instance.state === 'quarantined') return 'destroy';
  if (!machine) return 'report';
  if (hasEnded(machine)) return 'destroy';
  const { footprint } = machine;
  if (!footprint.instance || footprint.instance.id === instance.id) return 'keep';
  return instance.state === 'held' || instance.state === 'remnant' ? 'destroy' : 'report';
}

const hasEnded = ({ status, footprint }: MachineRecord): boolean =>
  status.phase === 'Deleted' || (status.phase === 'Failed' && footprint.clean);

export const asOrphan = (provider: string, { id, name, uid, state }: Instance): Orphan => ({
  provider,
  instanceId: id,
  name,
  uid,
  state,
});

function requestFor(
  { provider, name, uid, by = 'temporal', force, abandon }: OrphanDeletion,
  machine: MachineRecord | undefined,
): DestroyRequest {
  // The options of a machine's own delete hold for whatever that has left.
  const earlier = machine && hasEnded(machine) ? machine.deletion : undefined;
  const deletion = {
    ...earlier,
    force: Boolean(force || earlier?.force),
    abandon: Boolean(abandon || earlier?.abandon),
  };
  return {
    subject: { ...(machine ? subjectOf(machine) : { name, uid, provider, clean: false }), deletion },
    unknown: !machine,
    by,
    reason: !machine
      ? 'No machine has its UID.'
      : hasEnded(machine)
        ? `Its machine is ${machine.status.phase}.`
        : 'Its machine has another instance.',
    options: async () => deletion,
  };
}

/**
 * A watcher's removal of an instance whose machine has ended. One that has a Node or an etcd member is handed to a
 * workflow, which can wait for a drain. Throws until the instance has been dealt with here.
 */
export async function removeStray(
  { gate, store, clusters }: Services,
  { name, provider }: Platform,
  instance: Instance,
  machine: MachineRecord | undefined,
): Promise<void> {
  const deletion = { ...asOrphan(name, instance), by: callingWorkflow() };
  const request = { ...requestFor(deletion, machine), passive: true };
  const obstacle = await gate.destroy(instance, request);
  if (obstacle) {
    await store.watchers.deleteOrphan(deletion);
    throw new Error(obstacle.waitingFor);
  }
  // A host that was fenced, and now is clean, may be used for anything again.
  if (
    instance.state === 'quarantined' &&
    request.subject.cluster &&
    !(await provider.get(instance.uid, instance.id))
  ) {
    await liftFence(await clusters.of(request.subject).apiFor(request.subject), request.subject);
  }
}

export function orphanActivities({ platforms, store, clusters, gate }: Services): OrphanActivities {
  return {
    destroyOrphan(orphan, vigil = { known: '', quietMs: 0, limitMs: 0 }) {
      const drains = new Map<string, Drain>();
      let looks = 0;
      return keepWatch(vigil, async () => {
        await sleep(looks++ && 1_000);
        const instance = await platforms.get(orphan.provider).provider.get(orphan.uid, orphan.instanceId);
        // Whoever asked saw a report, which may be old by now.
        const machine = await store.machines.read(orphan.name, orphan.uid);
        const request = requestFor(orphan, machine);
        if (instance && instance.state !== 'gone') {
          if (fateOf(instance, machine) === 'keep') return done(null);
          const obstacle =
            instance.state === 'terminating' ? undefined : await gate.destroy(instance, request, drains);
          return (
            obstacle ??
            underWay(`Waiting for instance ${instance.id} to be gone; it is ${withFullStop(instance.detail)}`)
          );
        }
        // While a machine has the UID, the Node is that machine's.
        if (machine && !hasEnded(machine)) return done(null);
        try {
          for (const subject of await gate.candidates(request)) {
            const access = clusters.of(subject);
            if (await access.nodeOf(subject)) await removeNode(access, subject);
          }
        } catch (error) {
          if (!(await request.options()).abandon) throw error;
        }
        return done(null);
      });
    },
  };
}
