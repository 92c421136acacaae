import { AsyncResource } from 'node:async_hooks';
import { status as Status } from '@grpc/grpc-js';
import { ApplicationFailure, type Client, WorkflowUpdateFailedError } from '@temporalio/client';
import type { UpdateDefinition } from '@temporalio/common';
import pLimit, { type Limit } from 'p-limit';
import type { Clock } from '../io/clock';
import { LIMITS } from '../model/limits';
import { TenureError } from '../model/problem';
import { WITHDRAWN, withdrawRequest } from '../workflows/messages/definitions';
import type { Rejection } from '../workflows/messages/rejections';
import { unlessMissing } from './executions';
import { grpcCodeOf } from './grpc';
import type { Execution } from './history';
import { noticingRepeats } from './repeated-calls';

export type Answer<Result> =
  { result: Result } | { rejected: Exclude<Rejection, 'Unchanged' | 'Busy'>; message: string };

/** Temporal refuses the eleventh Update that is in flight for a workflow, and other processes send some too. */
const IN_FLIGHT = 4;
/** A request that has queued for longer would have too little of the API's deadline left to learn its outcome. */
const LONGEST_QUEUED_MS = 3_000;
const ATTEMPTS = 4;

/**
 * Temporal fails a workflow task that ends its run if an event has arrived during it, such as the start of a child. It
 * runs the task again without the Updates that were in it, and answers those with this status. They have had no effect,
 * so they can be sent again.
 */
async function despiteFailedTasks<Result>(send: () => Promise<Result>): Promise<Result> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await send();
    } catch (error) {
      if (attempt === ATTEMPTS || grpcCodeOf(error) !== Status.FAILED_PRECONDITION) throw error;
    }
  }
}

const isRejection = (error: unknown): error is WorkflowUpdateFailedError & { cause: ApplicationFailure } =>
  error instanceof WorkflowUpdateFailedError && error.cause instanceof ApplicationFailure;

const tooMany = (id: string): TenureError =>
  new TenureError(429, `Too many requests for ${id} are waiting. Nothing was changed: try again.`);

/** Sends Updates, a few at a time to each workflow. */
export class Updates {
  private readonly queues = new Map<string, { limit: Limit; size: number }>();

  constructor(
    private readonly client: Client,
    private readonly clock: Clock,
  ) {}

  /**
   * Returns the workflow's answer, or nothing if the workflow is not open. A copy of the Update may arrive after that, so
   * it is for activities, which can run late themselves.
   */
  send<Result, Args extends [unknown, ...unknown[]]>(
    id: string,
    update: UpdateDefinition<Result, Args>,
    ...args: Args
  ): Promise<Answer<Result> | undefined> {
    const handle = this.client.workflow.getHandle(id);
    return this.inTurn(id, () => despiteFailedTasks(() => handle.executeUpdate(update, { args })));
  }

  /**
   * Like {@link send}, for a user's request, of which no copy may take effect after the answer. It returns nothing if this
   * run has ended.
   *
   * If a call was repeated, its first copy can arrive last, and would undo whatever was asked for in between. Temporal
   * ignores a copy whose ID it has accepted, but only in the same run, so the Update names its run. And Temporal forgets
   * an Update that was rejected, such as a scale to the present size. So that one is withdrawn, by an Update that takes
   * its ID and does nothing.
   */
  sendOnce<Result, Args extends [unknown, ...unknown[]]>(
    { workflowId, runId }: Execution,
    update: UpdateDefinition<Result, Args>,
    ...args: Args
  ): Promise<Answer<Result> | undefined> {
    const [handle, updateId] = [this.client.workflow.getHandle(workflowId, runId), this.clock.chance.uuid()];
    return this.inTurn(workflowId, async () => {
      let strayCopies = 0;
      try {
        return await noticingRepeats(
          () => strayCopies++,
          () => despiteFailedTasks(() => handle.executeUpdate(update, { args, updateId })),
        );
      } catch (error) {
        // If a stray copy has got there first, the withdrawal gets that one's outcome in place of its own.
        for (; isRejection(error) && strayCopies > 0; strayCopies--) {
          const outcome = await despiteFailedTasks(() =>
            handle.executeUpdate(withdrawRequest, { updateId }),
          ).catch((again: unknown) => {
            if (!isRejection(again)) throw again;
          });
          if (outcome === WITHDRAWN) break;
          if (outcome !== undefined) return outcome as Result;
        }
        throw error;
      }
    });
  }

  private async inTurn<Result>(id: string, send: () => Promise<Result>): Promise<Answer<Result> | undefined> {
    const queue = this.queues.get(id) ?? { limit: pLimit(IN_FLIGHT), size: 0 };
    if (queue.size >= LIMITS.queuedRequests) throw tooMany(id);
    const queuedAt = this.clock.now();
    this.queues.set(id, queue);
    queue.size++;
    try {
      // The function is bound, because the caller's deadline is in its asynchronous context.
      const result = queue.limit(
        AsyncResource.bind(async () => {
          if (this.clock.now() - queuedAt > LONGEST_QUEUED_MS) throw tooMany(id);
          return send();
        }),
      );
      return await unlessMissing(result.then((value) => ({ result: value })));
    } catch (error) {
      if (!isRejection(error)) throw error;
      const { type, message, details } = error.cause;
      if (type === 'Unchanged') return { result: details?.[0] as Result };
      if (type === 'Busy') throw new TenureError(429, message);
      if (type === 'Conflict' || type === 'NotFound') return { rejected: type, message };
      throw error;
    } finally {
      if (--queue.size === 0) this.queues.delete(id);
    }
  }
}
