import { setFlagsFromString } from 'node:v8';
import { messageOf } from '../../model/problem';
import { loadConfig } from '../../workers/config';
import { createLogger } from '../../workers/log';
import { type Role, Service } from '../../workers/service';
import { temporalTarget } from '../../workers/temporal';
import { Tenure } from '../tenure';
import { applyManifests } from './apply';
import { readManifests } from './manifests';
import { print, printError } from './output';
import { answer } from './report';

export interface ServeOptions {
  config?: string;
  apply?: string[];
}

/** Runs until Ctrl-C or SIGTERM, which stops the processes that it started. Machines keep running. */
export async function serve(role: Role, options: ServeOptions): Promise<never> {
  // With plenty of memory, V8 would let the heap grow to four times its live data. A lower limit than this
  // would have it collect all the time.
  setFlagsFromString('--heap-growing-percent=50');
  // Those collections would make it forget the code of a step that has not run for a few seconds, and compile it again.
  setFlagsFromString('--no-flush-bytecode');
  // The new objects are few, so it costs more to share them out among threads than to copy them.
  setFlagsFromString('--no-parallel-scavenge');
  // Optimising the HTTP client's parser, which is WebAssembly, takes 40 MB that the allocator does not give back.
  setFlagsFromString('--liftoff-only');
  // This reaches only the threads that start later. That of the workflows would keep 32 MB for new objects.
  setFlagsFromString('--max-semi-space-size=8');
  const config = await loadConfig(options.config);
  const manifests = options.apply && (await readManifests(options.apply));
  const log = createLogger({ besideProgress: manifests !== undefined });
  const service = new Service(config, await temporalTarget(config), log);

  const interrupted = untilInterrupted();
  try {
    const starting = service.start(role).then(() => true);
    if (await Promise.race([starting, interrupted])) {
      const { serving, target } = service;
      const addresses = {
        url: serving?.client.url,
        dashboardUrl: serving?.dashboardUrl,
        temporalUiUrl: target.uiUrl,
      };
      await answer({ role, ...addresses }, () => describe(service));
      if (manifests) {
        applyManifests(new Tenure(service.serving!.client), manifests, { wait: true, plain: true })
          .catch((error: unknown) => printError(messageOf(error)))
          .then(
            () => print('', ...describe(service), '', 'In another terminal, try: npx tenure get machines'),
            () => {},
          );
      }
      await Promise.race([interrupted, service.failure]);
    }
    log.info('Stopping; machines keep running');
  } catch (error) {
    await service.stop();
    // A part that has failed may have left timers behind, which would keep the process alive.
    setTimeout(() => process.exit(), 100).unref();
    throw error;
  }
  await service.stop();
  return process.exit(0);
}

function describe({ serving, target }: Service): string[] {
  return [
    ...(serving
      ? [
          `Tenure is ready at  ${serving.client.url}  (routes: ${serving.client.url}/openapi.json)`,
          `Dashboard           ${serving.dashboardUrl}`,
        ]
      : ['The Tenure worker is ready']),
    target.uiUrl ? `Temporal UI         ${target.uiUrl}` : `Temporal            ${target.connection.address}`,
  ];
}

/** Resolves at the first signal. A second signal, at least a second later, exits at once. */
function untilInterrupted(): Promise<false> {
  return new Promise((resolve) => {
    let firstAt: number | undefined;
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
      process.on(signal, () => {
        // Under npm one Ctrl-C arrives twice.
        if (Date.now() - (firstAt ??= Date.now()) > 1_000) process.exit(1);
        resolve(false);
      });
    }
  });
}
