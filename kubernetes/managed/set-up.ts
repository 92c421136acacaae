import type { KubeApi } from '../api';
import { installFence } from '../fence';
import { ADMIN_GROUP } from './credentials';

const RBAC = 'rbac.authorization.k8s.io';

/** Creates the objects that Tenure itself needs in a cluster that it has founded. */
export async function setUpCluster(api: KubeApi): Promise<void> {
  await api.apply(`/apis/${RBAC}/v1/clusterrolebindings/${ADMIN_GROUP}`, {
    apiVersion: `${RBAC}/v1`,
    kind: 'ClusterRoleBinding',
    metadata: { name: ADMIN_GROUP },
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: [{ apiGroup: RBAC, kind: 'Group', name: ADMIN_GROUP }],
  });
  await installFence(api);
}
