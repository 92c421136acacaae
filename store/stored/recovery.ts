import type { Client } from '@temporalio/client';
import type { Clock } from '../../io/clock';
import { interrupt, mergeTerminated } from '../../model/machine/record';
import type { MachineRecord, Progress, SagaKind } from '../../model/stored/machine';
import { workflowId } from '../../workflows/messages/names';
import { unlessMissing } from '../executions';
import type { Stored } from './definition';
import { StoredWorkflows } from './workflows';

type Sagas = Record<SagaKind, Stored<{ progress?: Progress }, [uid: string]>>;

/**
 * Terminates sagas whose parent has ended, and returns the progress of the first. Temporal terminates them too, but
 * only later, and not after a reset. Until then, they could do something that their progress does not show.
 */
export async function stopSagas(
  client: Client,
  uid: string,
  sagas: Sagas[SagaKind][],
  clock: Clock,
): Promise<Progress | undefined> {
  for (const saga of sagas) {
    await unlessMissing(
      client.workflow.getHandle(saga.id(uid)).terminate("The machine's delete takes over."),
    );
  }
  return sagas[0] && (await new StoredWorkflows(client, sagas[0], clock).latest(uid))?.state.progress;
}

/**
 * A name whose workflow was terminated starts again with its machine Failed. A reset interrupts the machine only if its
 * create or its delete was running.
 */
export async function recoverMachines(
  machines: MachineRecord[],
  { client, wasReset }: { client: Client; wasReset: boolean },
  definitions: Sagas,
  clock: Clock,
): Promise<MachineRecord[] | undefined> {
  for (const [index, record] of machines.entries()) {
    const { name, uid } = record.metadata;
    const sagas = record.sagas.splice(0);
    const progress = await stopSagas(
      client,
      uid,
      sagas.map((saga) => definitions[saga]),
      clock,
    );
    if (sagas[0]) mergeTerminated(record, sagas[0], progress, clock.now());
    const lostSaga = sagas.some((saga) => saga !== 'maintenance');
    if (index === 0 && (lostSaga || !wasReset)) interrupt(record, workflowId.machine(name), clock.now());
  }
  // If the run was terminated after its last machine was Deleted, there is nothing to start again.
  return machines.length > 0 ? machines : undefined;
}
