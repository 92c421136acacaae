import type { Instance } from '..';
import type { DomainStatus } from './inspection';

export const wasMigrated = ({ state }: DomainStatus): boolean => state === 'shut off (migrated)';

/** Translates a domain's state, and names the cause of a pause that nobody has asked for. */
export function stateOf({
  neverStarted,
  state,
  usesKvm,
}: DomainStatus): Pick<Instance, 'state' | 'detail' | 'poweredOff'> {
  if (neverStarted) return { state: 'neverStarted', detail: state };
  if (/^(running|idle)/.test(state)) return { state: 'running', detail: state };
  if (state === 'paused (starting up)') return { state: 'starting', detail: state };
  // QEMU stops a guest when KVM reports an internal error. libvirt has no word for that, and cannot resume the guest.
  if (state === 'paused (unknown)' && usesKvm) {
    return {
      state: 'failed',
      poweredOff: true,
      detail: `${state}: KVM could not run it, which is common if the hypervisor is itself a VM; to do without KVM, give the provider emulation: true`,
    };
  }
  const cause = state === 'paused (I/O error)' ? ': its storage pool is full, or has failed' : '';
  const poweredOff = (state.startsWith('shut off') && !/migrated|saved/.test(state)) || undefined;
  return { state: 'stopped', detail: state + cause, poweredOff };
}
