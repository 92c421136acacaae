// The calls that the stand-in knows. It follows pve-manager, pve-storage and qemu-server.
import { createHash } from 'node:crypto';
import { badParameter, type Cluster, ownerOf, Refusal, storageOf, TOKEN_ID, type Vm } from './cluster';
import * as qemu from './qemu';

export interface Call {
  cluster: Cluster;
  /** The node that has taken the request. */
  entry: string;
  /** The parts of the path. */
  at: { node: string; vmid: string; storage: string; volume: string; upid: string; snapname: string };
  given: qemu.Parameters;
  file?: Buffer;
}

export interface Route {
  /** The method and the path. */
  name: string;
  /** The type of each parameter. One that ends in ! is required, and [n] in a name stands for a number. */
  parameters: Record<string, string>;
  answer(call: Call): unknown;
}

const route = (name: string, parameters: Route['parameters'], answer: Route['answer']): Route => ({
  name,
  parameters,
  answer,
});

const VM = '/nodes/{node}/qemu/{vmid}';
const STORAGE = '/nodes/{node}/storage/{storage}';
/** pvestatd sends each VM's state to the other nodes this often. */
const STATISTICS_MS = 10_000;

const typed = (type: string, names: string) =>
  Object.fromEntries(names.split(' ').map((name) => [name, type]));
const CONFIG = {
  ...typed('string', 'digest delete description tags agent memory net[n] ide[n] sata[n] scsi[n] unused[n]'),
  ...typed('integer', 'cores sockets balloon'),
  ...typed('boolean', 'onboot protection'),
};

const memoryOf = ({ config }: Vm) => Number(config.memory ?? 512) * 2 ** 20;

function statusOf(vm: Vm) {
  const { id, config, startedAt } = vm;
  return {
    vmid: id,
    name: config.name ?? `VM ${id}`,
    status: startedAt || config.lock === 'backup' ? 'running' : 'stopped',
    uptime: startedAt ? Math.floor((Date.now() - startedAt) / 1_000) : 0,
    maxmem: memoryOf(vm),
    template: config.template ? 1 : undefined,
    lock: config.lock,
    tags: config.tags,
  };
}

/** The backup of a VM that is switched off runs a QEMU whose guest has not begun. */
function qemuStatusOf({ startedAt, isPaused, config }: Vm) {
  if (!startedAt) return config.lock === 'backup' ? 'prelaunch' : 'stopped';
  return isPaused ? 'paused' : 'running';
}

const statistics = new WeakMap<Vm, { at: number; values?: object }>();

/** The list of the whole cluster has a VM's place, lock and tags at once, and all else late. */
function resourceOf(cluster: Cluster, vm: Vm) {
  const { lock, tags, ...values } = statusOf(vm);
  const last = statistics.get(vm) ?? { at: Date.now() };
  statistics.set(vm, last);
  if (Date.now() - last.at >= STATISTICS_MS) {
    const status = qemuStatusOf(vm);
    Object.assign(last, { at: Date.now(), values: { ...values, status, template: values.template ?? 0 } });
  }
  const known = cluster.node(vm.node).online && last.values;
  const { id, node, ha: hastate } = vm;
  return { id: `qemu/${id}`, type: 'qemu', vmid: id, node, status: 'unknown', ...known, lock, tags, hastate };
}

const visible = (cluster: Cluster) =>
  [...cluster.vms.values()].filter(({ id }) => cluster.may(`/vms/${id}`, 'VM.Audit'));

