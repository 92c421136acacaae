// What a host does with the script of an upgrade in place, or of a renewal.
import { kernel, NO_FRAME, SECOND } from '../../../kernel';
import type { World } from '../..';
import type { Host } from '../../host';

/** An install command that fails, and one that leaves a server which does not start. */
export const FAILING_INSTALL = 'apt-get install no-such-package';
export const BREAKING_INSTALL = 'install-broken-build {{version}}';

export class Jobs {
  /** What `job_progress` says of each. */
  private readonly states = new Map<string, string>();
  private running?: string;

  constructor(
    private readonly world: World,
    private readonly host: Host,
  ) {
    world.on(
      'hostStopped',
      (stopped) => stopped === host && this.end('the script was cut short, perhaps by a reboot'),
    );
    world.on('hostCleaned', (cleaned) => cleaned === host && this.end('done'));
  }

  progress(id: string) {
    return this.states.get(id) ?? (this.running ? 'running' : 'notStarted');
  }

  start(id: string, script: string) {
    if (this.progress(id) !== 'notStarted') return;
    const { world, host } = this;
    const version = /but the machine must run" '?([\w.+]+)/.exec(script)?.[1];
    this.states.set((this.running = id), 'running');
    world.tell(
      `${host} begins its ${version ? `upgrade to ${version}` : 'renewal'}`,
      host.name,
      host.tags?.name,
    );
    world.emit('hostUpgrading', host, version);
    const later = (next: () => void) =>
      kernel.after(kernel.random.spread(100, 5 * SECOND), () => this.running === id && next(), NO_FRAME);

    later(() => {
      if (script.includes(FAILING_INSTALL)) {
        host.output += 'E: Unable to locate package no-such-package\n';
        return this.end('the install command ended with status 100');
      }
      this.setApiServer(false);
      later(() => {
        if (script.includes(BREAKING_INSTALL.split(' ')[0]!)) {
          return this.end('the upgrade ended with status 1');
        }
        this.finish(id, version);
      });
    });
  }

  private setApiServer(isUp: boolean) {
    const server = this.world.controlPlanes.servers.get(this.host);
    if (!server) return;
    server.hasStarted = isUp;
    server.plane?.refresh();
  }

  private finish(id: string, version: string | undefined) {
    const { world, host } = this;
    const [kubelet, server] = [world.kubelets.get(host), world.controlPlanes.servers.get(host)];
    if (!kubelet) return this.end('the upgrade ended with status 1');
    const { api, distribution } = kubelet.cluster;
    if (version) kubelet.options.version = version;
    if (version && server) api.version = version;
    if (server && (!version || distribution === 'kubeadm')) server.certifiedAt = kernel.now;
    for (const { metadata, spec } of version ? [] : api.objects.list('pods')) {
      if (spec.nodeName !== kubelet.nodeName || !metadata.labels?.component) continue;
      api.objects.patch('pods', `kube-system/${metadata.name}`, {
        metadata: { labels: { 'tenure/renewed': id } },
      });
    }
    this.setApiServer(true);
    kubelet.report();
    this.end('done');
  }

  private end(state: string) {
    const { world, host, running } = this;
    if (!running) return;
    this.states.set(running, state);
    this.running = undefined;
    if (!host.isOn) this.setApiServer(true);
    world.tell(`the script of ${host} ends: ${state}`, host.name, host.tags?.name);
    world.emit('hostUpgradeEnded', host);
  }
}
