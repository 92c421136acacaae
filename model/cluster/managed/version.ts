// Kubernetes versions, such as `v1.34.3` and `v1.34.3+rke2r1`.
import type { MachineSpec } from '../../machine/schema';

/** The numbers of a version: major, minor, patch, and the release of RKE2 or k3s. */
function numbersOf(version: string): number[] {
  const [, ...parts] = /^v?(\d+)\.(\d+)\.(\d+)(?:\+(?:rke2r|k3s)(\d+))?/.exec(version) ?? [];
  return [0, 1, 2, 3].map((index) => Number(parts[index] ?? 0));
}

export const minorOf = (version: string): number => numbersOf(version)[1]!;

/** Returns a negative number if the first version is older, and a positive one if it is newer. */
export function compareVersions(one: string, other: string): number {
  const theirs = numbersOf(other);
  return (
    numbersOf(one)
      .map((number, index) => number - theirs[index]!)
      .find(Boolean) ?? 0
  );
}

/** Whether a program that reports this version is the wanted one. A vendor's build may add a suffix. */
export function isVersion(reported: string, wanted: string): boolean {
  return reported === wanted || reported.startsWith(`${wanted}-`) || reported.startsWith(`${wanted}+`);
}

/** Stands for `{{version}}` where the cluster does not exist yet. */
export const ANY_VERSION = 'v1.34.0';

type Versioned = Pick<MachineSpec, 'instance' | 'userData'>;

export const withVersionIn = (text: string, version: string): string =>
  text.replace(/\{\{ *version *\}\}/gi, version);

/** Replaces `{{version}}` in `instance` and in inline `userData`. Without a version, it changes nothing. */
export function withVersion<Spec extends Versioned>(spec: Spec, version: string | undefined): Spec {
  if (version === undefined) return spec;
  const filled = (text: string): string => withVersionIn(text, version);
  return {
    ...spec,
    instance: JSON.parse(filled(JSON.stringify(spec.instance))) as Spec['instance'],
    userData: typeof spec.userData === 'string' ? filled(spec.userData) : spec.userData,
  };
}
