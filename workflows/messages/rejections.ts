import { ApplicationFailure } from '@temporalio/common';

/**
 * The types of failure with which an Update is turned away, leaving no trace in the history.
 * `Unchanged` is no error: its details hold the answer.
 */
export type Rejection = 'Unchanged' | 'Conflict' | 'NotFound';

export function rejection(type: Rejection, message: string, ...details: unknown[]): ApplicationFailure {
  return ApplicationFailure.nonRetryable(message, type, ...details);
}
