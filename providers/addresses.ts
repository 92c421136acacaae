/** Of the addresses that a guest reports, those that prove a network. It gives itself a link-local one without DHCP. */
export function usableAddresses(reported: (string | undefined)[]): string[] {
  return reported.flatMap((address) =>
    address && !/^(169\.254\.|fe80:|127\.|::1$)/i.test(address) ? address : [],
  );
}
