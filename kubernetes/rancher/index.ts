// RKE2 is built on k3s, so the two differ in little but their names.
import { isServer } from '../../model/roles';
import type { Distribution } from '../distribution';
import { MembershipByAnnotation } from './etcd';
import { rancherJoin } from './join';
import { inheritedSettings } from './server-settings';

function rancherDistribution(name: 'rke2' | 'k3s'): Distribution {
  return {
    roleLabelValue: 'true',
    nodeSecretName: (node) => `${node}.node-password.${name}`,
    async join(request, api) {
      const inherited = isServer(request.roles) ? await inheritedSettings(api, name) : undefined;
      return rancherJoin({ ...request, inherited });
    },
    etcdMembership: (client, secrets, spec) => new MembershipByAnnotation(client, secrets, spec),
  };
}

export const rke2 = rancherDistribution('rke2');
export const k3s = rancherDistribution('k3s');
