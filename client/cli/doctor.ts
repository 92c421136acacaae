import { resolve } from 'node:path';
import { systemClock } from '../../io/clock';
import { withTimeout } from '../../io/timeout';
import type { ConfigurationStatus } from '../../model/installation/configuration';
import { DEFAULT_FILE, loadConfig } from '../../workers/config';
import { diagnose, type Finding } from '../../workers/doctor';
import { runningConfigFindings } from '../../workers/running-config';
import { Tenure } from '../tenure';
import { findService } from './discovery';
import { print, remark, Table } from './output';
import { summarize } from './report';

const SERVICE_PATIENCE_MS = 5_000;

export async function doctor(options: { config?: string }): Promise<void> {
  const file = resolve(options.config ?? DEFAULT_FILE);
  // A service that does not answer has no configuration to compare, and doctor is often run before the first start.
  const askService = (): Promise<ConfigurationStatus | undefined> =>
    findService(options.config)
      .then((service) =>
        withTimeout(new Tenure(service).installation.get(), SERVICE_PATIENCE_MS, systemClock),
      )
      .then(
        // A draft beside the file that is in use names the same data folder, and so finds the same service.
        ({ configuration }) =>
          process.env.TENURE_URL || configuration?.file === file ? configuration : undefined,
        () => undefined,
      );
  const running = (digest?: string): Promise<Finding[]> => runningConfigFindings(file, digest, askService);

  const config = await loadConfig(options.config).catch(async (error: unknown) => {
    report(await running());
    throw error;
  });
  const findings = (await Promise.all([diagnose(config, remark), running(config.digest)])).flat();
  report(findings);
  if (findings.some(({ ok }) => !ok)) process.exitCode = 1;
}

function report(findings: Finding[]): void {
  summarize({ items: findings });
  if (findings.length === 0) return;
  print(
    ...new Table().format(
      findings.map(({ ok, warning, subject, message }) => [
        warning ? 'WARNING' : ok ? 'ok' : 'FAILED',
        subject,
        message,
      ]),
    ),
  );
}
