import type { Join, KeySource } from '../join/request';
import { publicKeyOf } from '../managed/certificates';
import type { ClusterKeys } from '../managed/keys';

export const PKI = '/etc/kubernetes/pki';

type SharedKeys = Pick<ClusterKeys, 'serverCa' | 'frontProxyCa' | 'etcdCa' | 'serviceAccountKey'>;

/** The certificate authorities and keys that all control-plane nodes share. kubeadm signs the other certificates with them. */
export function pkiFiles({ serverCa, frontProxyCa, etcdCa, serviceAccountKey }: SharedKeys): Join['files'] {
  const contents = {
    'ca.crt': serverCa.cert,
    'ca.key': serverCa.key,
    'front-proxy-ca.crt': frontProxyCa.cert,
    'front-proxy-ca.key': frontProxyCa.key,
    'etcd/ca.crt': etcdCa.cert,
    'etcd/ca.key': etcdCa.key,
    'sa.key': serviceAccountKey,
    'sa.pub': publicKeyOf(serviceAccountKey),
  };
  return Object.entries(contents).map(([file, content]) => ({
    path: `${PKI}/${file}`,
    content,
  }));
}

/** Reads those of a cluster that Tenure has not founded from its user's secrets. */
export async function readSharedKeys({ cluster, ca, secret }: KeySource): Promise<SharedKeys> {
  const { caKey, frontProxyCa, frontProxyCaKey, etcdCaKey, serviceAccountKey } = cluster.certificates!;
  return {
    serverCa: { cert: ca, key: await secret(caKey) },
    frontProxyCa: { cert: await secret(frontProxyCa), key: await secret(frontProxyCaKey) },
    etcdCa: { cert: await secret(cluster.etcd!.ca), key: await secret(etcdCaKey) },
    serviceAccountKey: await secret(serviceAccountKey),
  };
}
