import { systemClock } from '../io/clock';
import { assertPortFree } from '../io/ports';
import { ProcessFile } from '../io/process-file';
import { FolderStore } from '../io/snapshots/folder';
import { sealPlainSnapshots } from '../io/snapshots/sealed';
import { messageOf } from '../model/problem';
import type { TemporalTarget } from '../store/target';
import type { Serving } from './api';
import type { Config } from './config';
import type { Role } from './config-changes';
import { lockDataFolder } from './data-folder';
import { keepDataFolderPrivate } from './data-folder-modes';
import { spawnEmbeddedTemporal } from './embedded';
import { openInstallation, watchInstallation } from './installation';
import { LiveConfig } from './live-config';
import type { Logger } from './log';
import type { ProcessParts } from './parts';
import { renewStartMark } from './start-mark';
import { connect, extendRetention } from './temporal';

export type { Role };

/** The parts of a process: started in order, and stopped in reverse. */
export class Service {
  /** How to reach the API, once it listens. */
  serving?: Serving;
  /** Rejects if a part dies, or if the installation moves. */
  failure = new Promise<void>(() => {});
  private readonly stops: (() => unknown)[] = [];

  constructor(
    private readonly config: Config,
    readonly target: TemporalTarget,
    private readonly log: Logger,
  ) {}

  async start(role: Role): Promise<void> {
    const { config, target, log, stops } = this;
    const live = await LiveConfig.open(config, role, log);
    if (role === 'serve') stops.push(await lockDataFolder(config.dataDir));
    else await keepDataFolderPrivate(config.dataDir);
    if (role !== 'worker') await assertPortFree(config.listen.host, config.listen.port, 'listen');

    const embedded =
      role === 'serve' && target.embedded
        ? await spawnEmbeddedTemporal(config, target.namespace, log, stops)
        : undefined;
    // The heavy modules load while Temporal starts.
    const [{ Store }, { registerSearchAttributes }, { Metrics }, sealing, workers, listeners] =
      await Promise.all([
        import('../store'),
        import('../store/namespace'),
        import('./metrics'),
        import('./sealing'),
        role === 'api' ? undefined : import('./worker'),
        role === 'worker' && !config.workerListen ? undefined : import('./api'),
        embedded?.serving,
      ]);

    const client = await connect(target);
    stops.push(() => client.connection.close());
    if (embedded) await extendRetention(client);
    await registerSearchAttributes(client, systemClock);
    const { describeRetired, sealingFor, takeUpKeys } = sealing;
    const store = new Store(client, sealingFor(config, role === 'serve'), systemClock);
    for (const note of describeRetired(config, await takeUpKeys(config, store.keys))) log.info(note);
    const installation = await openInstallation(client, config.installation);
    const parts = {
      config,
      live,
      target,
      log,
      store,
      metrics: new Metrics(),
    };
    if (embedded) await renewStartMark(parts.store, installation, config.dataDir);

    this.reportConfiguration(parts, role);
    const worker = await workers?.startWorker(parts);
    if (worker) stops.push(() => worker.stop());
    if (role !== 'worker') this.serving = await listeners!.serveApi(parts, stops, worker);
    else await listeners?.serveProbes(parts, worker!, stops);

    const stopping = new AbortController();
    const following = live.follow(stopping.signal);
    if (worker) {
      const keyOf = async (): Promise<Buffer> => (await store.keys.sealing()).keys[0]!;
      sealPlainSnapshots(new FolderStore(config.snapshotsDir), keyOf, stopping.signal).catch(
        (error: unknown) =>
          log.warn(`Could not seal the snapshots of an earlier release: ${messageOf(error)}`),
      );
    }
    stops.push(
      () => following,
      () => stopping.abort(),
    );
    this.failure = Promise.race([
      watchInstallation(client, installation, stopping.signal),
      worker?.ended ?? this.failure,
    ]);
  }

  async stop(): Promise<void> {
    for (const stop of this.stops.splice(0).reverse()) {
      await Promise.resolve()
        .then(stop)
        .catch(() => {});
    }
  }

  private reportConfiguration({ config: { dataDir }, live, metrics }: ProcessParts, role: Role): void {
    const processFile = new ProcessFile();
    const report = (): void => {
      metrics.configurationRead(live.status);
      processFile.write({ role, dataDir, configuration: live.status });
    };
    report();
    live.listeners.push(report);
    this.stops.push(() => processFile.remove());
  }
}
