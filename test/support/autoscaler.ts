import { copyFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { credentials, makeGenericClientConstructor } from '@grpc/grpc-js';
import { stringify } from 'yaml';
import { CLOUD_PROVIDER } from '../../server/autoscaler/protocol';
import type { Json } from './kubernetes';
import { Authority } from './pki';
import { freePort } from './ports';
import type { KubernetesWorld } from './with-kubernetes';

/** Configures the installation to serve the autoscaler. Returns its address and its CA. */
export async function serveAutoscaler(
  { site, providers }: Pick<KubernetesWorld, 'site' | 'providers'>,
  settings = {},
) {
  const [ca, address] = [new Authority(site.dir, 'autoscaler-ca'), `127.0.0.1:${await freePort()}`];
  const { certFile: cert, keyFile: key } = ca.issue('/CN=localhost');
  site.configure(providers, undefined, undefined, {
    autoscaler: { listen: address, cert, key, clientCa: ca.certFile },
    ...settings,
  });
  /** Writes the autoscaler's cloud configuration for a cluster. */
  const cloudConfig = (cluster: string) => {
    const { certFile, keyFile } = ca.issue(`/CN=${cluster}`);
    return site.write(
      'cloud-config.yaml',
      stringify({ address, cert: certFile, key: keyFile, cacert: ca.certFile }),
    );
  };
  const clientFor = (identity: { cert: string; key: string } | undefined) => {
    const [key, cert] = [identity?.key, identity?.cert].map((pem) => pem && Buffer.from(pem)) as Buffer[];
    const Client = makeGenericClientConstructor(CLOUD_PROVIDER, 'CloudProvider');
    const client = new Client(address, credentials.createSsl(Buffer.from(ca.cert), key, cert), {
      // Node sends no IP address as a server's name.
      'grpc.ssl_target_name_override': 'localhost',
    });
    return (method: string, request = {}): Promise<Json> => promisify(client[method]!).call(client, request);
  };
  /** Replaces the CA and the server's certificate, in the files that they have. */
  const renew = () => {
    const renewed = new Authority(site.dir, 'autoscaler-ca').issue('/CN=localhost');
    copyFileSync(renewed.certFile, cert);
    copyFileSync(renewed.keyFile, key);
  };
  return { ca, cloudConfig, clientFor, renew };
}
