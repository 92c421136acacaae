import {
  condition,
  log,
  makeContinueAsNewFunc,
  setHandler,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import { type Claim, type ClaimChange, isStaleChange } from '../../model/claim';
import { claimRequest } from '../messages/definitions';
import { rejection } from '../messages/rejections';
import { withCancelHandler } from '../runtime/cancellation';
import { showDetails } from '../runtime/details';

/** `host/<provider>/<host>` is open while a machine has the host, and until the host is clean again. */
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
      validator(uid: string, change: ClaimChange) {
        if (uid !== claim.machine.uid || released) {
          throw rejection('NotFound', 'Another machine has the host.');
        }
        if (change && isStaleChange(claim, change)) {
          throw rejection('Unchanged', 'The claim is already that far.', null);
        }
      },
    },
  );

  // A cancellation is ignored, because only a clean-up ends a claim. To release a host, delete its machine.
  await withCancelHandler(
    () => {},
    async () => {
      await condition(() => released || workflowInfo().continueAsNewSuggested);
      if (!released) await makeContinueAsNewFunc<typeof host>({ memo: { claim } })(claim);
    },
  );
}
