// A resource's annotations say which object owns it, and what of that object it has got. They are written in the same
// request as the spec, so they are true wherever the controller is killed, and they outlive the cluster.
import { z } from 'zod';
import type { Resource } from '../../model/kinds';
import { CLAIM } from '../../model/manifests/objects';
import type { TenureObject } from './objects';

const claim = z.object({
  cluster: z.string(),
  namespace: z.string(),
  /** The object's UID, and the generation, the replicas and the `overwrite` that were last applied. */
  uid: z.string(),
  generation: z.int(),
  replicas: z.int().optional(),
  overwrite: z.string().optional(),
});
export type Claim = z.output<typeof claim>;

/** The order of the fields is the schema's, so that the same claim is always the same text. */
export const annotationsOf = (given: Claim): Record<string, string> => ({
  [CLAIM]: JSON.stringify(claim.parse(given)),
});

export function claimOn({ metadata }: Resource): Claim | undefined {
  try {
    return claim.parse(JSON.parse(metadata.annotations?.[CLAIM] ?? ''));
  } catch {
    return undefined;
  }
}

/** The copy in the object's status. A status that was restored from a backup may be another object's. */
export function rememberedBy({ metadata, status }: TenureObject, resource?: Resource): Claim | undefined {
  const { data } = claim.safeParse(status?.applied);
  const isAboutIt = !resource || resource.metadata.uid === status?.uid;
  return data?.uid === metadata.uid && isAboutIt ? data : undefined;
}

/** The object's claim, if it owns the resource. */
export function ownClaim(object: TenureObject, resource: Resource): Claim | undefined {
  const found = claimOn(resource) ?? rememberedBy(object, resource);
  return found?.uid === object.metadata.uid ? found : undefined;
}
