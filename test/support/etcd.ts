import { join } from 'node:path';
import { flags, kubernetesProgram } from './kubernetes';
import { Authority } from './pki';
import { Program } from './program';
import { eventually, until } from './waiting';

/** A real etcd cluster whose members come and go, each on a loopback address of its own, with kubeadm's ports and client TLS. */
export class Etcd {
  readonly ca: Authority;
  readonly client: ReturnType<Authority['issue']>;
  readonly processes = new Map<string, { address: string; program: Program }>();

  /** With `peers: 'https'`, the members also have kubeadm's TLS among themselves. */
  constructor(
    private readonly dir: string,
    private readonly options: { program?: string; peers?: 'https'; flags?: object } = {},
  ) {
    this.ca = new Authority(dir, 'etcd-ca');
    this.client = this.ca.issue('/CN=tenure');
  }

  get access() {
    return { ca: this.ca.cert, cert: this.client.cert, key: this.client.key };
  }

  dataDirOf(address: string) {
    return join(this.dir, `etcd-${address}`);
  }

  async ctl(args: string, addresses = this.addresses()) {
    const endpoints = addresses.map((address) => `https://${address}:2379`).join();
    const access = flags({
      endpoints,
      cacert: this.ca.certFile,
      cert: this.client.certFile,
      key: this.client.keyFile,
      'command-timeout': '3s',
    });
    const { status, stdout, stderr } = await new Program(kubernetesProgram('etcdctl'), [
      ...access,
      ...args.split(' '),
    ]).ended;
    if (status !== 0) throw new Error(stderr);
    return stdout;
  }

  members() {
    return eventually(async () =>
      (await this.ctl('member list'))
        .trim()
        .split('\n')
        .map((line) => {
          const [id, , name, peer] = line.split(', ');
          return { id: id!, name: name!, peer: peer! };
        }),
    );
  }

  async names() {
    return (await this.members()).map(({ name }) => name).sort();
  }

  /** Adds a learner, starts it and promotes it, as `kubeadm join --control-plane` does. The first member founds the cluster. */
  async join(name: string, address: string, { start = true } = {}) {
    const peer = `${this.options.peers ?? 'http'}://${address}:2380`;
    const first = this.processes.size === 0;
    if (!first) await eventually(() => this.ctl(`member add ${name} --learner --peer-urls=${peer}`));
    if (!start) return;
    const members = first
      ? [{ id: '', name, peer }]
      : await until(async () => {
          const listed = await this.members();
          return listed.some((member) => member.peer === peer) && listed;
        });
    const others = this.addresses();
    const { certFile, keyFile } = this.ca.issue('/CN=localhost', address, '127.0.0.1');
    const program = new Program(
      this.options.program ?? kubernetesProgram('etcd'),
      flags({
        name,
        'data-dir': this.dataDirOf(address),
        'listen-client-urls': `https://${address}:2379`,
        'advertise-client-urls': `https://${address}:2379`,
        'listen-peer-urls': peer,
        'initial-advertise-peer-urls': peer,
        'initial-cluster': members
          .map((member) => `${member.peer === peer ? name : member.name}=${member.peer}`)
          .join(),
        'initial-cluster-state': first ? 'new' : 'existing',
        'cert-file': certFile,
        'key-file': keyFile,
        'trusted-ca-file': this.ca.certFile,
        'client-cert-auth': true,
        ...(this.options.peers && {
          'peer-cert-file': certFile,
          'peer-key-file': keyFile,
          'peer-trusted-ca-file': this.ca.certFile,
          'peer-client-cert-auth': true,
        }),
        ...this.options.flags,
      }),
    );
    this.processes.set(name, { address, program });
    if (!first) {
      await eventually(() =>
        this.ctl(`member promote ${members.find((member) => member.peer === peer)!.id}`, others),
      );
    }
    await eventually(() => this.ctl('endpoint health', [address]));
  }

  /** Kills every member, and starts them again. */
  async restart() {
    await this.stop();
    for (const member of this.processes.values()) {
      const [command, ...args] = member.program.child.spawnargs;
      member.program = new Program(command!, args);
    }
    await eventually(() => this.ctl('endpoint health'));
  }

  /** Removes a member as an operator would by hand. */
  async remove(name: string) {
    const { id } = (await this.members()).find((member) => member.name === name)!;
    const others = this.addresses().filter((address) => address !== this.processes.get(name)?.address);
    await eventually(() => this.ctl(`member remove ${id}`, others));
  }

  async makeLeader(name: string) {
    const { id } = (await this.members()).find((member) => member.name === name)!;
    await eventually(() => this.ctl(`move-leader ${id}`));
  }

  signal(name: string, signal: NodeJS.Signals) {
    this.processes.get(name)?.program.child.kill(signal);
  }

  stop() {
    return Promise.all([...this.processes.values()].map(({ program }) => program.stop('SIGKILL')));
  }

  private addresses() {
    return [...this.processes.values()].filter(({ program }) => program.alive).map(({ address }) => address);
  }
}
