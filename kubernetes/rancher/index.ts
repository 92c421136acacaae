// RKE2 is built on k3s, so the two differ in little but their names.
import type { Distribution } from '../distribution';
import { MembershipByAnnotation } from './etcd';
import { renewHost, upgradeHost } from './in-place';
import { rancherJoin } from './join';
import { givenTokenFiles, rancherKeyFiles } from './pki';
import { inheritedSettings, inheritsSettings } from './server-settings';
import { filesToFetch, readKeys, readSettings } from './takeover';

function rancherDistribution(name: 'rke2' | 'k3s'): Distribution {
  return {
    roleLabelValue: 'true',
    nodeSecretName: (node) => `${node}.node-password.${name}`,
    async join(request, api) {
      const inherits = inheritsSettings(request.cluster, request.roles);
      const inherited = inherits ? await inheritedSettings(api, name) : undefined;
      return rancherJoin({ ...request, inherited });
    },
    found: (request) => rancherJoin(request, true),
    givenKeyFiles: givenTokenFiles,
    etcdMembership: (client, secrets, spec, latest) =>
      new MembershipByAnnotation(
        client,
        secrets,
        spec,
        async () => spec.serverToken ?? (await latest?.())?.serverToken,
      ),
    readSettings,
    filesToFetch,
    readKeys,
    upgradeHost,
    renewsInUpgrade: false,
    renewHost,
    // Both upgrade kube-proxy, DNS and their other components themselves, when a server of a new version starts.
    separateAuthorities: true,
    keyFiles: (keys, founds) => rancherKeyFiles(name, keys, founds),
    // k3s runs the control plane inside its own process.
    controlPlanePods: name === 'rke2' ? ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'] : [],
  };
}

export const rke2 = rancherDistribution('rke2');
export const k3s = rancherDistribution('k3s');
