// What can be done to a VM. It follows qemu-server's API2/Qemu.pm and QemuServer.pm.
import { randomBytes, randomUUID } from 'node:crypto';
import { badParameter, type Cluster, GIB, ownerOf, Refusal, storageOf, type Task, type Vm } from './cluster';

export type Parameters = Record<string, string>;

const isDrive = (key: string) => /^(ide|sata|scsi|virtio|efidisk|tpmstate)\d+$/.test(key);
const isCloudInit = (drive: string) => /^[^,]*[:/](vm-\d+-)?cloudinit\b/.test(drive);
const isMedium = (drive: string) => drive.includes('media=cdrom') && !isCloudInit(drive);
export const fileOf = (drive: string) => drive.split(',')[0]!;
export const macIn = (net: string) => /(?:[0-9A-F]{2}:){5}[0-9A-F]{2}/i.exec(net)?.[0];
const drivesOf = ({ config }: Vm) => Object.entries(config).filter(([key]) => isDrive(key));
const newMac = () => `BC:24:11${randomBytes(3).toString('hex').toUpperCase().replace(/../g, ':$&')}`;

function checkLock({ config }: Vm) {
  if (config.lock) throw new Refusal(`VM is locked (${config.lock})`);
}

function checkProtection({ config }: Vm, what: string) {
  if (config.protection === '1') throw new Refusal(`can't remove ${what} - protection mode enabled`);
}

function checkBridge(cluster: Cluster, net: string) {
  const [bridge, tag] = [/bridge=([^,]+)/.exec(net)?.[1], /tag=(\d+)/.exec(net)?.[1]];
  cluster.check(`/sdn/zones/localnetwork/${bridge}${tag ? `/${tag}` : ''}`, 'SDN.Use');
}

export function clone(cluster: Cluster, node: string, id: number, given: Parameters) {
  const { name, description, pool, storage } = given;
  const [newid, target] = [Number(given.newid), given.target === node ? undefined : given.target];
  cluster.check(`/vms/${id}`, 'VM.Clone');
  if (!cluster.may(`/pool/${pool}`, 'VM.Allocate')) cluster.check(`/vms/${newid}`, 'VM.Allocate');

  function loadAndCheck() {
    if (pool && !cluster.pools.includes(pool)) throw new Refusal(`pool '${pool}' does not exist`, 403);
    if (storage && !cluster.storage(storage).shared && target) {
      throw new Refusal(`can't clone to non-shared storage '${storage}'`);
    }
    const source = cluster.load(node, id);
    checkLock(source);
    const isFull = (given.full ?? (source.config.template ? '0' : '1')) === '1';
    if (storage && !isFull) throw new Refusal("parameter 'storage' not allowed for linked clones");
    for (const [key, drive] of drivesOf(source).filter(([, each]) => fileOf(each) !== 'none')) {
      const from = cluster.storage(storageOf(drive));
      if (target && !from.shared) {
        throw new Refusal(`can't clone VM to node '${target}' (VM uses local storage)`);
      }
      if (drive.includes('media=cdrom')) continue;
      cluster.check(`/storage/${storage ?? from.name}`, 'Datastore.AllocateSpace');
      if (!isFull && !from.isThin) {
        throw new Refusal(`Linked clone feature is not supported for '${fileOf(drive)}' (${key})`);
      }
    }
    for (const [key, net] of Object.entries(source.config)) if (/^net\d/.test(key)) checkBridge(cluster, net);
    if (cluster.vms.get(newid)?.node === node) {
      throw new Refusal(`unable to create VM ${newid}: config file already exists`);
    }
    return { source, isFull };
  }

  async function copy() {
    const { source, isFull } = loadAndCheck();
    if (cluster.vms.has(newid)) {
      throw new Refusal(`close (rename) atomic file '${newid}.conf' failed: File exists`);
    }
    const vm: Vm = { id: newid, node, config: { description: ' qmclone temporary file\n', lock: 'clone' } };
    cluster.vms.set(newid, vm);
    const config: Parameters = {
      ...source.config,
      smbios1: `uuid=${randomUUID()}`,
      name: name!,
      lock: 'clone',
    };
    if (config.vmgenid) config.vmgenid = randomUUID();
    if (description) config.description = `${description}\n`;
    for (const [key, value] of Object.entries(config)) {
      if (key === 'template' || key.startsWith('unused')) delete config[key];
      if (/^net\d/.test(key)) config[key] = value.replace(macIn(value)!, newMac());
    }
    const made = [];
    try {
      await cluster.play('first disk', name);
      for (const [key, drive] of drivesOf(source).filter(([, each]) => !isMedium(each))) {
        const base = isFull || isCloudInit(drive) ? '' : `${fileOf(drive).split(':')[1]}/`;
        const ending: string = isCloudInit(drive) ? 'cloudinit' : `disk-${made.length}`;
        const volid = `${storage ?? storageOf(drive)}:${base}vm-${newid}-${ending}`;
        const bytes = base ? 0 : cluster.volume(node, fileOf(drive))!.bytes;
        made.push(cluster.addVolume(node, { volid, bytes, madeFor: name! }));
        config[key] = drive.replace(fileOf(drive), volid);
      }
      vm.config = config;
      await cluster.play('qmclone', name);
      delete config.lock;
      Object.assign(vm, { node: target ?? node, pool });
    } catch (error) {
      for (const volume of made) cluster.volumes.delete(volume);
      cluster.vms.delete(newid);
      throw new Refusal(`clone failed: ${(error as Error).message}`);
    }
  }

  loadAndCheck();
  return cluster.fork(node, 'qmclone', id, () => cluster.locked(newid, copy));
}

