import type { Distribution } from '../distribution';
import { MembershipByApi } from './etcd';
import { kubeadmJoin } from './join';

export const kubeadm: Distribution = {
  roleLabelValue: '',
  join: kubeadmJoin,
  etcdMembership: (client, secrets, spec) => new MembershipByApi(client, secrets, spec.etcd!),
};
