export const isMapping = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** The paths at which two JSON values differ, whatever the order of their keys. */
export function differences(one: unknown, other: unknown, path: string): string[] {
  if (isMapping(one) && isMapping(other)) {
    const keys = new Set([...Object.keys(one), ...Object.keys(other)]);
    return [...keys].flatMap((key) => differences(one[key], other[key], path ? `${path}.${key}` : key));
  }
  if (Array.isArray(one) && Array.isArray(other) && one.length === other.length) {
    return one.flatMap((item, index) => differences(item, other[index], `${path}[${index}]`));
  }
  return one === other ? [] : [path];
}

/** Returns the paths at which two resources differ, among the fields that a user writes. */
export function manifestDifferences(
  ...[one, other]: { metadata: { labels: unknown }; spec: unknown }[]
): string[] {
  return [
    ...differences(one?.metadata.labels, other?.metadata.labels, 'metadata.labels'),
    ...differences(one?.spec, other?.spec, 'spec'),
  ];
}