function privilegesFor(key: string, value: string) {
  if (isDrive(key) && isCloudInit(value)) return ['VM.Config.Cloudinit', 'VM.Config.CDROM'];
  if (isDrive(key) && isMedium(value)) return ['VM.Config.CDROM'];
  if (isDrive(key) || /^(unused\d+|vmstate)$/.test(key)) return ['VM.Config.Disk'];
  if (/^net\d/.test(key)) return ['VM.Config.Network'];
  if (/^(cores|sockets|vcpus)$/.test(key)) return ['VM.Config.CPU'];
  return [/^(memory|balloon)$/.test(key) ? 'VM.Config.Memory' : 'VM.Config.Options'];
}

/** A volume that has the VM's ID in its name stays in the file as an unused one. */
function detach(cluster: Cluster, vm: Vm, key: string) {
  const drive = vm.config[key]!;
  delete vm.config[key];
  if (isCloudInit(drive)) freeOrWarn(cluster, vm, fileOf(drive));
  else if (!isMedium(drive) && ownerOf(fileOf(drive)) === vm.id) addUnused(vm, fileOf(drive));
}

function addUnused({ config }: Vm, volid: string) {
  if (Object.values(config).some((value) => fileOf(value) === volid)) return;
  let index = 0;
  while (config[`unused${index}`]) index++;
  config[`unused${index}`] = volid;
}

function freeOrWarn(cluster: Cluster, vm: Vm, volid: string, log: string[] = []) {
  try {
    cluster.free(vm.node, volid);
  } catch (error) {
    log.push(`WARN: Could not remove disk '${volid}', check manually: ${(error as Error).message}`);
  }
}

export function snapshotOf({ snapshots }: Vm, name: string) {
  if (!snapshots?.[name]) throw new Refusal(`snapshot '${name}' does not exist`);
  return snapshots[name];
}

/** Each disk of the snapshot that is no longer attached comes back as an unused one, whoever owns it. */
export function deleteSnapshot(cluster: Cluster, vm: Vm, name: string, { force }: Parameters) {
  const config = snapshotOf(vm, name);
  checkLock(vm);
  vm.config.lock = 'snapshot-delete';
  if (config.vmstate && force) freeOrWarn(cluster, vm, config.vmstate);
  else if (config.vmstate) cluster.free(vm.node, config.vmstate);
  for (const [, drive] of drivesOf({ ...vm, config }).filter(([, each]) => !each.includes('media=cdrom'))) {
    if (cluster.volume(vm.node, fileOf(drive))) addUnused(vm, fileOf(drive));
    else if (!force) throw new Refusal(`no such logical volume ${fileOf(drive)}`);
  }
  delete vm.snapshots![name];
  delete vm.config.lock;
}

