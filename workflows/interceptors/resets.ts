import { defaultPayloadConverter } from '@temporalio/common';
import type { ConcludeActivationInput, WorkflowInternalsInterceptor } from '@temporalio/workflow';
import { RESET_MEMO } from '../messages/names';
import { hasVersion } from '../runtime/version';

const MESSAGE =
  'This run was made by a reset, and has forgotten what happened after the point that it was reset to. So it ends without doing anything, and Tenure goes on from the run that it replaced.';

/**
 * Ends a run that a reset has made, before any of its code runs. Such a run would act on outdated facts, and could
 * destroy or create an instance again. The store ignores it, and reads the run before it.
 */
export function endResetRuns(): WorkflowInternalsInterceptor {
  let [wasReset, seed] = [false, currentSeed()];
  return {
    activate(input, next) {
      const isReseeded = currentSeed() !== seed || input.activation.jobs!.some((job) => job.updateRandomSeed);
      seed = currentSeed();
      wasReset ||= isReseeded && hasVersion(2);
      if (!wasReset) next(input);
    },
    concludeActivation({ commands }, next) {
      return next({
        commands: wasReset
          ? [...commands.filter(({ setPatchMarker }) => setPatchMarker), ...ending()]
          : commands,
      });
    },
  };
}

/**
 * The SDK marks the point of a reset only by giving the workflow a new random seed, and has no API to read that.
 * Comparing the run's original ID would not work, because that also differs in a run that an earlier release let
 * continue after a reset.
 */
function currentSeed(): unknown {
  return (globalThis as { __TEMPORAL_ACTIVATOR__?: { randomnessSeed: unknown } }).__TEMPORAL_ACTIVATOR__!
    .randomnessSeed;
}

function ending(): ConcludeActivationInput['commands'] {
  const fields = { [RESET_MEMO]: defaultPayloadConverter.toPayload(true) };
  const failure = { message: MESSAGE, applicationFailureInfo: { type: 'Reset', nonRetryable: true } };
  return [{ modifyWorkflowProperties: { upsertedMemo: { fields } } }, { failWorkflowExecution: { failure } }];
}
