import { demandOn, type Inventory, poolDemand, quotaRefusal } from '../../model/access/quota';
import type { MachineRecord } from '../../model/stored/machine';
import type { PoolRecord } from '../../model/stored/owners';

const QUOTA = { of: 'blue', machines: 10 };
const SPEC = { provider: 'cloud' };

/** Returns why a pool with these replicas and machines may not have the wanted replicas. */
function refusalOfScale({ replicas, machines, wanted }: Record<'replicas' | 'machines' | 'wanted', number>) {
  const pool = { metadata: { name: 'apps' }, spec: { replicas, template: SPEC } } as PoolRecord;
  const member = (uid: string) =>
    ({
      metadata: { uid },
      spec: SPEC,
      status: { phase: 'Running' },
      owner: { name: 'apps' },
    }) as MachineRecord;
  const inventory: Inventory = {
    pools: [pool],
    machines: Array.from({ length: machines }, (_, index) => member(`uid-${index}`)),
    underWay: [],
  };
  return quotaRefusal('it', demandOn(QUOTA, inventory, { ...poolDemand(pool), machines: wanted }));
}

describe('a pool that has more machines than replicas', () => {
  test.each([
    { replicas: 10, machines: 11, wanted: 11 },
    { replicas: 8, machines: 16, wanted: 12 },
  ])('cannot turn a surge into replicas past the quota: %j', (sizes) => {
    expect(refusalOfScale(sizes)).toContain(
      `${sizes.machines} are in use, so it cannot add ${sizes.wanted - sizes.replicas}.`,
    );
  });

  test.each([
    { replicas: 5, machines: 10, wanted: 10 },
    { replicas: 8, machines: 16, wanted: 10 },
    { replicas: 10, machines: 11, wanted: 10 },
    { replicas: 14, machines: 15, wanted: 12 },
  ])('can grow within the quota, and stay or shrink above it: %j', (sizes) => {
    expect(refusalOfScale(sizes)).toBeUndefined();
  });
});