export function configure(cluster: Cluster, node: string, id: number, given: Parameters) {
  const { digest, delete: toDelete, ...changes } = given;
  if (!toDelete && Object.keys(changes).length === 0) throw new Refusal('no options specified');
  const vm = cluster.load(node, id);
  const { config } = vm;
  const deleted = toDelete?.split(',') ?? [];
  if (digest && digest !== cluster.digestOf(vm)) {
    throw new Refusal('checksum mismatch (file change by other user?)');
  }
  const both = deleted.find((key) => key in changes);
  if (both) throw badParameter('delete', `you can't use '-${both}' and -delete ${both}' at the same time`);
  if (config.lock === 'suspended' && deleted.includes('vmstate')) delete config.lock;
  checkLock(vm);
  if (changes.memory && Number(config.balloon) > Number(changes.memory)) {
    if (!changes.balloon) throw new Refusal('balloon value too large (must be smaller than assigned memory)');
  }
  for (const [key, value] of [
    ...deleted.map((each) => [each, config[each] ?? '']),
    ...Object.entries(changes),
  ]) {
    cluster.check(`/vms/${id}`, ...privilegesFor(key!, value!));
    if (/^net\d/.test(key!)) checkBridge(cluster, value!);
    if (key === 'tags' && cluster.tagAccess !== 'free') cluster.check('/', 'Sys.Modify');
  }

  for (const key of deleted.filter((each) => config[each] !== undefined)) {
    if (isDrive(key) || key.startsWith('unused')) checkProtection(vm, `drive '${key}'`);
    if (isDrive(key)) detach(cluster, vm, key);
    else {
      if (/^(unused|vmstate)/.test(key) && ownerOf(config[key]!) === id) {
        const held = Object.values(vm.snapshots ?? {}).flatMap((each) => drivesOf({ ...vm, config: each }));
        if (held.some(([, drive]) => fileOf(drive) === config[key])) {
          throw new Refusal(`unable to delete '${config[key]}' - volume is still in use (snapshot?)`);
        }
        cluster.free(node, config[key]!);
      }
      delete config[key];
    }
  }
  for (const [key, value] of Object.entries(changes)) {
    if (isDrive(key) && !cluster.volume(node, fileOf(value))) {
      throw new Refusal(`volume '${fileOf(value)}' does not exist`);
    }
    if (isDrive(key) && config[key]) detach(cluster, vm, key);
    config[key] = /^net\d/.test(key) && !macIn(value) ? value.replace(/^\w+/, `$&=${newMac()}`) : value;
    if (key === 'tags') config.tags = value.toLowerCase().split(/[;, ]/).sort().join(';');
  }
  // The writer of the file drops an unused entry whose volume is attached.
  const attached = drivesOf(vm).map(([, drive]) => fileOf(drive));
  for (const [key, value] of Object.entries(config)) {
    if (key.startsWith('unused') && attached.includes(value)) delete config[key];
  }
  return null;
}

export async function resize(cluster: Cluster, vm: Vm, { disk, size }: Parameters) {
  checkLock(vm);
  const drive = vm.config[disk!];
  if (!drive) throw new Refusal(`disk '${disk}' does not exist`);
  cluster.check(`/storage/${storageOf(drive)}`, 'Datastore.AllocateSpace');
  const bytesIn = (text: string) => parseInt(text) * (text.endsWith('G') ? GIB : 2 ** 20);
  const bytes = bytesIn(size!);
  if (bytes < bytesIn(/size=(\w+)/.exec(drive)![1]!)) throw new Refusal('shrinking disks is not supported');
  await cluster.play('resize', vm.config.name);
  vm.config[disk!] = drive.replace(/size=\w+/, `size=${bytes % GIB ? size : `${bytes / GIB}G`}`);
}

export async function start(cluster: Cluster, vm: Vm, task: Task) {
  checkLock(vm);
  if (vm.startedAt) throw new Refusal(`VM ${vm.id} already running`);
  await cluster.play('qmstart', vm.config.name);
  const lost = drivesOf(vm).find(
    ([, drive]) => fileOf(drive) !== 'none' && !cluster.volume(vm.node, fileOf(drive)),
  );
  if (lost) throw new Refusal(`volume '${fileOf(lost[1])}' does not exist`);
  const { qemuSays } = cluster.behaviourOf(vm.config.name);
  if (!qemuSays) return cluster.boot(vm);
  task.log.push(qemuSays);
  throw new Refusal('start failed: QEMU exited with code 1');
}

export async function stop(cluster: Cluster, vm: Vm) {
  if (!vm.startedAt) return;
  checkLock(vm);
  await cluster.play('qmstop', vm.config.name);
  cluster.powerOff(vm);
}

