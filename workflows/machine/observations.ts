import { log } from '@temporalio/workflow';
import { logMachineEvent } from '../../model/machine/changes';
import type { Failure, Notice } from '../../model/machine/schema';
import type { MachineRecord } from '../../model/stored/machine';
import { workflowId } from '../messages/names';
import type { Observation } from '../messages/payloads';
import { hasVersion } from '../runtime/version';
import type { Maintainer } from './maintainer';

/** Records what a watcher has seen of a Running machine. Returns a failure if its instance is gone. */
export function recordObservation(
  record: MachineRecord,
  maintainer: Maintainer,
  { instanceId, instanceState, instanceError, addresses, node, notice, drainUndone, enrolment }: Observation,
): Failure | undefined {
  const { status, spec, footprint } = record;
  logHealth(record, { instanceState, node });
  if (instanceId) status.instanceId = footprint.instance!.id = instanceId;
  if (instanceState) Object.assign(status, { instanceState, instanceError, addresses });
  if (instanceState && record.owner && !spec.cluster) {
    record.stoppedAt =
      instanceState === 'stopped' && hasVersion(9) ? (record.stoppedAt ?? Date.now()) : undefined;
  }
  if (node) status.node = node;
  if (notice) onNotice(record, maintainer, notice);
  if (drainUndone) maintainer.onUndone(drainUndone);
  if (enrolment) {
    Object.assign(footprint, {
      cluster: enrolment.cluster,
      etcd: enrolment.etcd ?? footprint.etcd,
      founds: false,
    });
    footprint.certifiedAt ??= enrolment.certifiedAt;
    status.version ??= enrolment.version;
  }
  if (node?.healthy) footprint.neverReady = undefined;
  if (instanceState !== 'gone' && instanceState !== 'remnant') return undefined;
  return {
    reason: 'InstanceGone',
    message: `Instance ${status.instanceId} on provider ${spec.provider} is gone, and Tenure did not delete it. It is never made again: delete this machine and create a new one.`,
  };
}

/** A pool replaces its machine, which drains it. Any other machine is only drained. */
function onNotice(record: MachineRecord, maintainer: Maintainer, notice: Notice): void {
  const { spec, status, owner } = record;
  const by = workflowId.watch(spec.provider);
  status.notice = notice;
  logMachineEvent(record, 'notice', Date.now(), by, notice.message);
  if (spec.cluster && (!owner || spec.protected) && !status.maintenance) {
    maintainer.request({ action: 'drain', by });
  }
}

/** Logs it if the machine's Node or its instance has stopped or begun to serve. */
function logHealth(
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
