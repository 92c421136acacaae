import type { StepRun } from '../../model/machine';
import type { FailureReason } from '../../model/phases';

/** The calls by which workflows update the metrics of their Temporal worker. */
export type MetricSinks = {
  metrics: {
    stepEnded(provider: string, run: StepRun): void;
    machineFailed(provider: string, reason: FailureReason): void;
  };
};