function resources({ cluster, given }: Call) {
  const vms = visible(cluster).map((vm) => resourceOf(cluster, vm));
  if (given.type === 'vm') return vms;
  const nodes = cluster.nodes.flatMap(({ name: node, online, memory }) => {
    const running = [...cluster.vms.values()].filter((vm) => vm.node === node && vm.startedAt);
    // A guest touches only a part of its memory.
    const used = { maxmem: memory, mem: running.reduce((sum, vm) => sum + memoryOf(vm) / 2, 0) };
    const isShown = online && cluster.may(`/nodes/${node}`, 'Sys.Audit');
    const storages = cluster.storages
      .filter(({ name }) => cluster.may(`/storage/${name}`, 'Datastore.Audit'))
      .map(({ name: storage, content, shared, bytes }) => ({
        ...{
          id: `storage/${node}/${storage}`,
          type: 'storage',
          storage,
          node,
          content,
          shared: Number(shared),
        },
        status: online ? 'available' : 'unknown',
        ...(online && { maxdisk: bytes, disk: cluster.usedOn(node, storage) }),
      }));
    const status = online ? 'online' : 'offline';
    return [{ id: `node/${node}`, type: 'node', node, status, ...(isShown && used) }, ...storages];
  });
  const pools = cluster.pools
    .filter((pool) => cluster.may(`/pool/${pool}`, 'Pool.Audit'))
    .map((pool) => ({ id: `/pool/${pool}`, type: 'pool', pool }));
  return [...pools, ...vms, ...nodes];
}

function status({ cluster, entry }: Call) {
  cluster.check('/', 'Sys.Audit');
  const nodes = cluster.nodes.map(({ name, ip, online }) => ({
    ...{ type: 'node', id: `node/${name}`, name, ip },
    local: Number(name === entry),
    online: Number(name === entry || (online && cluster.node(entry).online)),
  }));
  if (nodes.length === 1) return nodes;
  const quorate = Number(cluster.hasQuorum(entry));
  return [{ type: 'cluster', id: 'cluster', name: cluster.name, nodes: nodes.length, quorate }, ...nodes];
}

/** It is the one list that no missing privilege shortens. */
function nextId({ cluster, given: { vmid } }: Call) {
  if (cluster.vms.has(Number(vmid))) throw badParameter('vmid', `VM ${vmid} already exists`);
  return vmid;
}

function permissions({ cluster, given: { path } }: Call) {
  const paths = path ? [path] : ['/', '/nodes', '/sdn', '/storage', '/vms', ...Object.keys(cluster.acl)];
  return Object.fromEntries(
    paths.map((each) => [each, Object.fromEntries(cluster.privilegesOn(each).map((name) => [name, 1]))]),
  );
}

function upload({ cluster, entry, at, given, file }: Call) {
  cluster.check(`/storage/${at.storage}`, 'Datastore.AllocateTemplate');
  if (!cluster.storage(at.storage).content.includes('iso')) {
    throw new Refusal(`storage '${at.storage}' does not support 'iso' content`);
  }
  if (!given.filename!.endsWith('.iso')) throw badParameter('filename', 'wrong file extension');
  const volid = `${at.storage}:iso/${given.filename!.replace(/[^\w.-]/g, '_')}`;
  // The task runs where the file has arrived, and not on the node that gets it.
  return cluster.fork(entry, 'imgcopy', '', async () => {
    const checksum = createHash(given['checksum-algorithm']!).update(file!).digest('hex');
    if (checksum !== given.checksum) throw new Refusal(`checksum mismatch: got '${checksum}'`);
    const madeFor = /"local-hostname":"([^"]+)"/.exec(file!.toString('latin1'))?.[1] ?? '';
    await cluster.play('imgcopy', madeFor);
    cluster.volumes.delete(cluster.volume(at.node, volid)!);
    cluster.addVolume(at.node, { volid, bytes: file!.length, data: file, madeFor });
  });
}

function content({ cluster, at, given }: Call) {
  if (!cluster.may(`/storage/${at.storage}`, 'Datastore.Audit')) {
    cluster.check(`/storage/${at.storage}`, 'Datastore.AllocateSpace');
    // That privilege opens the list, but shows no disk in it.
    if (given.content !== 'iso') return [];
  }
  return cluster
    .volumesOn(at.node, at.storage)
    .filter(({ volid }) => !given.content || volid.includes(':iso/') === (given.content === 'iso'))
    .filter(({ volid }) => !given.vmid || ownerOf(volid) === Number(given.vmid))
    .map(({ volid, bytes }) => ({ volid, size: bytes, format: volid.endsWith('.iso') ? 'iso' : 'raw' }));
}

