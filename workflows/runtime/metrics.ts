import { proxySinks } from '@temporalio/workflow';
import type { MetricSinks } from '../messages/sinks';

/** Calls to it leave no history, and are not repeated in a replay. */
export const { metrics } = proxySinks<MetricSinks>();
