import {
  condition,
  log,
  makeContinueAsNewFunc,
  setHandler,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import type { Claim } from '../model/host';
import { withCancelAs } from './cancellation';
import { showDetails } from './details';
import { claimRequest, rejection } from './messages';

type Change = Pick<Claim, 'stage' | 'message'> | null;

/** A claim only moves forward, so that a late report on a join cannot undo a clean-up. */
const ORDER: Record<Claim['stage'], number> = {
  claimed: 0,
  joining: 1,
  joined: 2,
  failed: 2,
  cleaning: 3,
  quarantined: 4,
};

/** `host/<provider>/<host>`: open while a machine has the host, and until the host is clean again. */
export async function host(claim: Claim): Promise<void> {
  let released = false;
  setHandler(
    claimRequest,
    (_, change) => {
      const quarantine = !change
        ? claim.stage === 'quarantined' && 'clean again'
        : change.stage === 'quarantined' && claim.stage !== change.stage && 'quarantined';
      if (quarantine) {
        log.info(`host ${claim.host} is ${quarantine}`, { provider: claim.provider, uid: claim.machine.uid });
      }
      released = !change;
      upsertMemo({ claim: Object.assign(claim, change) });
      showDetails([claim.stage, claim.message]);
      return null;
    },
    {
      validator(uid: string, change: Change) {
        if (uid !== claim.machine.uid || released) {
          throw rejection('NotFound', 'Another machine has the host.');
        }
        const stale =
          change &&
          (ORDER[change.stage] < ORDER[claim.stage] ||
            (change.stage === claim.stage && change.message === claim.message));
        if (stale) throw rejection('Unchanged', 'The claim is already that far.', null);
      },
    },
  );

  // Only a clean-up ends a claim. To give a host up, delete its machine.
  await withCancelAs(
    () => {},
    async () => {
      await condition(() => released || workflowInfo().continueAsNewSuggested);
      if (!released) await makeContinueAsNewFunc<typeof host>({ memo: { claim } })(claim);
    },
  );
}