/** A file that is not there is no error. */
function deleteVolume({ cluster, at }: Call) {
  if (storageOf(at.volume) !== at.storage) throw badParameter('volume', 'storage ID mismatch');
  cluster.check(`/storage/${at.storage}`, 'Datastore.Allocate');
  return cluster.fork(at.node, 'imgdel', at.storage, () =>
    cluster.volumes.delete(cluster.volume(at.node, at.volume)!),
  );
}

function taskAt({ cluster, at }: Call) {
  const task = cluster.tasks.get(at.upid);
  if (task?.node !== at.node) throw badParameter('upid', 'no such task');
  return task;
}

function vmAt({ cluster, at }: Call, privilege: string) {
  cluster.check(`/vms/${at.vmid}`, privilege);
  return cluster.load(at.node, Number(at.vmid));
}

/** A task reads the VM's file again once it has the lock. */
function vmTask(call: Call, type: string, work: (vm: Vm, task: Parameters<typeof qemu.start>[2]) => unknown) {
  const { cluster, at } = call;
  const id = Number(at.vmid);
  return cluster.fork(at.node, type, id, (task) =>
    cluster.locked(id, () => work(cluster.load(at.node, id), task)),
  );
}

const isHaManaged = ({ ha }: Vm) => ha !== undefined && ha !== 'ignored';

