// The people whose machines share few addresses, and whose pool has a zone without room.
import { addressPoolManifest, poolManifest } from '../support/pools';
import { stuckOnOne } from '../support/with-opennebula';
import { FOR_EVER, User } from './users';

const ADDRESSES = 4;
const spec = stuckOnOne({ addressPool: 'vlan', timeouts: FOR_EVER });

export class CapacityUser extends User {
  async shareAddresses() {
    const { stage, checker, tenure } = this;
    const { one } = stage.world;
    one.listeners.push((vm) => {
      const rival =
        vm.state === 'BOOT' &&
        vm.address?.startsWith('10.9.') &&
        [...one.vms.values()].find(
          (other) =>
            other !== vm && other.address === vm.address && other.boots > 0 && other.state !== 'DONE',
        );
      if (rival) checker.fail(7, vm.name, `VM ${vm.id} boots with ${vm.address}, which VM ${rival.id} has`);
    });
    await stage.ask(() =>
      tenure.addressPools.put(
        addressPoolManifest('vlan', { ranges: [`10.9.0.1-10.9.0.${ADDRESSES}`], prefix: 24 }),
      ),
    );
    await Promise.all([this.fillZones(), this.lease('leaser0'), this.lease('leaser1')]);

    const pool = await stage.ask(() => tenure.addressPools.get('vlan'));
    if (typeof pool === 'number') {
      return checker.fail(8, 'vlan', 'the address pool was accepted, and is not found');
    }
    for (const { address, machine } of pool.status.leases) {
      checker.fail(4, machine, `the lease of ${address} is left`);
    }
    await this.inTime('vlan', () =>
      stage.until(async () => (await stage.ask(() => tenure.addressPools.delete('vlan'))) === 404),
    );
  }

  private lease(name: string) {
    const { stage, dice } = this;
    return stage.repeat(async () => {
      const machine = (await this.create(name, spec))!;
      await stage.pause(dice.below(6_000));
      if (dice.percent(20)) await this.meddleInTemporal(machine);
      if (dice.percent(20)) await this.inTemporal(this.button(), 'address-pools');
      await this.remove(machine);
      stage.count('machines with static addresses');
    });
  }

  /** The first choice of one zone never has room. */
  private fillZones() {
    const { stage, dice, tenure, checker } = this;
    return stage.repeat(async () => {
      const replicas = 2 + dice.below(ADDRESSES - 1);
      const zones = [{ name: 'full', instance: { memory: '1Ti' } }, { name: 'roomy' }];
      const fallbacks = dice.percent(50) ? [{ instance: { memory: '1Gi' } }] : [];
      await stage.ask(() =>
        tenure.pools.put(poolManifest('zoned', { replicas, zones, fallbacks, template: spec })),
      );
      const { status } = await this.inTime('zoned', () =>
        stage.until(async () => {
          const pool = await tenure.pools.get('zoned');
          return pool.status.settled && pool;
        }),
      ).then((pool) => pool as Exclude<typeof pool, false>);
      if (fallbacks.length === 0 && status.zones![0]!.machines > 0) {
        checker.fail(5, 'zoned', 'a zone without room has machines');
      }
      stage.count('shortages');
      await this.inTime('zoned', () =>
        stage.until(async () => (await stage.ask(() => tenure.pools.delete('zoned'))) === 404),
      );
    });
  }
}
