import type { ClusterRecord } from '../../stored/owners';
import { compareVersions, minorOf } from './version';

/** Kubernetes allows a kubelet to be this many minor versions older than the API server. */
export const KUBELET_SKEW = 3;

/**
 * Says why a managed cluster cannot change to this version, if it cannot. It goes by the versions that its machines run,
 * so an upgrade can be taken back until the first machine runs the new version, and again if all that do are lost.
 */
export function whyVersionIsRefused(
  { spec, status, managed, founding }: ClusterRecord,
  wanted: string | undefined,
): string | undefined {
  if (!wanted) {
    return `It cannot be removed, because Tenure has taken the cluster over, at present with ${spec.version}. To let the cluster go, delete it with --keep.`;
  }
  if (wanted === spec.version) return undefined;
  const running = status.versions ?? [];
  const controlPlane = running.filter((each) => each.controlPlane > 0).map(({ version }) => version);
  const oldest = controlPlane[0] ?? spec.version!;
  const withoutControlPlane = founding?.foundedAt ? managed!.workerVersion : spec.version!;
  const newest = [...running.map(({ version }) => version), ...(controlPlane[0] ? [] : [withoutControlPlane])]
    .sort(compareVersions)
    .at(-1)!;

  if (compareVersions(wanted, newest) < 0) {
    return `${wanted} would be a downgrade from ${newest}, which Kubernetes does not support. Create a new cluster instead.`;
  }
  if (minorOf(wanted) > minorOf(oldest) + 1) {
    return `${wanted} would skip a minor version, because the control plane is at ${oldest}. Upgrade to v1.${minorOf(oldest) + 1} first, and wait until that has finished.`;
  }
  const behind = running.find(({ version }) => minorOf(version) < minorOf(wanted) - KUBELET_SKEW);
  return (
    behind &&
    `${wanted} would be more than ${KUBELET_SKEW} minor versions ahead of the worker nodes that run ${behind.version}. Replace those first.`
  );
}
