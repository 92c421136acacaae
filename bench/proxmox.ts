import { setTimeout as sleep } from 'node:timers/promises';
import { drivenProxmox } from '../test/providers/rigs/proxmox-driver';
import { report, timed } from './figures';

const SIZE = Number(process.env.TENURE_BENCH_MACHINES ?? 1_000);
/** Three for the cluster, one for each of its three nodes, one for the storage of images, and twelve to agents. */
const MOST_CALLS = 19;

/** Counts the calls of one interval's watch, which is one list, against the stand-in. */
export async function proxmox(): Promise<void> {
  const pve = await drivenProxmox();
  try {
    for (let index = 0; index < SIZE; index++) {
      const vm = pve.addVm(`vm-${index}`, { node: `pve${1 + (index % 3)}` });
      vm.startedAt = Date.now() - 3_600_000;
      const { uid, name } = pve.request(`vm-${index}`);
      await pve.driver.adopt!({ id: String(vm.id), uid, name });
    }
    const driver = await pve.open();
    for (const [name, target] of [
      [`A new process's first watch of ${SIZE} Proxmox VMs`, undefined],
      [`One interval's watch of ${SIZE} Proxmox VMs`, MOST_CALLS],
    ] as const) {
      const before = pve.proxy.requests.length;
      const time = await timed(async () => {
        const listed = (await driver.list()).filter(({ addresses }) => addresses.length > 0);
        if (listed.length !== SIZE) throw new Error(`Only ${listed.length} VMs are listed with an address.`);
      });
      // Agents are asked in the background.
      await sleep(1_000);
      report({ name, value: pve.proxy.requests.length - before, unit: 'calls', target });
      report({ name: '  and its time', value: time, unit: 'ms' });
    }
  } finally {
    await pve.close();
  }
}
