import { advice } from '../../model/machine/attention';
import type { Machine } from '../../model/machine/schema';
import { POOL_LABEL } from '../../model/pool/members';

const interrupted = (deletionTimestamp?: string) =>
  ({
    metadata: { labels: { [POOL_LABEL]: 'apps' }, deletionTimestamp },
    spec: {},
    status: { phase: 'Failed', failure: { reason: 'Interrupted', message: '' } },
  }) as unknown as Machine;

test("a pool's machine whose delete was terminated has to be deleted again, because its pool does not do that", () => {
  expect(advice(interrupted())).toContain('The pool apps replaces it.');
  expect(advice(interrupted('2030-01-01T00:00:00Z'))).toBe('Delete it again to resume its teardown.');
});
