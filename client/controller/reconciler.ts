import type { Logger } from 'pino';
import type { Clock } from '../../io/clock';
import type { Resource } from '../../model/kinds';
import { labelOf } from '../../model/manifests';
import { canonicalJson } from '../../model/manifests/difference';
import { TenureError } from '../../model/problem';
import { unless } from '../http';
import { ownClaim } from './claim';
import type { Mirror } from './mirror';
import { hasFinalizer, hasOptedIn, type TenureObject } from './objects';
import { remove } from './removal';
import { Obstacle, type Outcome, stalled, statusFor, syncDigest, waiting } from './status';
import { type Sides, sync } from './sync';

/** Brings one object and its resource together. It keeps no state, so it can be killed between any two calls. */
export class Reconciler {
  constructor(
    private readonly sides: Sides,
    private readonly mirror: Mirror,
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {}

  /** Returns false if the object has to be tried again, even if nothing changes. */
  async reconcile(cached: TenureObject, rivals: TenureObject[]): Promise<boolean> {
    if (this.isAtRest(cached)) return true;
    const { objects } = this.sides;
    // The caches only say that there may be work. Each decision is made from what is read now, the resource first.
    const reading = this.readResource(cached);
    const found = await reading.catch(() => undefined);
    let object = await objects.read(cached.kind, cached.metadata);
    if (!object) return true;

    const isGoing = Boolean(object.metadata.deletionTimestamp);
    // An object that has not opted in has no finalizer, so it never holds up its namespace.
    object = await objects.setFinalizer(object, hasOptedIn(object) && (!isGoing || hasFinalizer(object)));
    if (isGoing && !(hasOptedIn(object) && hasFinalizer(object))) return true;

    let outcome: Outcome | undefined;
    try {
      const resource = await reading;
      outcome = await (isGoing
        ? remove(this.sides, object, resource)
        : sync(this.sides, object, resource, rivals));
    } catch (error) {
      if (await this.hasLostRace(object, found, error)) return false;
      const applied = found && ownClaim(object, found);
      outcome = { resource: applied && found, applied, obstacle: obstacleIn(error) };
    }
    if (outcome) await this.report(object, outcome);
    else await objects.setFinalizer(object, false);
    return !outcome?.obstacle;
  }

  /** Whether the caches show that there is nothing to do. An idle object thus costs no request. */
  private isAtRest(object: TenureObject): boolean {
    const { kind, metadata, status } = object;
    if (metadata.deletionTimestamp) return !hasFinalizer(object);
    if (!status?.synced || !status.uid || hasFinalizer(object) !== hasOptedIn(object)) return false;
    // While Tenure is away, an object that has not changed keeps its last status.
    if (!this.mirror.isLive) return status.observedGeneration === metadata.generation;
    const resource = this.mirror.get(kind, status.uid);
    return (
      resource !== undefined &&
      status.synced === syncDigest(object, resource) &&
      canonicalJson(statusFor(object, { resource }, this.clock.now())) === canonicalJson(status)
    );
  }

  private async readResource({ kind, metadata }: TenureObject): Promise<Resource | undefined> {
    const resource = await unless(404, this.sides.tenure.resources(kind).get(metadata.name));
    return resource?.kind === 'Machine' && resource.status.phase === 'Deleted' ? undefined : resource;
  }

  /** A write that is refused because the resource has just changed, such as by the autoscaler, is only tried again. */
  private async hasLostRace(
    object: TenureObject,
    found: Resource | undefined,
    error: unknown,
  ): Promise<boolean> {
    if (!(error instanceof TenureError) || ![404, 409].includes(error.status)) return false;
    const now = await this.readResource(object);
    return now?.metadata.resourceVersion !== found?.metadata.resourceVersion;
  }

  private async report(object: TenureObject, outcome: Outcome): Promise<void> {
    const status = statusFor(object, outcome, this.clock.now());
    if (canonicalJson(status) === canonicalJson(object.status)) return;
    await this.sides.objects.setStatus(object, status);

    const [before, now] = [object.status?.conditions?.[0], status.conditions![0]!];
    if (before?.reason === now.reason && before.observedGeneration === now.observedGeneration) return;
    const { namespace, generation } = object.metadata;
    const level = outcome.obstacle?.state === 'Stalled' ? 'warn' : 'info';
    this.log[level]({ namespace, generation, reason: now.reason }, `${labelOf(object)}: ${now.message}`);
  }
}

function obstacleIn(error: unknown): Outcome['obstacle'] {
  if (error instanceof Obstacle) return error.verdict;
  if (!(error instanceof TenureError)) throw error;
  return error.status < 429 ? stalled('Refused', error.message) : waiting('Unavailable', error.message);
}
