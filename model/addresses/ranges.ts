// Arithmetic on ranges of IP addresses. An address is a number here, so that IPv4 and IPv6 share all the code.
import ipaddr from 'ipaddr.js';

export interface Address {
  bits: 32 | 128;
  value: bigint;
}

export interface Range {
  bits: Address['bits'];
  first: bigint;
  last: bigint;
}

/** Returns nothing for any other text, also for the short and octal forms of IPv4, which programs read differently. */
export function parseAddress(text: string): Address | undefined {
  const isValid =
    ipaddr.IPv4.isValidFourPartDecimal(text) || (/^[\da-f:]+$/i.test(text) && ipaddr.IPv6.isValid(text));
  if (!isValid) return undefined;
  const bytes = ipaddr.parse(text).toByteArray();
  return {
    bits: bytes.length === 4 ? 32 : 128,
    value: bytes.reduce((value, byte) => (value << 8n) | BigInt(byte), 0n),
  };
}

/** Each address has one spelling, so that two can be compared as text. */
export function formatAddress({ bits, value }: Address): string {
  const bytes = Array.from({ length: bits / 8 }, (_, index) =>
    Number((value >> BigInt(bits - 8 * (index + 1))) & 255n),
  );
  return ipaddr.fromByteArray(bytes).toString();
}

/** Gives an address its one spelling, and leaves any other text as it is. */
export function canonicalAddress(text: string): string {
  const address = parseAddress(text);
  return address ? formatAddress(address) : text;
}

/** The subnet that has the address. */
export function subnetOf({ bits, value }: Address, prefix: number): Range {
  const hosts = (1n << BigInt(bits - prefix)) - 1n;
  return { bits, first: value & ~hosts, last: value | hosts };
}

/** Reads `first-last`, a CIDR block, or one address. */
export function parseRange(text: string): Range | undefined {
  const [, start = '', end = start, prefix] =
    /^\s*([^\s/-]+)(?:\s*-\s*([^\s/-]+)|\/(\d{1,3}))?\s*$/.exec(text) ?? [];
  const [first, last] = [parseAddress(start), parseAddress(end)];
  if (!first || first.bits !== last?.bits || first.value > last.value) return undefined;
  if (prefix === undefined) return { bits: first.bits, first: first.value, last: last.value };
  const block = Number(prefix) <= first.bits ? subnetOf(first, Number(prefix)) : undefined;
  return block?.first === first.value ? block : undefined;
}

export const overlap = (one: Range, other: Range): boolean =>
  one.bits === other.bits && one.first <= other.last && other.first <= one.last;

export const contains = (range: Range, { bits, value }: Address): boolean =>
  overlap(range, { bits, first: value, last: value });
