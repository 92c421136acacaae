// A snapshot is JSON here, and not a database.
import type * as real from '../../../kubernetes/restore/database';
import { bytesOf, textOf } from './snapshot-folder';

export const asNewCluster: typeof real.asNewCluster = async function* (open, revision) {
  yield* bytesOf(JSON.stringify({ ...JSON.parse(await textOf(await open())), revision }));
};
