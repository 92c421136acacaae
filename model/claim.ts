/** The record that one machine has one host. */
export interface Claim {
  provider: string;
  host: string;
  machine: { name: string; uid: string };
  stage: 'claimed' | 'joining' | 'joined' | 'failed' | 'cleaning' | 'quarantined';
  message: string;
}

/** A claim's new stage, or `null` to end the claim. */
export type ClaimChange = Pick<Claim, 'stage' | 'message'> | null;

/** A claim only moves forward, so that a late report on a join cannot undo a clean-up. */
const ORDER: Record<Claim['stage'], number> = {
  claimed: 0,
  joining: 1,
  joined: 2,
  failed: 2,
  cleaning: 3,
  quarantined: 4,
};

/** Whether the change would move the claim back, or leave it as it is. */
export function isStaleChange(claim: Claim, change: NonNullable<ClaimChange>): boolean {
  return (
    ORDER[change.stage] < ORDER[claim.stage] ||
    (change.stage === claim.stage && change.message === claim.message)
  );
}
