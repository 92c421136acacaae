import { createHash } from 'node:crypto';
import type { StaticAddress } from '../model/addresses/leases';

/** A locally administered MAC address with 40 bits of the UID. A platform's own have 24, which collide in a large fleet. */
export function macOf(uid: string): string {
  return `52${createHash('sha256').update(uid).digest('hex').slice(0, 10).replace(/../g, ':$&')}`;
}

/**
 * Returns cloud-init's network configuration for a machine's static address, in version 2. The interface must have the
 * MAC address `macOf(uid)`, because its name differs from image to image.
 */
export function networkConfig(
  uid: string,
  { address, prefix, gateway, nameservers, searchDomains }: StaticAddress,
): string {
  const isV6 = address.includes(':');
  const primary = {
    match: { macaddress: macOf(uid) },
    dhcp4: false,
    dhcp6: false,
    addresses: [`${address}/${prefix}`],
    // Older versions of cloud-init do not know the word default.
    routes: gateway && [{ to: isV6 ? '::/0' : '0.0.0.0/0', via: gateway }],
    nameservers: (nameservers ?? searchDomains) && {
      addresses: nameservers ?? [],
      search: searchDomains ?? [],
    },
  };
  return JSON.stringify({ version: 2, ethernets: { primary } });
}

/** Reads the address back from what `networkConfig` has returned for this UID. Returns null for any other text. */
export function staticAddressIn(uid: string, config: string): string | null {
  if (!config.includes(`{"primary":{"match":{"macaddress":"${macOf(uid)}"}`)) return null;
  return /"addresses":\["([\d.:a-f]+)\//i.exec(config)?.[1] ?? null;
}
