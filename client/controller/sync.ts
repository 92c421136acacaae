// Makes a resource what its object says. Only a person's change to the object may destroy machines: a new generation of
// the owner, or a new `overwrite`. Whatever the controller does by itself is first tried as a dry run.
import { type Kind, KINDS, machineSpecsOf, type Resource } from '../../model/kinds';
import { nounOf } from '../../model/kinds/names';
import type { ManifestOf } from '../../model/manifests';
import { asManifest } from '../../model/manifests/objects';
import type { Preview } from '../../model/manifests/preview';
import { count, someOf } from '../../model/text';
import type { Client } from '../client';
import { unless } from '../http';
import { annotationsOf, type Claim, claimOn, ownClaim, rememberedBy } from './claim';
import { ignoredOverwriteOf, type Objects, ON_DELETE, OVERWRITE, type TenureObject } from './objects';
import { assertFree, BY_OVERWRITE, describe, ownedOutOfSight } from './ownership';
import { Obstacle, type Outcome, stalled, syncDigest, verdictOn, waiting } from './status';

export interface Sides {
  tenure: Client;
  objects: Objects;
}

export const MISSING_DEPENDENCY = 'MissingDependency';

/** `resource` must have been read before `object`, so that it has nothing newer than the object does. */
export async function sync(
  sides: Sides,
  object: TenureObject,
  resource: Resource | undefined,
  rivals: TenureObject[] = [],
): Promise<Outcome> {
  assertSupported(object);
  const { namespace, uid, generation, annotations } = object.metadata;
  const applied: Claim = {
    cluster: await sides.objects.clusterId(),
    namespace,
    uid,
    generation,
    replicas: object.spec.replicas,
    overwrite: annotations?.[OVERWRITE],
  };
  const own = resource && ownClaim(object, resource);
  const last = own ?? (resource && claimOn(resource));
  const remembered = rememberedBy(object);
  const spent = [undefined, last?.overwrite, remembered?.overwrite, ignoredOverwriteOf(object)];
  const overwrites = !spent.includes(applied.overwrite);

  if (!resource) return create(sides, object, applied, overwrites);
  if (!own) await assertFree(sides.objects, object, resource, { rivals, overwrites });
  if (resource.metadata.deletionTimestamp) {
    const earlier = waiting('Deleting', `Waiting for the earlier ${describe(resource)} to be deleted.`);
    throw new Obstacle(own ? verdictOn(resource) : earlier);
  }
  if (own && object.status?.synced === syncDigest(object, resource)) return { resource };

  // The replicas are sent only when they have changed, so a `scale`, the autoscaler and an adoption keep their counts.
  const manifest = manifestFor(object, applied, resource, overwrites || applied.replicas !== last?.replicas);
  // After a restore of Tenure the claim is the older of the two, and after one of the cluster the status is.
  const hasChanged = own && generation > Math.max(own.generation, remembered?.generation ?? 0);
  const client = sides.tenure.resources(object.kind);
  await assertDependenciesExist(sides.tenure, object, resource);
  const installation = (own && object.status?.installation) || (await sides.tenure.installation.get()).tag;
  let maxDestroy: number | undefined;
  if (!hasChanged && !overwrites) {
    const { preview } = (await client.apply(manifest, { dryRun: true })).resource.status;
    if (!preview || preview.outcome === 'unchanged') return { resource, applied, installation };
    if (specChangesIn(preview).length > 0) {
      if (!own && last && last.cluster !== applied.cluster) {
        throw ownedOutOfSight(resource, last.namespace, ' of another cluster, with another spec');
      }
      assertHarmless(resource, preview);
      await assertNotPaused(sides.tenure);
      if (KINDS[object.kind].hasMachines) maxDestroy = 0;
    }
  }
  return { resource: (await client.apply(manifest, { maxDestroy })).resource, applied, installation };
}

