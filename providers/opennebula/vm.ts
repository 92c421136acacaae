// Translates a VM's document into the terms that all providers share.
import { isIP } from 'node:net';
import { type DiscoveredInstance, type Instance, usableAddresses } from '..';
import { elements, textAt, type Xml } from '../xml/document';
import { findsNoRoom } from './scheduler';
import { sharedState, stateName } from './states';
import { TAGS } from './template';

export const installationOf = (vm: Xml): string | undefined => textAt(vm, 'USER_TEMPLATE', TAGS.installation);

/** The result includes the addresses that OpenNebula has leased to the VM. */
export function toInstance(vm: Xml): Instance {
  const name = stateName(Number(textAt(vm, 'STATE')), Number(textAt(vm, 'LCM_STATE')));
  const state = sharedState(name);
  const messageKey = state === 'failed' ? 'ERROR' : name === 'PENDING' && 'SCHED_MESSAGE';
  const explanation = messageKey && textAt(vm, 'USER_TEMPLATE', messageKey);
  const context = elements(vm, 'TEMPLATE', 'CONTEXT')[0];
  // A guest with a static address does not use one that the virtual network has leased to it.
  const configured =
    textAt(context, 'NETWORK') === 'NO'
      ? valid(['ETH0_IP', 'ETH0_IP6'].map((key) => textAt(context, key)))
      : [];
  const leased = elements(vm, 'TEMPLATE', 'NIC').flatMap((nic) =>
    ['IP', 'IP6', 'IP6_GLOBAL', 'IP6_ULA'].map((key) => textAt(nic, key)),
  );
  return {
    id: textAt(vm, 'ID')!,
    uid: textAt(vm, 'USER_TEMPLATE', TAGS.uid) ?? '',
    name: textAt(vm, 'USER_TEMPLATE', TAGS.name) ?? '',
    state,
    poweredOff: ['POWEROFF', 'UNDEPLOYED'].includes(name) || undefined,
    // The time at the start of a message is removed, or every repetition would look like a change.
    detail: explanation
      ? `${name}: ${explanation.replace(/^\w{3} \w{3} +\d+ [\d:]+ \d{4} ?: /, '').slice(0, 500)}`
      : name,
    addresses: state === 'gone' ? [] : configured.length > 0 ? configured : valid(leased),
    staticAddress: configured[0] ?? null,
    noCapacity: (name === 'PENDING' && findsNoRoom(explanation || '')) || undefined,
  };
}

/** A VM as a list keeps it. */
export interface ListedVm {
  instance: Instance;
  installation?: string;
  name: string;
  systemUuid?: string;
}

export function toListed(vm: Xml): ListedVm {
  return {
    instance: toInstance(vm),
    installation: installationOf(vm) || undefined,
    name: textAt(vm, 'NAME') ?? '',
    systemUuid: textAt(vm, 'TEMPLATE', 'OS', 'UUID'),
  };
}

export function toDiscovered(
  { instance, installation, name, systemUuid }: ListedVm,
  own: string,
): DiscoveredInstance {
  const owner = installation ? { uid: instance.uid, isOurs: installation === own } : undefined;
  return { ...instance, name, systemUuid, owner };
}

export function guestAddresses(monitoring: Xml | undefined): string[] {
  const reported = ['GUEST_IP', 'GUEST_IP_ADDRESSES'].flatMap((key) => textAt(monitoring, key)?.split(','));
  return usableAddresses(valid(reported));
}

/** On a network that OpenNebula leases no addresses in, only the guest knows its own. */
export function withGuestAddresses(instance: Instance, addresses: string[]): Instance {
  return instance.state === 'gone' || instance.addresses.length > 0 ? instance : { ...instance, addresses };
}

function valid(addresses: (string | undefined)[]): string[] {
  return [...new Set(addresses)].filter((each): each is string => isIP(each ?? '') !== 0);
}
