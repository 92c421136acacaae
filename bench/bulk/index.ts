import { KUBERNETES_MISSING } from '../../test/support/kubernetes';
import { bulkPlain } from '../speed';
import { bulkList } from './list';
import { bulkLarge, bulkPool } from './pool';

const skip = async (): Promise<void> => console.log(`Skipping the pools: they need ${KUBERNETES_MISSING}.`);

export const sections = {
  'bulk-pool': KUBERNETES_MISSING ? skip : bulkPool,
  'bulk-list': bulkList,
  'bulk-plain': bulkPlain,
  'bulk-large': KUBERNETES_MISSING ? skip : bulkLarge,
};
