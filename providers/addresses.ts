/**
 * Filters the addresses that a guest reports down to those that prove a working network. Without DHCP, a guest gives
 * itself a link-local address.
 */
export function usableAddresses(reported: (string | undefined)[]): string[] {
  return reported.flatMap((address) =>
    address && !/^(169\.254\.|fe80:|127\.|::1$)/i.test(address) ? address : [],
  );
}
