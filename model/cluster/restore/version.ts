// The version of Kubernetes with which a restored control plane starts.
import type { ClusterRecord } from '../../stored/owners';
import { compareVersions, minorOf } from '../managed/version';
import type { ListedSnapshot } from '../snapshots/schema';

type Versioned = Pick<ListedSnapshot, 'version'>;

/** The restored data meets a control plane of this version as it would in an upgrade. */
export const takesDataOf = (version: string, snapshot: Versioned): boolean =>
  [0, 1].includes(minorOf(version) - minorOf(snapshot.version));

/**
 * Returns the version that a restore gives the control plane's pools, or nothing if they keep theirs. A restore neither
 * begins nor goes on with an upgrade. But it follows a `spec.version` that takes one back or corrects it before the worker
 * nodes have it, because that upgrade's version may be the very one with which no machine comes up.
 */
export function restoredVersion({ spec, managed }: ClusterRecord, snapshot: Versioned): string | undefined {
  const [wanted, { controlPlaneVersion, workerVersion }] = [spec.version!, managed!];
  const follows =
    controlPlaneVersion === workerVersion
      ? wanted === controlPlaneVersion
      : wanted !== controlPlaneVersion &&
        minorOf(wanted) <= minorOf(controlPlaneVersion) &&
        compareVersions(wanted, workerVersion) >= 0;
  return follows && takesDataOf(wanted, snapshot) ? wanted : undefined;
}
