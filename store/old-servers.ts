// Finds the hosts that have been in a cluster's control plane, and tells which of them may still run.
import { withTimeout } from '../io/timeout';
import { refOf } from '../model/machine/ref';
import { isServer } from '../model/machine/roles';
import type { MachineRecord } from '../model/stored/machine';
import type { OldServer } from '../model/stored/owners';
import { isGone, type Providers } from '../providers/runtime/configured-provider';
import type { Store } from '.';

const PLATFORM_ANSWERS_WITHIN_MS = 10_000;

export const asOldServer = ({ metadata: { name, uid }, status, footprint }: MachineRecord): OldServer => ({
  name,
  uid,
  addresses: status.addresses.length > 0 ? status.addresses : (footprint.addresses ?? []),
});

/**
 * Whether a machine that has ended has left a host behind that may run: one that was kept, abandoned or put into
 * quarantine, and is still there. If its provider cannot tell, it may.
 */
export async function mayStillRun(providers: Providers, record: MachineRecord): Promise<boolean> {
  const { spec, status, footprint } = record;
  if (status.instanceState === 'gone' || !footprint.instance) return false;
  // Without its tags, the instance would look gone.
  if (status.kept) return true;
  if (footprint.clean) return false;
  try {
    return !isGone(await providers.get(spec.provider).lookUp(refOf(record)));
  } catch {
    return true;
  }
}

/** Those whose platform gives no answer about them now. A machine's status does not show an outage of its whole platform. */
export async function withoutPlatform(
  { clock }: Pick<Store, 'clock'>,
  providers: Providers,
  machines: MachineRecord[],
): Promise<MachineRecord[]> {
  const withHosts = machines.filter(
    ({ footprint, status }) => footprint.instance && !footprint.clean && status.instanceState !== 'gone',
  );
  const answers = await Promise.allSettled(
    withHosts.map(async (machine) =>
      withTimeout(
        providers.get(machine.spec.provider).lookUp(refOf(machine)),
        PLATFORM_ANSWERS_WITHIN_MS,
        clock,
      ),
    ),
  );
  return withHosts.filter((_, index) => answers[index]!.status === 'rejected');
}

/** The control-plane machines that have been deleted since this time, and have left their hosts. */
export async function serversLeftSince(store: Store, cluster: string, time: string): Promise<OldServer[]> {
  return (await store.lists.deletedSince({ cluster }, time))
    .filter(
      ({ spec, status, footprint }) =>
        isServer(spec.roles) && footprint.instance && status.instanceState !== 'gone',
    )
    .map(asOldServer);
}

/** The names of those that have ended and may still run, or of which this installation has no record. */
export async function unconfirmedAmong(
  store: Store,
  providers: Providers,
  servers: OldServer[],
): Promise<string[]> {
  const names = await Promise.all(
    servers.map(async ({ name, uid }) => {
      const record = await store.machines.read(name, uid);
      return !record || (record.status.phase === 'Deleted' && (await mayStillRun(providers, record)))
        ? name
        : [];
    }),
  );
  return names.flat().sort();
}
