import { log } from '@temporalio/workflow';
import type { MachineRecord } from '../../model/record';
import type { Observation } from '../messages/payloads';

/** Logs what a watcher has seen of a Running machine, if its Node or its instance has stopped or begun to serve. */
export function logHealth(
  { metadata: { name, uid }, status, owner }: MachineRecord,
  { instanceState, node }: Pick<Observation, 'instanceState' | 'node'>,
): void {
  const fields = { machine: name, uid, pool: owner?.name };
  if (node && node.healthy !== (status.node?.healthy ?? true)) {
    if (node.healthy) log.info(`The Node of ${name} is Ready`, fields);
    else {
      log.warn(`The Node of ${name} is ${node.gone ? 'gone' : 'NotReady'}`, {
        ...fields,
        cause: node.message,
      });
    }
  }
  if (instanceState && instanceState !== status.instanceState) {
    log[instanceState === 'running' ? 'info' : 'warn'](`The instance of ${name} is ${instanceState}`, fields);
  }
}