export const ROUTES = [
  route('GET /cluster/status', {}, status),
  route('GET /cluster/resources', { type: 'string' }, resources),
  route('GET /cluster/nextid', { vmid: 'integer' }, nextId),
  route('GET /cluster/options', {}, ({ cluster }) => ({
    'user-tag-access': { 'user-allow': cluster.tagAccess },
  })),
  route('GET /cluster/tasks', {}, ({ cluster }) =>
    [...cluster.tasks.values()].map(({ upid, node, type, id, starttime, exitstatus }) => ({
      ...{ upid, node, type, id, starttime, user: TOKEN_ID.split('!')[0], tokenid: TOKEN_ID.split('!')[1] },
      ...(exitstatus && { status: exitstatus, endtime: starttime }),
    })),
  ),
  route('GET /access/permissions', { path: 'string' }, permissions),
  route('GET /nodes/{node}/certificates/info', {}, ({ cluster, at }) => [
    { filename: 'pve-root-ca.pem', fingerprint: fingerprintOf(cluster.authority) },
    { filename: 'pve-ssl.pem', fingerprint: fingerprintOf(at.node) },
  ]),
  route('GET /nodes/{node}/network', { type: 'string' }, ({ cluster, at }) =>
    cluster
      .node(at.node)
      .bridges.filter((bridge) => cluster.may(`/sdn/zones/localnetwork/${bridge}`, 'SDN.Use'))
      .map((iface) => ({ iface, type: 'bridge' })),
  ),
  route('GET /nodes/{node}/tasks/{upid}/status', {}, (call) => {
    const { upid, exitstatus } = taskAt(call);
    return { upid, exitstatus, status: exitstatus ? 'stopped' : 'running' };
  }),
  route('GET /nodes/{node}/tasks/{upid}/log', { limit: 'integer' }, (call) =>
    taskAt(call).log.map((t, index) => ({ n: index + 1, t })),
  ),
  route(`GET ${STORAGE}/content`, { content: 'string', vmid: 'integer' }, content),
  route(`DELETE ${STORAGE}/content/{volume}`, {}, deleteVolume),
  route(
    `POST ${STORAGE}/upload`,
    { content: 'string!', filename: 'string!', checksum: 'string', 'checksum-algorithm': 'string' },
    upload,
  ),
  route('GET /nodes/{node}/qemu', {}, ({ cluster, at }) =>
    visible(cluster)
      .filter(({ node }) => node === at.node)
      .map(statusOf),
  ),
  route(`GET ${VM}/config`, { snapshot: 'string' }, (call) => {
    const vm = vmAt(call, 'VM.Audit');
    const config = call.given.snapshot ? qemu.snapshotOf(vm, call.given.snapshot) : vm.config;
    const isNumber = (key: string) => /^(cores|sockets|vcpus|balloon|onboot|protection|template)$/.test(key);
    const entries = Object.entries(config).map(([key, value]) => [
      key,
      isNumber(key) ? Number(value) : value,
    ]);
    return { ...Object.fromEntries(entries), digest: call.cluster.digestOf(vm) };
  }),
  route(`PUT ${VM}/config`, CONFIG, ({ cluster, at, given }) =>
    cluster.locked(Number(at.vmid), () => qemu.configure(cluster, at.node, Number(at.vmid), given)),
  ),
  route(`POST ${VM}/config`, CONFIG, (call) =>
    vmTask(call, 'qmconfig', ({ node, id }) => qemu.configure(call.cluster, node, id, call.given)),
  ),
  route(`GET ${VM}/snapshot`, {}, (call) => [
    ...Object.keys(vmAt(call, 'VM.Audit').snapshots ?? {}).map((name, snaptime) => ({ name, snaptime })),
    { name: 'current' },
  ]),
  route(`DELETE ${VM}/snapshot/{snapname}`, { force: 'boolean' }, (call) => {
    vmAt(call, 'VM.Snapshot');
    return vmTask(call, 'qmdelsnapshot', (vm) =>
      qemu.deleteSnapshot(call.cluster, vm, call.at.snapname, call.given),
    );
  }),
  route(`GET ${VM}/status/current`, {}, (call) => {
    const vm = vmAt(call, 'VM.Audit');
    const now = statusOf(vm);
    const ha = isHaManaged(vm) ? { managed: 1, state: vm.ha } : { managed: 0 };
    return { ...now, ha, qmpstatus: qemuStatusOf(vm) };
  }),
  route(`GET ${VM}/agent/network-get-interfaces`, {}, (call) => ({
    result: qemu.interfacesOf(call.cluster, vmAt(call, 'VM.GuestAgent.Audit')),
  })),
  route(
    `POST ${VM}/clone`,
    { newid: 'integer!', full: 'boolean', ...typed('string', 'name description pool storage target') },
    ({ cluster, at, given }) => qemu.clone(cluster, at.node, Number(at.vmid), given),
  ),
  route(`PUT ${VM}/resize`, { disk: 'string!', size: 'string!' }, (call) => {
    vmAt(call, 'VM.Config.Disk');
    return vmTask(call, 'resize', (vm) => qemu.resize(call.cluster, vm, call.given));
  }),
  route(`POST ${VM}/migrate`, { target: 'string!' }, (call) => {
    if (vmAt(call, 'VM.Migrate').startedAt) throw new Refusal("can't migrate running VM without --online");
    return vmTask(call, 'qmigrate', (vm) => qemu.migrate(call.cluster, vm, call.given.target!));
  }),
  route(`POST ${VM}/status/start`, {}, (call) => {
    const isManaged = isHaManaged(vmAt(call, 'VM.PowerMgmt'));
    return vmTask(call, isManaged ? 'hastart' : 'qmstart', (vm, task) => {
      if (isManaged) vm.ha = 'started';
      return qemu.start(call.cluster, vm, task);
    });
  }),
  route(`POST ${VM}/status/stop`, {}, (call) =>
    isHaManaged(vmAt(call, 'VM.PowerMgmt'))
      ? vmTask(call, 'hastop', (vm) => call.cluster.requestHaStop(vm))
      : vmTask(call, 'qmstop', (vm) => qemu.stop(call.cluster, vm)),
  ),
  route(`POST ${VM}/status/reboot`, { timeout: 'integer' }, (call) => {
    if (!vmAt(call, 'VM.PowerMgmt').startedAt) throw new Refusal(`VM ${call.at.vmid} not running`);
    return vmTask(call, 'qmreboot', (vm) => qemu.reboot(call.cluster, vm, call.given));
  }),
  route(`DELETE ${VM}`, { purge: 'boolean' }, (call) => {
    qemu.checkDestroy(vmAt(call, 'VM.Allocate'), call.given);
    return vmTask(call, 'qmdestroy', (vm, { log }) => qemu.destroy(call.cluster, vm, call.given, log));
  }),
];

function fingerprintOf(text: string) {
  return createHash('sha256').update(text).digest('hex').toUpperCase().match(/../g)!.join(':');
}
