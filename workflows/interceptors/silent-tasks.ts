import { defaultPayloadConverter } from '@temporalio/common';
import {
  type ConcludeActivationInput,
  patched,
  workflowInfo,
  type WorkflowInternalsInterceptor,
} from '@temporalio/workflow';

type Command = ConcludeActivationInput['commands'][number];

const TAKE_UPDATES = ['machine', 'pool', 'cluster', 'host'];

/**
 * Makes every workflow task that brings news end in a command, if need be a note in the memo.
 *
 * The SDK takes a task without commands for a heartbeat if another is scheduled right behind it, as one is for
 * an Update, and hands the workflow both at once. It does not do so alike in every replay. A workflow that saw
 * its news in another order then fails as nondeterministic, and takes no more requests.
 */
export function endSilentTasks(): WorkflowInternalsInterceptor {
  if (!TAKE_UPDATES.includes(workflowInfo().workflowType)) return {};
  let hasEvents = false;
  return {
    activate(input, next) {
      // An Update is recorded if it is accepted. One that is turned away, like a query, must leave no trace.
      const events = input.activation.jobs!.filter((job) => !job.doUpdate && !job.queryWorkflow);
      hasEvents = events.length > 0 && patched('no-silent-tasks');
      next(input);
    },
    concludeActivation({ commands }, next) {
      return next({ commands: hasEvents && !commands.some(isRecorded) ? [...commands, note()] : commands });
    },
  };
}

function isRecorded(command: Command): boolean {
  return !command.updateResponse?.rejected;
}

function note(): Command {
  const heardAt = defaultPayloadConverter.toPayload(new Date().toISOString());
  return { modifyWorkflowProperties: { upsertedMemo: { fields: { heardAt } } } };
}
