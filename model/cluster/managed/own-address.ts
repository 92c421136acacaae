// A cluster's endpoint can be the address of one of its machines. It then goes wherever that machine's address goes.
import { canonicalAddress } from '../../addresses/ranges';
import type { ClusterRecord, OldServer } from '../../stored/owners';
import type { Endpoint } from './schema';
import { accessOf } from './state';

/** Only the first address is a host's own for sure. A guest agent also reports the one that keepalived has lent it. */
export const isOwnAddress = ({ host, virtualIp }: Endpoint, [first]: string[] = []): boolean =>
  !virtualIp && first !== undefined && canonicalAddress(first) === canonicalAddress(host);

/** The machine whose address is the endpoint, if it is one of these, or if the takeover has found that on its Node. */
export function holderOfEndpoint(
  cluster: ClusterRecord,
  servers: OldServer[],
): { name: string; uid: string } | undefined {
  const endpoint = accessOf(cluster).endpoint!;
  return (
    servers.find(({ addresses }) => isOwnAddress(endpoint, addresses)) ?? cluster.managed!.takeover?.holder
  );
}

export const endpointIsMachine = (host: string, machine: string): string =>
  `The cluster's endpoint, ${host}, is the machine ${machine} itself`;

export const whyPoolLosesEndpoint = (host: string, machine: string, pool: string): string =>
  `${endpointIsMachine(host, machine)}, which the pool ${pool} would replace. Give that pool inPlace, or move that address to a load balancer.`;
