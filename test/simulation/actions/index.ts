import type { Actions } from './action';
import { apiServerActions } from './api-servers';
import { coincidences } from './coincidences';
import { consoleActions } from './console';
import { controlPlaneActions } from './control-planes';
import { kubectlActions } from './kubectl';
import { kubeletActions } from './kubelets';
import { managedClusterActions } from './managed-clusters';
import { outageActions } from './outages';
import { peopleActions } from './people';
import { platformFaults } from './platform-faults';
import { receiverActions } from './receivers';
import { restoreActions } from './restores';
import { situationActions } from './situations';
import { strayActions } from './strays';
import { takeoverActions } from './takeovers';
import { temporalUiActions } from './temporal-ui';
import { workloadActions } from './workloads';
import { zoneActions } from './zones';

export const ACTIONS: Actions = {
  ...outageActions,
  ...temporalUiActions,
  ...restoreActions,
  ...receiverActions,
  ...consoleActions,
  ...strayActions,
  ...zoneActions,
  ...kubectlActions,
  ...kubeletActions,
  ...workloadActions,
  ...apiServerActions,
  ...controlPlaneActions,
  ...managedClusterActions,
  ...takeoverActions,
  ...platformFaults,
  ...peopleActions,
  ...coincidences,
  ...situationActions,
};
