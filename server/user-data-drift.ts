import type { Secrets } from '../io/secrets';
import { digestOf, resolveUserData } from '../io/user-data';
import { isLeaving, memberOf, type PoolRecord } from '../model/pool/members';
import { revisionOf } from '../model/pool/revisions';
import type { MachineRecord } from '../model/record';
import { count } from '../model/text';

/**
 * A pool's template holds only the name of its user data's secret, so changing the content starts no rollout. This adds
 * to the status how many machines were created from other content.
 */
export async function withUserDataDrift(
  pool: PoolRecord,
  machines: () => Promise<MachineRecord[]>,
  secrets: Secrets,
): Promise<PoolRecord> {
  const { metadata, spec, status } = pool;
  const { userData } = spec.template;
  if (typeof userData !== 'object' || pool.deletion) return pool;
  const content = await resolveUserData(userData, secrets).catch(() => undefined);
  if (content === undefined) return pool;

  const revision = revisionOf(pool);
  const drifted = (await machines()).filter((machine) => {
    const { owner, footprint } = machine;
    const isCurrent =
      owner?.uid === metadata.uid && owner.revision === revision && !isLeaving(memberOf(machine));
    return (
      isCurrent &&
      footprint.userDataDigest &&
      footprint.userDataDigest !== digestOf(content, machine.metadata.uid)
    );
  }).length;
  if (drifted === 0) return pool;
  const message = `${status.message} The secret ${userData.secret} has changed since it was given to ${count(drifted, 'machine')}; to replace them: tenure rollout restart pool ${metadata.name}`;
  return { ...pool, status: { ...status, updated: Math.max(0, status.updated - drifted), message } };
}
