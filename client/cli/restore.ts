import { assumeOffAdvice } from '../../model/cluster/restore/rules';
import type { RestoreOptions } from '../../model/cluster/restore/schema';
import type { Cluster } from '../../model/cluster/schema';
import { TenureError } from '../../model/problem';
import type { Tenure } from '..';
import { confirm } from './confirm';
import { print } from './output';
import { done, report } from './report';

export interface RestoreFlags extends RestoreOptions {
  cancel?: boolean;
  dryRun?: boolean;
  yes?: boolean;
  wait?: boolean;
  timeout?: number;
  uid?: string;
}

export async function restoreCluster(tenure: Tenure, name: string, flags: RestoreFlags): Promise<void> {
  const { snapshot, assumeOff, assumeEndpoint, uid } = flags;
  if (flags.cancel) {
    if (snapshot ?? assumeOff ?? assumeEndpoint ?? flags.dryRun) {
      throw new TenureError(
        400,
        '--cancel takes none of --snapshot, --assume-off, --assume-endpoint and --dry-run.',
      );
    }
    await tenure.clusters.cancelRestore(name, { uid });
    return done('cluster', name, 'restore cancelled');
  }

  const { metadata, status } = await tenure.clusters.restore(name, {
    snapshot,
    assumeEndpoint,
    uid,
    dryRun: true,
  });
  const preview = status.restorePreview!;
  const { id, version } = preview.snapshot;
  print(`The cluster ${name} is to be restored from the snapshot ${id}, of ${version}.`, ...preview.losses);
  const advice = preview.unconfirmed.length > 0 && !assumeOff && assumeOffAdvice(preview.unconfirmed);
  if (flags.dryRun) {
    if (advice) print(advice);
    return report({ kind: 'cluster', name, outcome: 'would be restored', preview });
  }
  if (advice) throw new TenureError(409, advice);
  if (!flags.yes) await confirm('Nothing was restored. To restore without being asked, add --yes.');

  // The request is for what has just been shown, although a newer snapshot may have been taken since.
  const agreed = {
    snapshot: id,
    assumeOff,
    assumeEndpoint,
    uid: metadata.uid,
    maxDestroy: preview.destroy.length,
  };
  const begun = await tenure.clusters.restore(name, agreed);
  const following = { timeoutMs: flags.timeout, onProgress: progressLines() };
  if (!flags.wait) {
    // Only a small snapshot has been read by now, and a damaged one must not look like a success.
    await tenure.clusters.waitUntilRestored(begun, { ...following, past: 'verifySnapshot' });
    return done('cluster', name, 'is being restored', { snapshot: id });
  }
  const { savedAs } = (await tenure.clusters.waitUntilRestored(begun, following)).status.restore!;
  if (savedAs) print(`Its state before the restore is the snapshot ${savedAs}.`);
  done('cluster', name, 'restored', { snapshot: id, savedAs });
}

function progressLines(): (cluster: Cluster) => void {
  let last = '';
  return ({ metadata, status: { restore } }) => {
    const line = `cluster/${metadata.name} ${restore?.step} ${restore?.message}`.trim();
    if (restore?.step && line !== last) print((last = line));
  };
}
