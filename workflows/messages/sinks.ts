import type { StepRun } from '../../model/machine';
import type { FailureReason } from '../../model/phases';

/** From workflows to their worker's metrics. */
export type MetricSinks = {
  metrics: {
    stepEnded(provider: string, run: StepRun): void;
    machineFailed(provider: string, reason: FailureReason): void;
  };
};