async function create(
  { tenure }: Sides,
  object: TenureObject,
  applied: Claim,
  overwrites: boolean,
): Promise<Outcome> {
  const { tag: installation } = await tenure.installation.get();
  if (rememberedBy(object) && !overwrites) {
    const cause =
      (object.status?.installation ?? installation) !== installation
        ? 'was in another installation of Tenure, where it may still be'
        : 'adopt' in object.spec && 'has been deleted, and an instance is adopted only once';
    if (cause) {
      throw new Obstacle(
        stalled('ResourceGone', `The ${describe(object)} ${cause}. To create it, ${BY_OVERWRITE}.`),
      );
    }
    await assertNotPaused(tenure);
  }
  await assertDependenciesExist(tenure, object);
  const manifest = manifestFor(object, applied, undefined, true);
  const { resource } = await tenure.resources(object.kind).apply(manifest, { createOnly: true });
  return { resource, applied, installation };
}

/** The manifest carries the resource's UID and version, so Tenure refuses it if the resource has changed since. */
function manifestFor(
  object: TenureObject,
  applied: Claim,
  resource: Resource | undefined,
  withReplicas: boolean,
): ManifestOf<Kind> {
  const { apiVersion, kind, metadata, spec } = asManifest(object) as TenureObject;
  return {
    apiVersion,
    kind,
    metadata: {
      name: metadata.name,
      labels: metadata.labels,
      annotations: { ...metadata.annotations, ...annotationsOf(applied) },
      uid: resource?.metadata.uid,
      resourceVersion: resource?.metadata.resourceVersion,
    },
    spec: withReplicas ? spec : { ...spec, replicas: undefined },
  } as ManifestOf<Kind>;
}

function assertSupported({ metadata, spec }: TenureObject): void {
  if (!['delete', 'keep'].includes(metadata.annotations?.[ON_DELETE] ?? 'keep')) {
    throw new Obstacle(stalled('Refused', `The annotation ${ON_DELETE} must be delete or keep.`));
  }
  if ((spec as { adopt?: { pool?: string } }).adopt?.pool) {
    throw new Obstacle(
      stalled(
        'Refused',
        'spec.adopt.pool: a pool owns its machines, so no object can. Use tenure adopt --pool.',
      ),
    );
  }
}

const specChangesIn = ({ changes }: Preview): Preview['changes'] =>
  changes.filter(({ path }) => path.startsWith('spec'));

function assertHarmless(resource: Resource, preview: Preview): void {
  const changes = specChangesIn(preview);
  const endsProtection = changes.some(({ path, from }) => path.endsWith('.protected') && from === true);
  if (preview.destroy === 0 && !endsProtection) return;
  const harm = preview.destroy > 0 ? `destroy ${count(preview.destroy, 'machine')}` : 'end its protection';
  throw new Obstacle(
    stalled(
      'Differs',
      `The ${describe(resource)} differs in ${someOf(changes.map(({ path }) => path))}, and applying this object would ${harm}. Make the object agree with it, or ${BY_OVERWRITE}.`,
    ),
  );
}

/** The controller decides nothing by itself while Tenure does not, as after a restore of its records. */
async function assertNotPaused(tenure: Client): Promise<void> {
  const { paused, reason } = await tenure.installation.get();
  if (paused) throw new Obstacle(waiting('Paused', `Waiting for Tenure to be resumed. ${reason}`));
}

function dependenciesOf(given: Pick<TenureObject | Resource, 'kind' | 'spec'>): Map<string, [Kind, string]> {
  const named = machineSpecsOf(given).flatMap(({ cluster, addressPool }): [Kind, string | undefined][] => [
    ['Cluster', cluster],
    ['AddressPool', addressPool],
  ]);
  return new Map(named.flatMap(([kind, name]) => (name ? [[`${nounOf(kind)} ${name}`, [kind, name]]] : [])));
}

/** Objects come in any order. Tenure's refusal would show as Stalled, at which Flux gives up at once. */
async function assertDependenciesExist(
  tenure: Client,
  object: TenureObject,
  resource?: Resource,
): Promise<void> {
  const known = resource && dependenciesOf(resource);
  for (const [label, [kind, name]] of dependenciesOf(object)) {
    if (known?.has(label) || (await unless(404, tenure.resources(kind).get(name)))) continue;
    throw new Obstacle(
      waiting(
        MISSING_DEPENDENCY,
        `Waiting for the ${label}. Tenure has none that the controller's token may use.`,
      ),
    );
  }
}
