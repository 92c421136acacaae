const UNITS = {
  ki: 2 ** 10,
  mi: 2 ** 20,
  gi: 2 ** 30,
  ti: 2 ** 40,
  k: 1e3,
  m: 1e6,
  g: 1e9,
  t: 1e12,
} as const;

/** The unit `m` is not accepted, because Kubernetes reads it as milli while people mean mega. */
export const SIZE_PATTERN = /^(\d+(?:\.\d+)?)([KMGTkmgt][iI]|[KMGTkgt])$/;

/** The whole mebibytes needed to hold a size that matches {@link SIZE_PATTERN}, such as `4Gi`. */
export function mebibytes(size: string): number {
  const [, amount, unit = ''] = SIZE_PATTERN.exec(size) ?? [];
  return Math.ceil((Number(amount) * UNITS[unit.toLowerCase() as keyof typeof UNITS]) / UNITS.mi);
}

export function gibibytes(size: string): number {
  return Math.ceil(mebibytes(size) / 1024);
}
