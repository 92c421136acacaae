import type { Activities } from '../../activities';
import type { MachineRef } from '../../model/machine/ref';
import { isServer } from '../../model/machine/roles';
import type { StepRun } from '../../model/machine/schema';
import type { MachineRecord } from '../../model/stored/machine';
import { type Answer, isShared } from '../messages/shared-calls';
import type { ExtendableTimeout } from './timeout';
import { hasVersion } from './version';

type Activity = (ref: MachineRef, ...args: unknown[]) => Promise<unknown>;

/**
 * Lets the activity of a worker node's step go on to the calls of the steps after it. Those steps still run, and find
 * their calls answered. `activities/runtime/shared-calls.ts` says which call follows which.
 */
export class SharedCalls {
  /** Set once an earlier attempt of some call may still be running, which must be able to see each step begin. */
  hasStopped = false;
  private answers: Answer[] = [];

  constructor(
    private readonly machine: MachineRecord,
    private readonly timeout: ExtendableTimeout,
  ) {}

  /** How long the calls have taken whose steps have not begun yet. */
  get aheadMs(): number {
    return this.answers.reduce((sum, { tookMs }) => sum + tookMs, 0);
  }

  stop(): void {
    this.hasStopped = true;
    this.answers = [];
  }

  /** Returns the activities for a step's next call, or nothing if that call is not shared. */
  around(activities: Activities, stage: StepRun['stage']): Activities | undefined {
    const [answer, ...later] = this.answers.splice(0);
    if (!this.appliesTo(stage)) return undefined;
    return new Proxy(activities, {
      get:
        (_, name: keyof Activities): Activity =>
        async (ref, ...args) => {
          if (answer?.activity === name) {
            this.answers = later;
            return answer.result;
          }
          const { machine, timeout } = this;
          const sharing = {
            nodeLabels: machine.spec.node?.labels ?? {},
            timeoutAt: timeout.running ? Date.now() + timeout.remainingMs : undefined,
          };
          const outcome = await (Reflect.get(activities, name) as Activity)({ ...ref, sharing }, ...args);
          if (!isShared(outcome)) return outcome;
          if (!this.hasStopped) this.answers = outcome.following;
          return outcome.result;
        },
    });
  }

  /** Every other machine, stage or option has other steps between those calls, or other limits on them. */
  private appliesTo(stage: StepRun['stage']): boolean {
    const { spec, deletion } = this.machine;
    const isWorkerNode = spec.cluster !== undefined && !isServer(spec.roles) && !spec.adopt;
    const isPlainDelete =
      stage === 'delete' && !deletion?.abandon && !deletion?.withCluster && !deletion?.keep;
    return isWorkerNode && (stage === 'create' || isPlainDelete) && !this.hasStopped && hasVersion(8);
  }
}
