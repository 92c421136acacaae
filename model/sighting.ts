/**
 * Why a wait is not over.
 * - `progress`: something is under way that should end by itself.
 * - `hold`: something legitimate is in the way, for as long as it takes.
 * - `error`: Tenure could not look.
 */
export interface Obstacle {
  kind: 'progress' | 'hold' | 'error';
  waitingFor: string;
}

/** What one look at a wait's condition found. */
export type Sighting<Result = null> = { kind: 'done'; result: Result } | Obstacle;

/** How a workflow asks a wait to keep watch: until it is over, or its obstacle is no longer the known one. */
export interface Vigil {
  known: string;
  /** For this long, only the end of the wait is worth reporting. */
  quietMs: number;
  /** After this long, report even if nothing has changed. */
  limitMs: number;
}

export const done = <Result>(result: Result): Sighting<Result> => ({ kind: 'done', result });
export const underWay = (waitingFor: string): Obstacle => ({ kind: 'progress', waitingFor });
export const heldBy = (waitingFor: string): Obstacle => ({ kind: 'hold', waitingFor });
export const troubled = (error: string): Obstacle => ({
  kind: 'error',
  waitingFor: `Retrying after an error: ${error}`,
});
