// Tenure destroys an instance only through this guard, and only with a proof that the guard has just made.
import { expiringMap } from '../../io/expiring-map';
import type { Drain } from '../../kubernetes/drain';
import { DeletionProtected } from '../../model/errors';
import { type Evidence, PROOF_KINDS } from '../../model/machine/proof';
import { blockedBy, type WaitReason } from '../../model/machine/wait';
import type { Instance } from '../../providers/interface';
import { destroyWith, proven } from '../../providers/runtime/destroy';
import { assertNotPaused, unlessPaused } from '../pause/gate';
import { type DestroyRequest, ProofFinder, type ProofNeeds } from './proof-finder';

/** `destroy` is called repeatedly until the instance is gone. It is recorded only once in this time. */
const RECORDED_FOR_MS = 3_600_000;

export class DestroyGuard {
  private readonly recorded = expiringMap<true>(RECORDED_FOR_MS, () => this.services.store.clock.monotonic());

  constructor(private readonly services: ProofNeeds) {}

  /**
   * Asks the provider to destroy the instance, if there is a proof that it may go. Otherwise it drains the Node or
   * removes the etcd member, and returns what it is waiting for. `drains` keeps the state of a drain between calls.
   */
  async destroy(
    instance: Instance,
    request: DestroyRequest,
    drains = new Map<string, Drain>(),
  ): Promise<WaitReason | undefined> {
    // A provider that was pointed elsewhere can show a copy with the machine's tags. The recorded ID as well marks the
    // instance itself, so that a platform whose address has changed can still delete its machines.
    if (instance.id !== request.ref.instance?.id) {
      await this.services.providers.get(request.ref.provider).assertKnownAccount(request.ref);
    }
    const found = await new ProofFinder(this.services, instance, request, drains).find();
    if ('waitingFor' in found) return found;
    const objection = await request.lastObjection?.();
    if (objection) return blockedBy(objection);

    await assertNotPaused();
    await this.record(instance, request, found);
    try {
      const { driver } = this.services.providers.get(request.ref.provider);
      await unlessPaused(() => destroyWith(driver, instance, proven(found)));
      return undefined;
    } catch (error) {
      // Under `abandon` it is an error, so that the teardown gives up on the instance.
      if (!(error instanceof DeletionProtected) || (await request.options()).abandon) throw error;
      return blockedBy(
        `Waiting for the deletion protection of instance ${instance.id} to be turned off. ${error.message}`,
      );
    }
  }

  /** The proof is stored before the call, so that no crash can leave a destruction without one. */
  private async record(
    { id, uid, name }: Instance,
    { ref, unknown, by, reason }: DestroyRequest,
    proof: Evidence,
  ): Promise<void> {
    const keyOf = (kind: string): string => [ref.provider, id, uid, kind].join('/');
    const key = keyOf(proof.kind);
    // An instance that has stopped because it is being destroyed keeps the proof with which that began.
    const earlier = proof.kind === 'stoppedServing' ? PROOF_KINDS : [proof.kind];
    if (earlier.some((kind) => this.recorded.has(keyOf(kind)))) return;
    const subject = unknown
      ? ({ kind: 'orphan', name: `${ref.provider}/${id}` } as const)
      : ({ kind: 'machine', name: ref.name } as const);
    await this.services.store.audit.recordOnce(
      {
        ...subject,
        uid,
        action: 'destroy',
        by,
        reason: `Instance ${id} is destroyed. ${proof.detail}`,
        proof,
      },
      { key, place: { cluster: ref.clusterName, providers: [ref.provider] } },
    );
    if (this.recorded.has(key)) return;
    this.recorded.set(key, true);
    const fields = { provider: ref.provider, instance: id, machine: name, uid, by, reason };
    this.services.log(`Destroying instance ${id} of ${name}`, {
      ...fields,
      proof: proof.kind,
      check: proof.detail,
    });
  }
}
