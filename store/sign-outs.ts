import type { Client } from '@temporalio/client';
import type { Clock } from '../io/clock';
import { workflowId } from '../workflows/messages/names';
import { describe, startUnlessTaken } from './executions';
import { ONCE } from './stored/workflows';

/** The sessions that people have ended. A session itself is not stored, because its token has all that it needs. */
export class SignOuts {
  constructor(
    private readonly client: Client,
    private readonly clock: Clock,
  ) {}

  /** Returns false if it had ended before. */
  add(session: string): Promise<boolean> {
    return startUnlessTaken(this.client, 'signOut', {
      ...ONCE,
      workflowId: workflowId.signOut(session),
      staticSummary: 'Ends a session',
    });
  }

  async has(session: string): Promise<boolean> {
    return (await describe(this.client, workflowId.signOut(session), this.clock)) !== undefined;
  }
}
