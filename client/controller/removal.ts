// Deletes the resource of an object that has opted in. The object's absence deletes nothing: only an object that is still
// there, held by the finalizer, can ask for it.
import type { Resource } from '../../model/kinds';
import { labelOf } from '../../model/manifests';
import { POOL_LABEL } from '../../model/pool/members';
import { TenureError } from '../../model/problem';
import { someOf } from '../../model/text';
import { claimOn, ownClaim, rememberedBy } from './claim';
import { hasOptedIn, ON_DELETE, type TenureObject } from './objects';
import { describe } from './ownership';
import { Obstacle, type Outcome, stalled, verdictOn } from './status';
import { type Sides, sync } from './sync';

const TO_KEEP = `To keep it and let this object go, remove the annotation ${ON_DELETE}.`;

/** Returns nothing once the object can go. */
export async function remove(
  sides: Sides,
  object: TenureObject,
  found: Resource | undefined,
): Promise<Outcome | undefined> {
  const own = found && ownClaim(object, found);
  if (!found && rememberedBy(object)) await assertSameInstallation(sides, object);
  if (!found || !own) return undefined;
  if (found.metadata.deletionTimestamp) return { resource: found, obstacle: verdictOn(found) };

  // An edit that lifts a protection has to arrive first. The object's delete has raised its generation by one.
  const isLifted = object.metadata.generation > own.generation + 1 && isProtected(found);
  const resource = isLifted ? (await sync(sides, object, found)).resource! : found;
  const { name, uid, resourceVersion } = resource.metadata;
  if (resource.kind === 'Cluster') await assertTakesNothingElse(sides, name);
  const deleting = await sides.tenure
    .resources(object.kind)
    .delete(name, { uid, resourceVersion })
    .catch((error: unknown) => {
      if (!(error instanceof TenureError) || error.status >= 429) throw error;
      throw new TenureError(error.status, `${error.message} ${TO_KEEP}`);
    });
  return 'phase' in deleting.status ? { resource: deleting, obstacle: verdictOn(deleting) } : undefined;
}

/** A 404 from another installation, or from a gateway that has lost its route, does not say that the resource has gone. */
async function assertSameInstallation({ tenure }: Sides, object: TenureObject): Promise<void> {
  const { tag } = await tenure.installation.get();
  if ((object.status?.installation ?? tag) === tag) return;
  throw new Obstacle(
    stalled(
      'ResourceGone',
      `The ${describe(object)} was in another installation of Tenure, where it may still be. ${TO_KEEP}`,
    ),
  );
}

function isProtected({ kind, spec }: Resource): boolean {
  return kind !== 'AddressPool' && Boolean(spec.protected || (kind === 'Pool' && spec.template.protected));
}

/** A cluster takes its pools and machines with it, so each of them must have opted in too. */
async function assertTakesNothingElse({ tenure, objects }: Sides, cluster: string): Promise<void> {
  const [pools, machines] = await Promise.all([tenure.pools.list(), tenure.machines.list({ cluster })]);
  const held = [
    ...pools.filter(({ spec }) => spec.template.cluster === cluster),
    ...machines.filter(({ metadata }) => !metadata.labels[POOL_LABEL]),
  ].filter(({ metadata }) => !metadata.deletionTimestamp);

  const others: string[] = [];
  for (const each of held) {
    const claim = claimOn(each);
    const where = claim && objects.serves(claim.namespace) && { ...claim, name: each.metadata.name };
    const owner = where && (await objects.read(each.kind, where));
    if (!owner || owner.metadata.uid !== claim.uid || !hasOptedIn(owner)) others.push(labelOf(each));
  }
  if (others.length === 0) return;
  throw new Obstacle(
    stalled(
      'InUse',
      `Deleting the cluster ${cluster} would destroy ${someOf(others)}, for which no object has opted in. Delete those first. ${TO_KEEP}`,
    ),
  );
}
