// The state of a Proxmox VE 9 cluster: what pmxcfs holds, what runs, and the tasks. It follows pve-cluster, pve-common,
// pve-access-control and pve-ha-manager.
import { createHash, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

export const GIB = 2 ** 30;
export const TOKEN_ID = 'tenure@pve!tenure';
export const TOKEN = `${TOKEN_ID}=5d1c0f0e-8a4b-4c7e-9f21-3b6a7c9d2e10`;
/** The HA manager acts on a request in its next round. */
const HA_ROUND_MS = 300;

/** Perl's `die` is a 500. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly status = 500,
    readonly errors?: Record<string, string>,
  ) {
    super(message);
  }
}

export const badParameter = (name: string, message: string) =>
  new Refusal('Parameter verification failed.', 400, { [name]: message });

export interface Node {
  name: string;
  ip: string;
  memory: number;
  online: boolean;
  bridges: string[];
}

export interface Storage {
  name: string;
  content: string;
  shared: boolean;
  bytes: number;
  /** Whether it can make linked clones. */
  isThin: boolean;
}

export interface Volume {
  volid: string;
  /** It has none on shared storage. */
  node?: string;
  bytes: number;
  data?: Buffer;
  /** The name of the VM for which it was made. Only tests read it. */
  madeFor: string;
}

export interface Vm {
  id: number;
  node: string;
  config: Record<string, string>;
  /** Set while QEMU runs. */
  startedAt?: number;
  isPaused?: boolean;
  pool?: string;
  /** The state of its HA resource. */
  ha?: string;
  /** The configuration as it was at each snapshot. */
  snapshots?: Record<string, Record<string, string>>;
}

export interface Task {
  upid: string;
  node: string;
  type: string;
  id: string;
  starttime: number;
  log: string[];
  exitstatus?: string;
}

/** What happens to the VMs of one name. */
export interface Behaviour {
  /** A task of this type waits for the promise, while it holds its lock. */
  holds?: Record<string, Promise<void>>;
  /** The next tasks of this type end with these errors. */
  failures?: Record<string, string[]>;
  /** What QEMU prints as it fails to start. */
  qemuSays?: string;
  hasNoAgent?: boolean;
  /** How long its guest takes to shut down for a reboot. */
  shutdownSeconds?: number;
  /** Its storage cannot free its disks. */
  hasBusyDisks?: boolean;
}

export const storageOf = (volid: string) => volid.split(':')[0]!;
export const ownerOf = (volid: string) => Number(/(?:vm|base)-(\d+)-[^/]+$/.exec(volid)?.[1]);

export class Cluster {
  name = 'lab';
  readonly authority = randomUUID();
  readonly nodes: Node[] = [1, 2, 3].map((number) => ({
    name: `pve${number}`,
    ip: '127.0.0.1',
    memory: 256 * GIB,
    online: true,
    bridges: ['vmbr0', 'vmbr1'],
  }));
  readonly storages: Storage[] = [
    { name: 'local', content: 'iso,vztmpl,backup', shared: false, bytes: 100 * GIB, isThin: false },
    { name: 'local-lvm', content: 'images,rootdir', shared: false, bytes: 4_000 * GIB, isThin: true },
    { name: 'ceph', content: 'images', shared: true, bytes: 40_000 * GIB, isThin: true },
    { name: 'san', content: 'images', shared: true, bytes: 4_000 * GIB, isThin: false },
    { name: 'tenure', content: 'iso', shared: true, bytes: 100 * GIB, isThin: false },
  ];
  readonly pools = ['kubernetes'];
  readonly vms = new Map<number, Vm>();
  readonly volumes = new Set<Volume>();
  readonly tasks = new Map<string, Task>();
  /** The token's privileges. Those of the deepest path count, and a pool adds its own for its VMs. */
  acl: Record<string, string[]> = {};
  /** Who may set tags, as `user-tag-access` in the datacenter's options says. */
  tagAccess = 'free';
  readonly behaviours = new Map<string, Behaviour>();
  /** The name of the VM at each boot. */
  readonly boots: string[] = [];
  private readonly locks = new Map<number, Promise<unknown>>();

  /** A node that is offline to the others is alone in its own view. */
  hasQuorum(node: string) {
    return this.node(node).online && this.nodes.filter(({ online }) => online).length > this.nodes.length / 2;
  }

  node(name: string) {
    const node = this.nodes.find((each) => each.name === name);
    if (!node) throw new Refusal(`no such cluster node '${name}'`);
    return node;
  }

  storage(name: string) {
    const storage = this.storages.find((each) => each.name === name);
    if (!storage) throw new Refusal(`storage '${name}' does not exist`);
    return storage;
  }

  /** A node reads only the files of its own VMs. */
  load(node: string, id: number) {
    const vm = this.vms.get(id);
    if (vm?.node === node) return vm;
    throw new Refusal(`Configuration file 'nodes/${node}/qemu-server/${id}.conf' does not exist`);
  }

