import type { World } from '../world';
import { checkAcceptedRequests } from './accepted';
import { checkConsent } from './consent';
import { checkCreates } from './create-once';
import { checkDeletes } from './deletes';
import { checkEtcd } from './etcd';
import { checkFailures } from './failures';
import { checkForFaults } from './faults';
import { judgeOfHealing } from './healing';
import { Ledger } from './ledger';
import { checkLeftovers } from './leftovers';
import { checkForLoops } from './loops';
import { checkNodes } from './nodes';
import { checkNotifications } from './notifications';
import { checkPoolDecisions } from './pool-decisions';
import { checkPoolSizes } from './pool-sizes';
import { checkProofs } from './proofs';
import { checkQuotas } from './quotas';
import { checkSecrets } from './secrets';
import { checkSettling } from './settling';
import { checkUniqueness } from './uniqueness';
import { checkUpgrades } from './upgrades';
import { checkWindows } from './windows';

/** Has the world report each violation from now on. */
export function startChecker(world: World) {
  checkForFaults(world);
  const ledger = new Ledger(world);
  checkCreates(ledger);
  checkDeletes(ledger);
  checkLeftovers(ledger);
  checkFailures(ledger);
  checkConsent(ledger);
  checkAcceptedRequests(ledger);
  checkUniqueness(ledger);
  checkPoolSizes(ledger);
  checkPoolDecisions(ledger, judgeOfHealing(ledger));
  checkWindows(ledger);
  checkQuotas(ledger);
  checkProofs(ledger);
  checkNodes(ledger);
  checkEtcd(ledger);
  checkNotifications(ledger);
  checkUpgrades(ledger);
  checkSecrets(ledger);
  checkSettling(ledger);
  checkForLoops(ledger);
}
