// Turns a clone into the machine's VM, and boots it. Each step can be repeated, by any process.
import { macOf, mebibytes } from '..';
import type { Parameters } from './endpoint';
import { says } from './errors';
import { imageName } from './images';
import { marking, type Marks, type Setup } from './marks';
import type { OwnVm } from './vm';
import { bootDiskOf, type Config, MAC, nicsOf, property } from './vm-config';

export async function firstStart(vm: OwnVm): Promise<void> {
  const { setup } = vm.now.marks;
  if (setup) await prepare(vm, setup);
  await vm.run('POST', 'status/start').catch(async (error: unknown) => {
    if (!says(error, /already running/)) throw error;
    await vm.refresh();
  });
  await markStarted(vm);
}

/** Only now may it start with its node. Any earlier, it could boot without being the machine's one instance. */
export function markStarted(vm: OwnVm): Promise<void> {
  const { marks, config } = vm.now;
  return vm.change({ ...marking({ ...marks, stage: 'started' }, config), onboot: 1 });
}

async function prepare(vm: OwnVm, setup: Setup): Promise<void> {
  const { node, diskSize, imageSlot, imageStorage } = setup;
  // The flag also forbids the removal of a drive, even in the call that clears it.
  if (setup.inheritsProtection) await vm.change({ protection: 0 });
  await vm.change({
    ...marking(vm.now.marks, vm.now.config),
    ...hardwareOf(vm.now.marks, setup, vm.now.config),
  });
  if (vm.now.node !== node) await vm.run('POST', 'migrate', { target: node }, node);
  const disk = bootDiskOf(vm.now.config);
  if (diskSize && disk && disk.mebibytes < mebibytes(diskSize)) {
    await vm.run('PUT', 'resize', { disk: disk.slot, size: `${mebibytes(diskSize)}M` });
  }
  const { marks, config } = vm.now;
  await vm.change({
    ...marking({ ...marks, stage: 'prepared', generation: config.vmgenid, setup: undefined }, config),
    [imageSlot]: `${imageStorage}:iso/${imageName(marks)},media=cdrom`,
  });
}

function hardwareOf({ uid, staticAddress }: Marks, setup: Setup, config: Config): Parameters {
  const { cpu, memory, networks, imageSlot } = setup;
  const nics: Config = Object.fromEntries(
    (networks ?? []).map(({ bridge, vlan, mtu, firewall }, index) => [
      `net${index}`,
      ['virtio', `bridge=${bridge}`, vlan && `tag=${vlan}`, mtu && `mtu=${mtu}`, firewall && 'firewall=1']
        .filter(Boolean)
        .join(),
    ]),
  );
  // The guest's network configuration finds its interface by this address.
  if (staticAddress) {
    nics.net0 = nics.net0?.replace('virtio', `virtio=${macOf(uid)}`) ?? config.net0?.replace(MAC, macOf(uid));
  }
  const removed = [
    imageSlot,
    ...(cpu ? ['vcpus'] : []),
    ...(networks ? nicsOf(config).filter((nic) => !nics[nic]) : []),
  ];
  const amount = memory ? mebibytes(memory) : undefined;
  return {
    ...nics,
    ...(cpu && { cores: cpu, sockets: 1 }),
    memory: amount,
    // The least memory must not be more than the most.
    balloon: amount && Number(config.balloon) > amount ? amount : undefined,
    agent: property(config.agent, 'enabled', true) === '1' ? undefined : '1',
    onboot: 0,
    delete: removed.filter((key) => config[key]).join() || undefined,
  };
}