  digestOf({ config }: Vm) {
    return createHash('sha1').update(JSON.stringify(config)).digest('hex');
  }

  behaviourOf(name = ''): Behaviour {
    return [...this.behaviours].find(([start]) => name.startsWith(start))?.[1] ?? {};
  }

  /** Waits and fails as a test has planned it for this task. */
  async play(type: string, name: string | undefined) {
    const { holds, failures } = this.behaviourOf(name);
    await holds?.[type];
    const failure = failures?.[type]?.shift();
    if (failure) throw new Refusal(failure);
  }

  privilegesOn(path: string): string[] {
    const pool = /^\/vms\/(\d+)$/.test(path) && this.vms.get(Number(path.slice(5)))?.pool;
    let deepest = path;
    while (deepest !== '/' && !this.acl[deepest]) deepest = deepest.replace(/\/[^/]*$/, '') || '/';
    const own = this.acl[deepest] ?? [];
    // An empty list stands for the role NoAccess, which no pool overrides.
    return own.length > 0 && pool ? [...own, ...(this.acl[`/pool/${pool}`] ?? [])] : own;
  }

  may(path: string, privilege: string) {
    return this.privilegesOn(path).includes(privilege);
  }

  check(path: string, ...privileges: string[]) {
    const missing = privileges.find((privilege) => !this.may(path, privilege));
    if (missing) throw new Refusal(`Permission check failed (${path}, ${missing})`, 403);
  }

  volumesOn(node: string, storage: string) {
    return [...this.volumes].filter(
      (volume) => storageOf(volume.volid) === storage && (volume.node ?? node) === node,
    );
  }

  volume(node: string, volid: string) {
    return this.volumesOn(node, storageOf(volid)).find((volume) => volume.volid === volid);
  }

  usedOn(node: string, storage: string) {
    return this.volumesOn(node, storage).reduce((sum, { bytes }) => sum + bytes, 0);
  }

  addVolume(node: string, volume: Volume) {
    const storage = this.storage(storageOf(volume.volid));
    const free = storage.bytes - this.usedOn(node, storage.name);
    if (volume.bytes > free) throw new Refusal(`not enough free space (${free} < ${volume.bytes})`);
    const added = { ...volume, node: storage.shared ? undefined : node };
    this.volumes.add(added);
    return added;
  }

  free(node: string, volid: string) {
    const volume = this.volume(node, volid);
    if (!volume) throw new Refusal(`no such logical volume ${volid}`);
    if (this.behaviourOf(volume.madeFor).hasBusyDisks) throw new Refusal(`volume ${volid} is still in use`);
    this.volumes.delete(volume);
  }

  /** The lock on a VM's file, which makes its tasks run one after another. */
  locked<Result>(id: number, work: () => Result | Promise<Result>) {
    const result = (this.locks.get(id) ?? Promise.resolve()).then(work);
    this.locks.set(
      id,
      result.catch(() => {}),
    );
    return result;
  }

  /** The answer comes before the work begins. */
  fork(node: string, type: string, id: number | string, work: (task: Task) => unknown) {
    const starttime = Math.floor(Date.now() / 1_000);
    const numbers = [this.tasks.size, 1, starttime].map((each) => each.toString(16).padStart(8, '0'));
    const upid = `UPID:${node}:${numbers.join(':').toUpperCase()}:${type}:${id}:${TOKEN_ID}:`;
    const task: Task = { upid, node, type, id: String(id), starttime, log: [] };
    this.tasks.set(upid, task);
    void sleep(5)
      .then(() => work(task))
      .then(
        () => {
          const warnings = task.log.filter((line) => line.startsWith('WARN: ')).length;
          task.exitstatus = warnings > 0 ? `WARNINGS: ${warnings}` : 'OK';
          task.log.push(`TASK ${task.exitstatus}`);
        },
        (error: Error) => task.log.push(`TASK ERROR: ${(task.exitstatus = error.message)}`),
      );
    return upid;
  }

  boot(vm: Vm) {
    vm.startedAt = Date.now();
    this.boots.push(vm.config.name!);
  }

  /** Switches the VM off. HA starts it again, unless HA itself was asked to stop it. */
  powerOff(vm: Vm) {
    vm.startedAt = vm.isPaused = undefined;
    if (vm.ha !== 'started') return;
    void sleep(10 * HA_ROUND_MS).then(() => vm.ha === 'started' && !vm.startedAt && this.boot(vm));
  }

  requestHaStop(vm: Vm) {
    if (vm.ha === 'error') {
      throw new Refusal(`command 'ha-manager crm-command stop vm:${vm.id} 0' failed: exit code 255`);
    }
    vm.ha = 'request_stop';
    void sleep(HA_ROUND_MS).then(() => Object.assign(vm, { ha: 'stopped', startedAt: undefined }));
  }
}
