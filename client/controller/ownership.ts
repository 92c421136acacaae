// One object owns one resource. This decides whether an object may take a resource that it does not own.
import type { Resource } from '../../model/kinds';
import { nounOf } from '../../model/kinds/names';
import { POOL_LABEL } from '../../model/pool/members';
import { claimOn, rememberedBy } from './claim';
import { hasOptedIn, type Objects, ON_DELETE, OVERWRITE, type TenureObject } from './objects';
import { Obstacle, OWNED_ELSEWHERE, stalled } from './status';

export const describe = ({ kind, metadata }: Pick<Resource | TenureObject, 'kind' | 'metadata'>): string =>
  `${nounOf(kind)} ${metadata.name}`;

export const BY_OVERWRITE = `set the annotation ${OVERWRITE} to a new value`;

const owned = (message: string): Obstacle => new Obstacle(stalled(OWNED_ELSEWHERE, message));

/** For an owner whose cluster or namespace this controller cannot look into. */
export const ownedOutOfSight = (resource: Resource, namespace: string, where: string): Obstacle =>
  owned(
    `The ${describe(resource)} is owned by an object in the namespace ${namespace}${where}. If that has gone, ${BY_OVERWRITE}.`,
  );

/** `rivals` are the objects of the same kind and name. */
export async function assertFree(
  objects: Objects,
  object: TenureObject,
  resource: Resource,
  { rivals, overwrites }: { rivals: TenureObject[]; overwrites: boolean },
): Promise<void> {
  const pool = resource.metadata.labels[POOL_LABEL];
  if (pool) throw owned(`The ${describe(resource)} belongs to the pool ${pool}.`);
  const claim = claimOn(resource) ?? rivals.map((each) => rememberedBy(each, resource)).find(Boolean);
  if (!claim) return;

  const { namespace } = claim;
  const isHere = claim.cluster === (await objects.clusterId());
  const isElsewhere = namespace !== object.metadata.namespace;
  // An object that was made again in the owner's place comes first too.
  if (isElsewhere && objects.serves(namespace)) {
    const owner = await objects.read(object.kind, { namespace, name: object.metadata.name });
    if (owner && (isHere || owner.metadata.uid === claim.uid)) {
      throw owned(
        `The ${describe(resource)} is owned by the object of that name in the namespace ${namespace}. Names in Tenure have no namespace, so rename one of the two.`,
      );
    }
  }
  if (overwrites) return;
  // If an object took back what it has lost, two clusters would take turns for ever.
  if (rememberedBy(object, resource) || (isElsewhere && !isHere)) {
    throw ownedOutOfSight(resource, namespace, ' of another cluster');
  }
  if (!objects.serves(namespace)) {
    throw ownedOutOfSight(resource, namespace, ', which this controller does not serve');
  }
  // A definition's objects are deleted one after the other, so this one could take over just in time to destroy it.
  if (isElsewhere && hasOptedIn(object)) {
    throw owned(
      `The ${describe(resource)} was left by an object in the namespace ${namespace}, and deleting this one would destroy it. To take it over, remove the annotation ${ON_DELETE} for a moment, or ${BY_OVERWRITE}.`,
    );
  }
}
