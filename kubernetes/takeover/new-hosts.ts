// What a cluster's hosts have that Tenure cannot copy, and that each pool therefore has to bring for its new machines.
import type { PoolRecord } from '../../model/stored/owners';
import { someOf } from '../../model/text';

/** On a pool, these name what its machines get. Unlike a change to the template, they replace none. */
const STATIC_PODS = 'tenure/static-pods';
export const HOST_FILES = 'tenure/host-files';

const lists = ({ metadata }: PoolRecord, annotation: string, item: string): boolean =>
  (metadata.annotations?.[annotation] ?? '').split(/[, ]+/).includes(item);

const everyPool = (pools: PoolRecord[], has: (pool: PoolRecord) => unknown): boolean =>
  pools.length > 0 && pools.every(has);

/** User data that is a secret is not read here, so its pool needs the annotation. */
function brings(pool: PoolRecord, path: string): boolean {
  const { userData } = pool.spec.template;
  return lists(pool, HOST_FILES, path) || (typeof userData === 'string' && userData.includes(path));
}

export const notBroughtBy = (pools: PoolRecord[], paths: string[]): string[] =>
  paths.filter((path) => !everyPool(pools, (pool) => brings(pool, path)));

interface OnlyOnHosts {
  /** The flags and the volumes that somebody has edited into a manifest. */
  unrecorded: string[];
  /** These often have files and settings that differ from host to host. */
  staticPods: string[];
  /** The host paths of the volumes from which no flag names a file. */
  volumes: string[];
}

/** `pools` are those of the control plane. */
export function whatWouldBeLost(
  pools: PoolRecord[],
  { unrecorded, staticPods, volumes }: OnlyOnHosts,
): string[] {
  const arePatched = everyPool(pools, ({ spec }) => spec.template.node?.joinConfig?.patches);
  const pods = staticPods.filter((name) => !everyPool(pools, (pool) => lists(pool, STATIC_PODS, name)));
  const paths = notBroughtBy(pools, volumes);
  const remedy = 'If it gets that from its image or its user data, or can do without, give its pool';
  return [
    unrecorded.length > 0 &&
      !arePatched &&
      `${someOf(unrecorded, 20)} is not in kubeadm-config, so an upgrade would drop it. Add it to extraArgs or extraVolumes there.`,
    pods.length > 0 &&
      `A new control-plane machine may lack the static pod ${someOf(pods, 10)}. ${remedy} the annotation ${STATIC_PODS}: ${staticPods.join()}.`,
    paths.length > 0 &&
      `A new control-plane machine may lack ${someOf(paths, 20)}, which the control plane mounts. ${remedy} the annotation ${HOST_FILES}: ${volumes.join()}.`,
  ].filter((each) => typeof each === 'string');
}

/**
 * `paths` are files that the servers have, and that every node reads. They can hold passwords, and a worker node could get
 * them from Tenure only in its user data. A pool with `inPlace` keeps its hosts in an upgrade.
 */
export function whatWorkersWouldLack(pools: PoolRecord[], paths: string[]): string[] {
  return paths.flatMap((path) => {
    const names = pools
      .filter((pool) => !pool.spec.inPlace && !brings(pool, path))
      .map(({ metadata }) => metadata.name);
    return names.length > 0
      ? `The servers have ${path}, which a new worker node may lack. If it gets that from its image or its user data, or can do without, give the pool ${someOf(names, 10)} the annotation ${HOST_FILES}: ${path}.`
      : [];
  });
}
