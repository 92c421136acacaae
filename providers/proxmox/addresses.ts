import pLimit from 'p-limit';
import { z } from 'zod';
import { type Clock, expiringMap, usableAddresses } from '..';
import type { Endpoint } from './endpoint';
import { pathOf, type Vm } from './vm';
import { MAC, nicsOf } from './vm-config';

const interfaces = z.object({
  result: z.array(
    z.object({
      'hardware-address': z.string().optional(),
      'ip-addresses': z
        .array(z.object({ 'ip-address': z.string(), prefix: z.number().optional() }))
        .default([]),
    }),
  ),
});

/** How many agents one list asks in the background: of guests that are booting, and of those whose address is known. */
const IN_ONE_ROUND = { booting: 8, settled: 4 };
/** A call to an agent that is not up keeps one of Proxmox's three daemon workers busy for three seconds. */
const AT_ONCE = 2;
const PAUSE_MS = { least: 500, booting: 60_000, settled: 300_000 };
/** A guest that has run for longer than this probably has an address, which Tenure has recorded. */
const BOOTED_AFTER_SECONDS = 60;
const FORGOTTEN_AFTER_MS = 24 * 3_600_000;

interface Known {
  addresses: string[];
  /** The guest's uptime at the last look. If it is lower at the next, the VM has started again. */
  uptime: number;
  isSettled: boolean;
  dueAt: number;
}

/** Remembers what the guest agents have reported. Proxmox has no call that asks more than one. */
export class GuestAddresses {
  private readonly known = expiringMap<Known>(FORGOTTEN_AFTER_MS, () => this.clock.monotonic(), 50_000);
  private readonly inBackground = pLimit(AT_ONCE);
  private readonly asking = new Set<string>();

  constructor(private readonly clock: Clock) {}

  of(vm: Vm): string[] {
    if (vm.power === 'stopped' && !vm.unseen) return [];
    return vm.marks?.staticAddress ? [vm.marks.staticAddress] : (this.known.get(keyOf(vm))?.addresses ?? []);
  }

  /**
   * Waits only for the first answer of a guest that has long been up, without which its machine would seem to have
   * lost its address. With `isUrgent`, it waits for every guest whose address is not known.
   */
  async update(api: Endpoint, vms: Vm[], isUrgent = false): Promise<void> {
    const [first, due] = [[] as Vm[], [] as (Known & { vm: Vm })[]];
    for (const vm of vms.filter(hasAgentToAsk)) {
      const before = this.known.get(keyOf(vm));
      const known = before ?? { addresses: [], uptime: 0, isSettled: false, dueAt: 0 };
      if (vm.uptime < known.uptime) Object.assign(known, { isSettled: false, dueAt: 0 });
      known.uptime = vm.uptime;
      const isDue = known.dueAt <= this.clock.monotonic();
      if (isUrgent ? isDue && !known.isSettled : !before && vm.uptime > BOOTED_AFTER_SECONDS) first.push(vm);
      else {
        this.known.set(keyOf(vm), known);
        if (isDue && !this.asking.has(keyOf(vm))) due.push({ ...known, vm });
      }
    }
    due.sort((one, other) => one.dueAt - other.dueAt);
    const round = [
      ...due.filter(({ isSettled }) => !isSettled).slice(0, IN_ONE_ROUND.booting),
      ...due.filter(({ isSettled }) => isSettled).slice(0, IN_ONE_ROUND.settled),
    ];
    for (const { vm } of this.asking.size < IN_ONE_ROUND.booting ? round : []) {
      this.asking.add(keyOf(vm));
      void this.inBackground(() => this.ask(api, vm)).finally(() => this.asking.delete(keyOf(vm)));
    }
    await Promise.all(first.map((vm) => this.ask(api, vm)));
  }

  /** An agent that does not answer says nothing about the guest's addresses, so the last ones stay. */
  private async ask(api: Endpoint, vm: Vm): Promise<void> {
    const answer = await api
      .get(interfaces, `${pathOf(vm)}/agent/network-get-interfaces`)
      .catch(() => undefined);
    const before = this.known.get(keyOf(vm));
    const addresses = answer ? addressesIn(answer, vm) : (before?.addresses ?? []);
    // An IPv6 address often comes a moment before the lease does.
    const isSettled = answer
      ? addresses.some((address) => !address.includes(':'))
      : Boolean(before?.isSettled);
    const bootingPause = Math.min(PAUSE_MS.booting, Math.max(PAUSE_MS.least, vm.uptime * 100));
    const dueAt = this.clock.monotonic() + (isSettled ? PAUSE_MS.settled : bootingPause);
    this.known.set(keyOf(vm), { addresses, uptime: vm.uptime, isSettled, dueAt });
  }
}

const hasAgentToAsk = ({ power, unseen, marks, config }: Vm): boolean =>
  power === 'running' && !unseen && config.agent !== undefined && !marks?.staticAddress;

/** The next VM with the same ID has other hardware. */
const keyOf = ({ id, config }: Vm): string => `${id}/${config.smbios1}`;

/** Leaves out the interfaces of pods and containers, and a virtual IP, which is a /32 beside the NIC's own address. */
function addressesIn({ result }: z.output<typeof interfaces>, { config }: Vm): string[] {
  const macs = nicsOf(config)
    .sort()
    .map((nic) => MAC.exec(config[nic]!)?.[0].toLowerCase());
  return macs.flatMap((mac) => {
    const all = result
      .filter((each) => each['hardware-address']?.toLowerCase() === mac)
      .flatMap((each) => each['ip-addresses']);
    const v4 = all.filter((each) => !each['ip-address'].includes(':'));
    const own = v4.some(({ prefix }) => prefix !== 32) ? v4.filter(({ prefix }) => prefix !== 32) : v4;
    return usableAddresses(
      [...own, ...all.filter((each) => !v4.includes(each))].map((each) => each['ip-address']),
    );
  });
}