/** When its time is up, it withdraws the request to start again, and the guest goes on shutting down. */
export async function reboot(cluster: Cluster, vm: Vm, { timeout = '60' }: Parameters) {
  const { shutdownSeconds = 0 } = cluster.behaviourOf(vm.config.name);
  await stop(cluster, vm);
  if (shutdownSeconds >= Number(timeout)) throw new Refusal('VM quit/powerdown failed - got timeout');
  cluster.boot(vm);
}

export async function migrate(cluster: Cluster, vm: Vm, target: string) {
  checkLock(vm);
  const drives = drivesOf(vm).filter(([, drive]) => fileOf(drive) !== 'none');
  const local = drives
    .filter(([, drive]) => !cluster.storage(storageOf(drive)).shared)
    .map(([, drive]) => drive);
  if (local.some((drive) => isMedium(drive) || drive.includes('base-'))) {
    throw new Refusal('migration aborted');
  }
  vm.config.lock = 'migrate';
  await cluster.play('qmigrate', vm.config.name).finally(() => delete vm.config.lock);
  for (const drive of local) cluster.volume(vm.node, fileOf(drive))!.node = target;
  vm.node = target;
}

export function checkDestroy(vm: Vm, { purge }: Parameters) {
  checkProtection(vm, `VM ${vm.id}`);
  if (vm.ha && purge !== '1') {
    throw new Refusal(`unable to remove VM ${vm.id} - used in HA resources and purge parameter not set.`);
  }
  if (vm.startedAt) throw new Refusal(`VM ${vm.id} is running - destroy failed`);
}

/** It frees each volume in the file that has the VM's ID in its name, and only warns if it cannot. */
export async function destroy(cluster: Cluster, vm: Vm, given: Parameters, log: string[]) {
  checkDestroy(vm, given);
  if (vm.config.lock !== 'suspended') checkLock(vm);
  await cluster.play('qmdestroy', vm.config.name);
  for (const [key, drive] of Object.entries(vm.config)) {
    const isVolume = (isDrive(key) && !isMedium(drive)) || /^(unused|vmstate)/.test(key);
    if (isVolume && ownerOf(fileOf(drive)) === vm.id) freeOrWarn(cluster, vm, fileOf(drive), log);
  }
  for (const { vmstate } of Object.values(vm.snapshots ?? {})) {
    if (vmstate) freeOrWarn(cluster, vm, vmstate, log);
  }
  cluster.vms.delete(vm.id);
}

/** Returns a function that restores the backup under the same ID, with all of its notes and tags. */
export function backUp(cluster: Cluster, vm: Vm) {
  const { id, node } = vm;
  const config = { ...vm.config };
  const disks = drivesOf(vm).flatMap(([, drive]) =>
    isMedium(drive) ? [] : cluster.volume(node, fileOf(drive))!,
  );
  return () => {
    for (const disk of disks) cluster.addVolume(node, disk);
    cluster.vms.set(id, {
      id,
      node,
      config: { ...config, ...(config.vmgenid && { vmgenid: randomUUID() }) },
    });
  };
}

/** A node's guest also has its cluster's virtual IP, and the interfaces of its pods. */
export function interfacesOf(cluster: Cluster, vm: Vm) {
  if (!vm.config.agent) throw new Refusal('No QEMU guest agent configured');
  if (!vm.startedAt) throw new Refusal(`VM ${vm.id} is not running`);
  if (cluster.behaviourOf(vm.config.name).hasNoAgent) throw new Refusal('QEMU guest agent is not running');
  const link = (name: string, mac: string, ...addresses: string[]) => ({
    name,
    'hardware-address': mac.toLowerCase(),
    'ip-addresses': addresses.map((each) => ({
      'ip-address': each.split('/')[0],
      'ip-address-type': each.includes(':') ? 'ipv6' : 'ipv4',
      prefix: Number(each.split('/')[1]),
    })),
  });
  return [
    link('lo', '00:00:00:00:00:00', '127.0.0.1/8', '::1/128'),
    link('cni0', '06:00:00:00:00:01', '10.244.0.1/24'),
    link('eth0', macIn(vm.config.net0!)!, 'fe80::1/64', '10.0.0.5/32', `${addressOf(vm)}/8`),
  ];
}

export const addressOf = ({ id }: Vm) => `10.${[16, 8, 0].map((shift) => (id >> shift) & 255).join('.')}`;
