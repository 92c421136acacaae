import { ApplicationFailure } from '@temporalio/common';

/**
 * The failure types with which a validator rejects an Update, which then leaves no trace in the history. `Unchanged` is
 * not an error: its details hold the answer.
 */
export type Rejection = 'Unchanged' | 'Conflict' | 'NotFound' | 'Busy';

export function rejection(type: Rejection, message: string, ...details: unknown[]): ApplicationFailure {
  return ApplicationFailure.nonRetryable(message, type, ...details);
}
