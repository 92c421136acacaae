import { isKept, type MachineRecord } from '../../model/record';
import type { Step, TeardownStep } from '../runtime/step';
import { hasVersion } from '../runtime/version';
import { destroyInstance } from './instance';

const poolOf = ({ spec, footprint }: MachineRecord): string | undefined =>
  spec.addressPool ?? footprint.claimedIn;
const hasPool = (machine: MachineRecord): boolean => poolOf(machine) !== undefined;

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

/** It needs no undo, because the instance of an adoption that fails keeps its address. */
export const claimAddress: Step = {
  name: 'claimAddress',
  summary: "Lease the instance's address, if that lies in an AddressPool",
  applies: () => hasVersion(5),
  async run(saga) {
    const claim = await saga.create((activities) => activities.claimAddress(saga.ref));
    Object.assign(saga.machine.footprint, { claimedIn: claim?.pool, staticAddress: claim?.leased });
  },
};

function staysTaken(machine: MachineRecord): string {
  const [pool, address] = [poolOf(machine), machine.footprint.staticAddress?.address];
  const remedy = address
    ? `. Once nothing uses it: tenure release addresspool ${pool} --address ${address}`
    : '';
  return `${address ? `The address ${address}` : 'Any address that it has leased'} in the address pool ${pool}${remedy}`;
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
    } else await saga.call((activities) => activities.releaseAddress(saga.ref, poolOf(machine)!));
  },
  leftover: staysTaken,
};
