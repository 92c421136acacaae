import { type ChildProcess, execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { freePort } from './ports';
import { Program } from './program';

const NAMESPACES = ['--mount', '--pid', '--net', '--uts', '--ipc'];

export const HOSTS_MISSING =
  (process.getuid?.() !== 0 && 'root, to make test hosts') ||
  (['sbin/sshd', 'bin/sudo', 'sbin/iptables', 'bin/pgrep', 'bin/ip'].some(
    (program) => !existsSync(`/usr/${program}`),
  ) &&
    "Debian's openssh-server, sudo, iptables, procps and iproute2") ||
  (spawnSync('unshare', [...NAMESPACES, '--fork', 'true']).status !== 0 && 'the right to make namespaces');

/** Shell commands that a kind of host adds to its boot. */
export interface Boot {
  /** They run in the host's root folder, before that becomes the root. */
  mounts: string;
  services: string;
  /** The folder of stand-ins that becomes its /usr/local/bin, if not that of a node. */
  standIns?: string;
}

const NODE: Boot = {
  mounts: 'mount -t proc -o ro proc proc',
  services: 'for unit in $(ls /etc/systemd/enabled); do systemctl start $unit; done',
};

/** Runs as the first process of the new namespaces. After it, nothing of the machine is in reach but its programs, read-only. */
const bootScript = ({ mounts, services }: Boot) => `
set -e
mount --bind "$1" "$1"
cd "$1"
mount --bind -o ro /usr usr
mount --bind -o ro "$2" usr/local/bin
${mounts}
mount -t tmpfs tmpfs run
for device in null zero random urandom tty; do touch dev/$device; mount --bind /dev/$device dev/$device; done
pivot_root . old
cd /
umount -l /old
mkdir /run/sshd /run/units /run/bin
hostname localhost
ip link set lo up
${services}
echo booted
read -r _`;

export function newSshKey(file: string) {
  execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', file]);
  return { privateKey: readFileSync(file, 'utf8'), publicKey: readFileSync(`${file}.pub`, 'utf8') };
}

/**
 * A host with its own root folder and its own mount, PID and network namespaces, on which it is safe to clean up.
 * A port on loopback leads to Debian's sshd inside it, one process for each connection.
 */
export class TestHost {
  readonly root = mkdtempSync(join(tmpdir(), 'tenure-host-'));
  readonly hostKey: string;
  port = 0;
  private machine?: { unshare: ChildProcess; init: string };
  private readonly sockets = new Set<Socket>();
  private readonly servers: Server[] = [];

  protected constructor(
    authorizedKey: string,
    private readonly boot = NODE,
  ) {
    chmodSync(this.root, 0o755);
    for (const folder of 'usr proc run dev old tmp srv root var/lib etc/ssh etc/systemd/enabled'.split(' ')) {
      mkdirSync(join(this.root, folder), { recursive: true });
    }
    for (const link of ['bin', 'sbin', 'lib', 'lib64']) symlinkSync(`usr/${link}`, join(this.root, link));
    cpSync('/etc/alternatives', join(this.root, 'etc/alternatives'), {
      recursive: true,
      verbatimSymlinks: true,
    });
    this.set('/etc/tenure-test-host', '');
    this.set(
      '/etc/passwd',
      'root:*:0:0::/root:/bin/sh\nsshd:*:100:100::/run/sshd:/bin/false\nops:*:1000:1000::/tmp:/bin/sh\nguest:*:1001:1001::/tmp:/bin/sh\n',
    );
    this.set('/etc/group', 'root:x:0:\n');
    this.set('/etc/hosts', '127.0.0.1 localhost\n');
    this.set('/etc/sudoers', 'ops ALL=(ALL) NOPASSWD: ALL\n');
    this.set(
      '/etc/pam.d/other',
      ['auth', 'account', 'session'].map((kind) => `${kind} required pam_permit.so\n`).join(''),
    );
    this.set('/etc/ssh/authorized', authorizedKey);
    this.set(
      '/etc/ssh/sshd_config',
      'HostKey /etc/ssh/host\nAuthorizedKeysFile /etc/ssh/authorized\nUsePAM no\n',
    );
    this.hostKey = newSshKey(join(this.root, 'etc/ssh/host')).publicKey;
  }

  static start(authorizedKey: string) {
    return new TestHost(authorizedKey).install();
  }

  protected async install() {
    this.port = await this.expose(() => ['/usr/sbin/sshd', '-i']);
    await this.powerOn();
    return this;
  }

  /** Returns a port on loopback, where each connection leads to a new process inside the host. */
  async expose(command: () => string[], given?: number) {
    const [port, server] = [
      given ?? (await freePort()),
      createServer((socket) => this.serve(socket, command())),
    ];
    this.servers.push(server);
    await once(server.listen(port, '127.0.0.1'), 'listening');
    return port;
  }

  /** Makes a port on this computer's loopback reachable inside the host, through a socket in the host's folder. */
  async reach(port: number, { at = '127.0.0.1', as = port } = {}) {
    const server = createServer((inside) => {
      const outside = connect(port, '127.0.0.1').setNoDelay();
      for (const [from, to] of [
        [inside, outside],
        [outside, inside],
      ] as const) {
        from.on('error', () => to.destroy()).pipe(to);
      }
    });
    this.servers.push(server);
    await once(server.listen(join(this.root, `srv/${port}.sock`)), 'listening');
    await this.run(
      `setsid -f socat TCP-LISTEN:${as},bind=${at},fork,nodelay UNIX-CONNECT:/srv/${port}.sock >/dev/null 2>&1`,
    );
  }

  /** The ID of its first process, as this computer sees it. */
  get pid() {
    return this.machine!.init;
  }

  /** Starts a program of this computer's, with its files, in the host's network. */
  spawnInNetwork(command: string[], options: ConstructorParameters<typeof Program>[2] = {}) {
    return new Program('nsenter', ['--target', this.pid, '--net', ...command], options);
  }

  get(path: string) {
    return existsSync(join(this.root, path)) ? readFileSync(join(this.root, path), 'utf8') : undefined;
  }

  set(path: string, content: string | Buffer) {
    mkdirSync(dirname(join(this.root, path)), { recursive: true });
    writeFileSync(join(this.root, path), content);
  }

  remove(path: string) {
    rmSync(join(this.root, path), { recursive: true });
  }

  /** A file below /run, which exists only while the host is on. */
  runFile(path: string) {
    const file = this.machine && `/proc/${this.machine.init}/root/run/${path}`;
    return file && existsSync(file) ? readFileSync(file, 'utf8') : undefined;
  }

  isActive(unit: string) {
    return Boolean(this.machine) && existsSync(`/proc/${this.machine!.init}/root/run/units/${unit}`);
  }

  async powerOn() {
    const args = [
      ...NAMESPACES,
      '--fork',
      '--kill-child',
      'bash',
      '--norc',
      '-c',
      bootScript(this.boot),
      'init',
      this.root,
      this.boot.standIns ?? join(__dirname, '../stand-ins/node/bin'),
    ];
    const unshare = spawn('unshare', args, { env: ENV, stdio: ['pipe', 'pipe', 'inherit'] });
    const [booted] = await Promise.race([once(unshare.stdout, 'data'), once(unshare, 'exit')]);
    if (String(booted) !== 'booted\n') throw new Error('The test host did not boot.');
    this.machine = {
      unshare,
      init: execFileSync('pgrep', ['-P', String(unshare.pid)], { encoding: 'utf8' }).trim(),
    };
  }

  async powerOff() {
    const { machine } = this;
    this.machine = undefined;
    this.dropConnections();
    machine?.unshare.stdin!.end();
    if (machine) await once(machine.unshare, 'exit');
  }

  dropConnections() {
    for (const socket of this.sockets) socket.destroy();
  }

  /** Runs a command inside the host, and returns what it prints. */
  async run(command: string) {
    return (await new Program('nsenter', this.inside('sh', '-c', command), { env: ENV }).ended).stdout;
  }

  async stop() {
    await this.powerOff();
    for (const server of this.servers) server.close();
    rmSync(this.root, { recursive: true });
  }

  private inside(...command: string[]) {
    return ['--target', this.machine!.init, ...NAMESPACES, '--root', '--wd', ...command];
  }

  private serve(socket: Socket, command: string[]) {
    socket.on('error', () => {});
    if (!this.machine) return void socket.resetAndDestroy();
    const child = spawn('nsenter', this.inside(...command), {
      env: ENV,
      stdio: ['pipe', 'pipe', 'ignore'],
    });
    this.sockets.add(socket);
    socket.on('close', () => {
      this.sockets.delete(socket);
      child.stdin.destroy();
    });
    socket.pipe(child.stdin.on('error', () => {}));
    child.stdout.pipe(socket);
  }
}

const ENV = { PATH: '/usr/local/bin:/usr/sbin:/usr/bin' };
