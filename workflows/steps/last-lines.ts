import {
  ActivityCancellationType,
  CancellationScope,
  condition,
  proxyActivities,
  upsertMemo,
} from '@temporalio/workflow';
import type { Activities } from '../../activities';
import { FAILURE_REASONS } from '../../model/machine/phases';
import { isBeingAdopted } from '../../model/machine/record';
import type { Failure } from '../../model/machine/schema';
import type { Memo } from '../messages/memo';
import type { Saga } from '../runtime/saga';
import { hasVersion } from '../runtime/version';

const { readLastLines } = proxyActivities<Activities>({
  summary: "Keep the last lines of the instance's output",
  startToCloseTimeout: '30s',
  heartbeatTimeout: '10s',
  cancellationType: ActivityCancellationType.TRY_CANCEL,
  retry: { maximumAttempts: 3, nonRetryableErrorTypes: [...FAILURE_REASONS] },
});

/** Adds the end of the instance's output to a failure, before the rollback destroys it. A delete does not wait for that. */
export async function withLastLines(saga: Saga, failure: Failure): Promise<Failure> {
  const { machine } = saga;
  // An adoption runs nothing on its instance.
  if (!machine.footprint.instance || machine.deletion || isBeingAdopted(machine) || !hasVersion(2)) {
    return failure;
  }
  const scope = new CancellationScope();
  let over = false;
  void condition(() => over || machine.deletion !== undefined).then(() => over || scope.cancel());
  const log = await scope.run(() => readLastLines(saga.ref)).catch(() => undefined);
  over = true;
  if (!log) return failure;
  // A delete clears the machine's failure. The memo keeps the lines for as long as Temporal retains the create.
  upsertMemo({ log } satisfies Memo);
  return { ...failure, log };
}
