import { proxySinks } from '@temporalio/workflow';
import type { Meters } from './messages';

/** Calls to it leave no history, and are not repeated in a replay. */
export const { meters } = proxySinks<Meters>();
