// The real one reads the certificate in the handshake. Here, only an etcd member shows one.
import { SECOND } from '../kernel';
import { Agent, request } from './http';

export async function expiryOfServer({ host, port }: { host: string; port: number }, access: object) {
  const { statusCode, body } = await request(`https://${host}:${port}/certificate`, {
    dispatcher: new Agent({ connect: { ...access } }),
    signal: AbortSignal.timeout(5 * SECOND),
  });
  if (statusCode !== 200) throw new Error('handshake failure');
  return JSON.parse(await body.text()).notAfter as number;
}
