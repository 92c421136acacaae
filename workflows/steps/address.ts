import { isKept, type MachineRecord } from '../../model/record';
import type { Step, TeardownStep } from '../runtime/step';
import { hasVersion } from '../runtime/version';
import { destroyInstance } from './instance';

const hasPool = ({ spec }: MachineRecord): boolean => spec.addressPool !== undefined;

export const leaseAddress: Step = {
  name: 'leaseAddress',
  summary: 'Lease a static address from its AddressPool',
  applies: hasPool,
  async run(saga) {
    const { spec, footprint } = saga.machine;
    footprint.staticAddress = await saga.wait((activities, poll) =>
      activities.leaseAddress(saga.ref, spec.addressPool!, poll),
    );
  },
};

function staysTaken({ spec, footprint: { staticAddress } }: MachineRecord): string {
  const address = staticAddress?.address;
  const remedy = address
    ? `. Once nothing uses it: tenure release addresspool ${spec.addressPool} --address ${address}`
    : '';
  return `${address ? `The address ${address}` : 'Any address that it has leased'} in the address pool ${spec.addressPool}${remedy}`;
}

/** It is the last step, because earlier ones find an etcd member by its address. */
export const releaseAddress: TeardownStep = {
  name: 'releaseAddress',
  summary: 'Give the address back, if the instance is confirmed gone',
  applies: hasPool,
  async run(saga) {
    const { machine } = saga;
    // A teardown gets here without that step only if the create stopped before it could make an instance.
    const destroy = machine.status.steps.findLast(({ name }) => name === destroyInstance.name);
    const isKeptRunning = isKept(machine) && !(machine.status.instanceState === 'gone' && hasVersion(5));
    if (isKeptRunning || (destroy && destroy.outcome !== 'done')) {
      machine.status.leftovers.push(staysTaken(machine));
    } else await saga.call((activities) => activities.releaseAddress(saga.ref, machine.spec.addressPool!));
  },
  leftover: staysTaken,
};
