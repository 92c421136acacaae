// Says how an installation's records differ from its platforms, which stay in the present when the records go back.
import type { Clock } from '../../io/clock';
import { withTimeout } from '../../io/timeout';
import { holdsUp, predatesRestore, requestsOf } from '../../model/installation/pause';
import type { Difference } from '../../model/installation/schema';
import { messageOf } from '../../model/problem';
import type { Restore } from '../../model/stored/installation';
import type { MachineRecord } from '../../model/stored/machine';
import type { ConfiguredProvider, Providers } from '../../providers/runtime/configured-provider';
import { workflowId } from '../../workflows/messages/names';
import type { Store } from '..';
import { type CordonReader, unrecordedCordons } from './cordons';
import { type Finding, findingsOn, findingsOnHosts } from './findings';
import * as remedies from './remedies';

type Survey = { provider: string; findings: Finding[]; error?: string };

/** Reads every provider that is configured or has machines. One that fails or is slow does not hide the others. */
function survey(
  find: (provider: ConfiguredProvider, own: MachineRecord[]) => Promise<Finding[]>,
  providers: Providers,
  machines: MachineRecord[],
  deadlineMs: number,
  clock: Clock,
): Promise<Survey[]> {
  const names = new Set([...providers.byName.keys(), ...machines.map(({ spec }) => spec.provider)]);
  return Promise.all(
    [...names].map(async (provider): Promise<Survey> => {
      const own = machines.filter(({ spec }) => spec.provider === provider);
      try {
        const findings = await withTimeout(find(providers.get(provider), own), deadlineMs, clock);
        return { provider, findings };
      } catch (error) {
        return { provider, findings: [], error: messageOf(error) };
      }
    }),
  );
}

/** The differences as they are now, in the order in which to settle them. */
export async function differencesAfter(
  restore: Restore,
  store: Store,
  providers: Providers,
  readCordons: CordonReader,
  deadlineMs: number,
): Promise<Difference[]> {
  const { readable: machines, unreadable: unlisted } = (await store.fleet.view()).partly({});
  const findAll = async (provider: ConfiguredProvider, own: MachineRecord[]): Promise<Finding[]> =>
    (
      await Promise.all([
        findingsOn(store, provider, own, machines, unlisted),
        findingsOnHosts(provider, own),
      ])
    ).flat();
  const [surveys, cordons] = await Promise.all([
    survey(findAll, providers, machines, deadlineMs, store.clock),
    restore.isExport ? [] : unrecordedCordons(store, readCordons, machines, deadlineMs),
  ]);
  const isRestored = (machine: MachineRecord): boolean => holdsUp({ restore }, requestsOf(machine));

  const changed: { machine: MachineRecord; difference: Difference }[] = [];
  const orphans: Difference[] = [];
  const unreadable = surveys.flatMap(({ provider, error }) =>
    error === undefined ? [] : remedies.unreadable(provider, error),
  );
  for (const { provider, findings } of surveys) {
    for (const finding of findings) {
      if (finding.type === 'unknown') {
        const isBeingDeleted = await store.isOpen(workflowId.orphan(provider, finding.instance.id));
        orphans.push(remedies.unknownInstance(provider, finding.instance, isBeingDeleted));
        continue;
      }
      if (finding.type === 'marked') {
        orphans.push(remedies.markedHost(provider, finding.host));
        continue;
      }
      if (finding.type === 'unreachable') {
        unreadable.push(remedies.unreadableHost(provider, finding.host));
        continue;
      }
      const { type, machine } = finding;
      if (type !== 'unmade') {
        const describe = type === 'gone' ? remedies.instanceGone : remedies.instanceReleased;
        changed.push({ machine, difference: describe(machine) });
      } else if (!restore.isExport && isRestored(machine)) {
        changed.push({ machine, difference: remedies.openCreate(machine) });
      }
    }
  }
  const listed = new Set(changed.map(({ machine }) => machine.metadata.uid));
  const heldUp = machines.filter((each) => isRestored(each) && !listed.has(each.metadata.uid));
  const cordoned = cordons.filter(({ name }) => !changed.some(({ difference }) => difference.name === name));
  // A drain or a reboot leaves no trace on a platform, so only a person knows whether it has ended since.
  const maintained = heldUp.filter(
    ({ status: { maintenance } }) =>
      !restore.isExport &&
      maintenance &&
      maintenance.state !== 'Drained' &&
      predatesRestore({ restore }, maintenance.since),
  );
  // A machine's delete is never taken back, so one that was under way is no reason to stay paused. It only has a name
  // that an adoption may need.
  const isSettled = changed.length + orphans.length + maintained.length === 0 && !restore.differs;
  const deletes = heldUp.filter(({ status }) => !isSettled && status.phase === 'Deleting');
  const pools = new Set(changed.flatMap(({ machine }) => machine.owner?.name ?? []));
  return [
    ...unreadable,
    ...unlisted.map(remedies.unreadableMachine),
    ...[...pools].map(remedies.outdatedPool),
    ...changed.map(({ difference }) => difference),
    ...maintained.map(remedies.openMaintenance),
    ...cordoned,
    ...deletes.map(remedies.openDelete),
    ...orphans,
  ];
}

/**
 * If an installation has no machines, instances with another tag may be its user's, from a data folder or a namespace
 * that it should have been started on. A provider that cannot be read is left out, because its watcher reports that.
 */
export async function otherInstallationWarnings(
  store: Store,
  providers: Providers,
  deadlineMs: number,
): Promise<string[]> {
  if (!(await store.fleet.view()).isEmpty) return [];
  const answers = await Promise.allSettled(
    [...providers.byName.values()].map(async (provider) => {
      const note = await withTimeout(provider.describeOtherInstallations(), deadlineMs, store.clock);
      return (
        note &&
        `This installation has no machines, so an apply makes all of them anew. Provider ${provider.name}: ${note}`
      );
    }),
  );
  return answers.flatMap((answer) => (answer.status === 'fulfilled' && answer.value) || []);
}
