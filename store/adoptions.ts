import type { Client } from '@temporalio/client';
import { uuidFrom } from '../io/ids';
import { workflowId } from '../workflows/messages/names';
import { describe, startUnlessTaken } from './executions';
import type { MachineStore } from './machines';

interface Adopter {
  name: string;
  uid: string;
}

/** A request that has made a claim starts its machine within this time, or has failed. */
const STARTED_WITHIN_MS = 30_000;

/**
 * Gives a thing that can be adopted to one machine at a time. A claim is a workflow ID, which can be started only once.
 * It is never given back. Instead, once its machine has ended, the claim with the next number counts.
 */
export class AdoptionClaims {
  constructor(
    private readonly client: Client,
    private readonly machines: MachineStore,
  ) {}

  /** Returns the name of the machine that has the claim, unless that is this one. It is safe to repeat. */
  async take(thing: string, { name, uid }: Adopter): Promise<string | undefined> {
    for (let number = 1; ; number++) {
      const id = workflowId.adoption(uuidFrom(thing), number);
      const isTaken = await startUnlessTaken(this.client, 'adoptionClaim', {
        workflowId: id,
        workflowIdReusePolicy: 'REJECT_DUPLICATE',
        memo: { adopter: { name, uid } },
        staticSummary: `The claim of ${name} on what it adopts`,
      });
      if (isTaken) return undefined;
      const claim = await describe(this.client, id);
      if (!claim) continue;
      const rival = claim.memo!.adopter as Adopter;
      if (rival.name === name && rival.uid === uid) return undefined;
      const machine = await this.machines.read(rival.name, rival.uid);
      const isLive = machine
        ? !['Failed', 'Deleted'].includes(machine.status.phase)
        : Date.now() - claim.startTime.getTime() < STARTED_WITHIN_MS;
      if (isLive) return rival.name;
    }
  }
}
