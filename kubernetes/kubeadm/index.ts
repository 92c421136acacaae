import type { Distribution } from '../distribution';
import { asksForServingCertificate } from '../join/request';
import { readKubeletConfiguration } from './config';
import { MembershipByApi } from './etcd';
import { isInitialized, kubeadmInit } from './found';
import { isRenewed, renewHost, upgradeHost } from './in-place';
import { kubeadmJoin } from './join';
import { pkiFiles, readSharedKeys } from './pki';
import { settingsForRestore } from './stored-settings';
import { filesToFetch, readKeys, readSettings } from './takeover';
import { configure, upgradeComponents } from './upgrade';

export const kubeadm: Distribution = {
  roleLabelValue: '',
  async join(request, api) {
    const kubeletConfig = asksForServingCertificate(request)
      ? await readKubeletConfiguration(api)
      : undefined;
    return kubeadmJoin({ ...request, kubeletConfig });
  },
  found: kubeadmInit,
  givenKeyFiles: async (source) => pkiFiles(await readSharedKeys(source)),
  etcdMembership: (client, secrets, spec, latest) =>
    new MembershipByApi(client, secrets, async () => spec.etcd ?? (await latest?.())?.etcd),
  readSettings,
  filesToFetch,
  readKeys,
  separateAuthorities: false,
  keyFiles: pkiFiles,
  controlPlanePods: ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'],
  isInitialized,
  settingsForRestore,
  configure,
  upgradeComponents,
  upgradeHost,
  renewsInUpgrade: true,
  renewHost,
  isRenewed,
};
