// The people who use Tenure. They reach it only through its API, with its own library.
import type { World } from '../../world';
import type { Actions } from '../action';
import { addressActions, followAddressPools } from './addresses';
import { adoptionActions } from './adoptions';
import { clusterActions } from './clusters';
import { fileActions } from './files';
import { installationActions } from './installation';
import { machineActions } from './machines';
import { writeUserDataSecret } from './manifests';
import { checkPermissions } from './permissions';
import { poolActions } from './pools';
import { checkPreconditions } from './preconditions';
import { quotaActions } from './quotas';
import { readActions } from './reads';
import { addTokens } from './tokens';
import { repairFailingPools, upkeepActions } from './upkeep';
import { endShortAges, windowActions } from './windows';

export const peopleActions: Actions = {
  ...machineActions,
  ...poolActions,
  ...clusterActions,
  ...addressActions,
  ...adoptionActions,
  ...fileActions,
  ...installationActions,
  ...quotaActions,
  ...readActions,
  ...upkeepActions,
  ...windowActions,
};

/** Call it once the platforms and the clusters are there, and before Tenure starts. */
export function addPeople(world: World) {
  addTokens(world);
  writeUserDataSecret(world);
  followAddressPools(world);
  repairFailingPools(world);
  endShortAges(world);
  checkPermissions(world);
  checkPreconditions(world);
}
