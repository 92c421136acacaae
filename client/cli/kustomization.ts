// A folder of manifests may also be one of kustomize's. Tenure reads the files as they are, and builds nothing.
import { basename, dirname, join } from 'node:path';
import { isMapping } from '../../model/manifests/difference';
import { TenureError } from '../../model/problem';
import { remark } from './output';

export const isKustomization = (file: string): boolean =>
  ['kustomization.yaml', 'kustomization.yml', 'Kustomization'].includes(basename(file));

/** With only these fields, kustomize changes nothing that Tenure reads. */
const ONLY_LISTING = ['apiVersion', 'kind', 'metadata', 'namespace', 'resources', 'configurations'];

/** Returns a folder's files without its kustomization, and without the configurations that this names. */
export function withoutKustomization(
  files: string[],
  kustomization: string,
  content: unknown,
  { prune }: { prune?: boolean },
): string[] {
  const folder = dirname(kustomization);
  const fields = isMapping(content) ? content : {};
  const pathsIn = (list: unknown): string[] =>
    Array.isArray(list) ? list.map((each) => join(folder, String(each))) : [];
  const isRead = (path: string): boolean =>
    files.some((file) => file === path || file.startsWith(join(path, '/')));

  const changesNothing =
    Object.keys(fields).every((field) => ONLY_LISTING.includes(field)) &&
    pathsIn(fields.resources).every(isRead);
  const advice = `To apply what it builds, run: kustomize build ${folder} | tenure apply -f -`;
  if (!changesNothing && prune) {
    throw new TenureError(
      400,
      `${kustomization} would be skipped, so --prune would delete what only it builds. ${advice}`,
    );
  }
  if (!changesNothing) remark(`${kustomization} is skipped. ${advice}`);
  const own = [kustomization, ...pathsIn(fields.configurations)];
  return files.filter((file) => !own.includes(file));
}
