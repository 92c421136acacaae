import type { AddressInfo } from 'node:net';
import type { Store } from '../../store';
import type { Config } from '../../workers/config';
import { adminToken, lockDataFolder, newToken } from '../../workers/data-folder';
import { EmbeddedTemporal } from '../../workers/embedded-temporal';
import type { Logger } from '../../workers/log';
import { assertPortFree } from '../../workers/ports';
import { connect, extendRetention, type TemporalTarget, temporalTarget } from '../../workers/temporal';
import { findTemporal } from '../../workers/temporal-binary';
import type { ClientOptions } from '../http';
import { announceService } from './discovery';

export type Role = 'serve' | 'api' | 'worker';

/** The parts of a process: started in order, and stopped in reverse. */
export class Service {
  readonly target: TemporalTarget;
  /** How to reach the API, once it listens. */
  access?: ClientOptions;
  /** Rejects if a part dies. */
  failure = new Promise<void>(() => {});
  private readonly stops: (() => unknown)[] = [];

  constructor(
    private readonly config: Config,
    private readonly log: Logger,
  ) {
    this.target = temporalTarget(config);
  }

  async start(role: Role): Promise<void> {
    const { config, target, log, stops } = this;
    if (role === 'serve') stops.push(await lockDataFolder(config.dataDir));
    if (role !== 'worker') await assertPortFree(config.listen.host, config.listen.port, 'listen');

    const embedded = role === 'serve' && target.embedded ? await this.spawnTemporal() : undefined;
    // The heavy modules load while Temporal starts.
    const [{ Store }, { registerSearchAttributes }, workers] = await Promise.all([
      import('../../store'),
      import('../../store/namespace'),
      role === 'api' ? undefined : import('../../workers/worker'),
      role === 'worker' ? undefined : import('../api/server'),
      embedded?.serving,
    ]);

    const client = await connect(target);
    stops.push(() => client.connection.close());
    if (embedded) await extendRetention(client);
    await registerSearchAttributes(client);
    const store = new Store(client);

    if (workers) {
      const worker = await workers.startWorker({ config, target, store, log });
      this.failure = worker.ended;
      stops.push(() => worker.stop());
    }
    if (role !== 'worker') await this.listen(store);
  }

  async stop(): Promise<void> {
    for (const stop of this.stops.splice(0).reverse()) {
      await Promise.resolve()
        .then(stop)
        .catch(() => {});
    }
  }

  private async spawnTemporal(): Promise<{ serving: Promise<void> }> {
    const { config, log } = this;
    const binary = await findTemporal({
      setting: config.temporal.binary,
      announce: (message) => log.info(message),
    });
    const temporal = new EmbeddedTemporal({
      ...config.temporal,
      binary,
      dataDir: config.dataDir,
      namespace: this.target.namespace,
      log,
    });
    this.stops.push(() => temporal.stop());
    return temporal.spawn();
  }

  private async listen(store: Store): Promise<void> {
    const { config } = this;
    const [{ Admission }, { Backend }, { createApi }] = await Promise.all([
      import('../../activities/admission'),
      import('../api/backend'),
      import('../api/server'),
    ]);
    const token = newToken();
    const backend = new Backend(store, new Admission(config.providers, config.secrets), this.target);
    const api = await createApi(backend, [await adminToken(config.dataDir), token], this.log);
    this.stops.push(() => api.close());
    await api.listen(config.listen);

    const { address, port } = api.server.address() as AddressInfo;
    const host = { '0.0.0.0': '127.0.0.1', '::': '::1' }[address] ?? address;
    this.access = { url: `http://${host.includes(':') ? `[${host}]` : host}:${port}`, token };
    this.stops.push(announceService(config.dataDir, this.access));
  }
}
