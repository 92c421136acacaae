// An orphan is adopted under the UID in its tags, so that neither the instance nor its Node needs new marks.
import { withTimeout } from '../io/timeout';
import { uid as uidSchema } from '../model/fields';
import type { MachineRecord } from '../model/record';
import { includes, placeOnProvider, type Scope } from '../model/scope';
import type { DiscoveredInstance } from '../providers/interface';
import type { Backend } from './backend';
import type { Platforms } from './platforms';

const DEADLINE_MS = 15_000;

/** Whether the instance has this installation's tag, and a UID that Temporal has no trace of. */
export async function isForgotten(backend: Backend, { owner }: DiscoveredInstance): Promise<boolean> {
  if (!owner?.isOurs || !uidSchema.safeParse(owner.uid).success) return false;
  return backend.use(async ({ machines, fleet }) => {
    const isListed = (await fleet.machines()).some(({ metadata }) => metadata.uid === owner.uid);
    return !isListed && !(await machines.hasSagas(owner.uid));
  });
}

/** Returns the UID for a machine that adopts an orphan. Any other adoption gets none, and its saga decides about it. */
export async function orphanedUid(
  backend: Backend,
  platforms: Platforms,
  { spec }: MachineRecord,
  scope: Scope,
): Promise<string | undefined> {
  // Without a cluster to find its Node in, nothing shows whose an orphan was.
  if (!spec.adopt || !(spec.cluster ?? includes(scope, placeOnProvider(spec.provider)))) return undefined;
  const driver = (await platforms.providers()).byName.get(spec.provider)?.driver;
  const [found] =
    (await withTimeout(driver?.discover?.(spec.adopt.instanceId), DEADLINE_MS).catch(() => [])) ?? [];
  return found && (await isForgotten(backend, found)) ? found.owner!.uid : undefined;
}
