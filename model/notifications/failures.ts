// A pool deletes a Failed machine within moments, so no reader could count on seeing that phase. A machine's record
// therefore keeps its failures, and hands them on to its delete, whose memo outlives it.
import type { Failure } from '../machine/schema';
import type { MachineRecord } from '../stored/machine';
import type { FailedMachine, Subject } from '../stored/notifications';
import { shortened } from '../text';

const FAILURES_KEPT = 5;
export const MESSAGE_LENGTH = 1_000;

/** The keyword by which the visibility store finds the deletes of machines that had failed. */
export const HAD_FAILED = 'failed';

export function noteFailure(record: MachineRecord, { reason, message }: Failure, now: number): void {
  const earlier = record.failures ?? [];
  // The time identifies a failure and gives its order, although two clocks can write to the list.
  const time = new Date(Math.max(now, Date.parse(earlier.at(-1)?.time ?? '') + 1 || 0)).toISOString();
  record.failures = [...earlier, { time, reason, message: shortened(message, MESSAGE_LENGTH) }].slice(
    -FAILURES_KEPT,
  );
}

export function subjectOfMachine({ metadata: { name, uid }, spec, owner }: MachineRecord): Subject {
  return { name, uid, cluster: spec.cluster, pool: owner?.name, provider: spec.provider };
}

/** Returns nothing if the machine has never failed. */
export function failuresOf(record: MachineRecord): FailedMachine | undefined {
  const { failure } = record.status;
  // An earlier release has not recorded when a machine failed.
  const failures =
    record.failures ??
    (failure && [
      { time: record.metadata.creationTimestamp, reason: failure.reason, message: failure.message },
    ]);
  return failures && { subject: subjectOfMachine(record), failures };
}

/** The time of the failure that the machine is in now, if it is Failed. */
export const failedSince = (record: MachineRecord | undefined): string | undefined =>
  record?.status.phase === 'Failed' ? failuresOf(record)?.failures.at(-1)?.time : undefined;
