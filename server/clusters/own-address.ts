// Refuses a restore or an upgrade that would leave a cluster without its endpoint, because that is one machine's address.
import { canLease } from '../../model/addresses/leases';
import { canFound } from '../../model/cluster/managed/founding';
import { type ClusterInventory, serverPoolsOf } from '../../model/cluster/managed/inventory';
import {
  endpointIsMachine,
  holderOfEndpoint,
  whyPoolLosesEndpoint,
} from '../../model/cluster/managed/own-address';
import { accessOf } from '../../model/cluster/managed/state';
import { compareVersions, withVersion } from '../../model/cluster/managed/version';
import type { ClusterSpec } from '../../model/cluster/schema';
import { isServer } from '../../model/machine/roles';
import type { MachineSpec } from '../../model/machine/schema';
import { placementsByZone } from '../../model/pool/placements';
import type { ClusterRecord, OldServer } from '../../model/stored/owners';
import { parseInstance } from '../../providers/runtime/definition';
import { asOldServer } from '../../store/old-servers';
import type { Backend } from '../backend';
import { refuseIf } from '../http/problems';
import type { Services } from '../kinds/routes';

/**
 * If one of the old servers has the endpoint as its own address, this returns the pools that can give it to a new machine,
 * and the refusal for when there is none.
 */
export async function returnOfEndpoint(
  services: Services,
  inventory: ClusterInventory,
  old: OldServer[],
): Promise<{ pools?: string[]; refusal?: string }> {
  const { cluster } = inventory;
  const holder = holderOfEndpoint(cluster, old);
  if (!holder) return {};
  const { host } = accessOf(cluster).endpoint!;
  const pools: string[] = [];
  for (const { metadata, spec, version } of serverPoolsOf(inventory)) {
    if (spec.replicas === 0 || !canFound(cluster.spec, spec.template.roles)) continue;
    const answers = placementsByZone(spec)
      .flat()
      .map((placement) => canGetAddress(services, placement.spec, version, host));
    if ((await Promise.all(answers)).every(Boolean)) pools.push(metadata.name);
  }
  if (pools.length > 0) return { pools };
  return {
    refusal: `${endpointIsMachine(host, holder.name)}, and no control-plane pool can give that address to a new machine, so nothing would reach the restored cluster. Switch on a bare-metal host of the pool that has it, or give the pool an addressPool that has it. If you lead the address to the new control plane yourself, as with a load balancer or a DHCP reservation, ask for the restore with --assume-endpoint.`,
  };
}

async function canGetAddress(
  { backend, platforms }: Services,
  { provider, instance, addressPool }: MachineSpec,
  version: string | undefined,
  address: string,
): Promise<boolean> {
  if (addressPool) {
    return canLease(await backend.use(({ addresses }) => addresses.read()), addressPool, address);
  }
  const found = (await platforms.providers()).byName.get(provider);
  if (!found?.driver.offersAddress) return false;
  const fields = parseInstance(found.definition, withVersion({ instance }, version).instance, 'instance');
  return found.driver.offersAddress(fields, address);
}

export async function assertUpgradeKeepsEndpoint(
  backend: Backend,
  existing: ClusterRecord,
  { version }: ClusterSpec,
): Promise<void> {
  if (!existing.managed || !version || compareVersions(version, existing.spec.version!) <= 0) return;
  const { host, virtualIp } = accessOf(existing).endpoint!;
  if (virtualIp) return;
  const servers = (
    await backend.use(({ fleet }) => fleet.machines({ cluster: existing.metadata.name }))
  ).filter(({ spec, status }) => isServer(spec.roles) && status.phase === 'Running');
  const holder = holderOfEndpoint(existing, servers.map(asOldServer));
  const owner = servers.find(({ metadata }) => metadata.uid === holder?.uid)?.owner;
  const pool = owner && (await backend.use(({ pools }) => pools.read(owner.name)));
  refuseIf(pool && !pool.spec.inPlace && whyPoolLosesEndpoint(host, holder!.name, owner.name));
}
