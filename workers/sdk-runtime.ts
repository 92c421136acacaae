import { DefaultLogger, type LogEntry, makeTelemetryFilterString, Runtime } from '@temporalio/worker';
import { sparePort } from '../io/ports';
import { messageOf } from '../model/problem';
import type { Logger } from './log';

let sink: Logger | undefined;
let exporter: Promise<string> | undefined;

/**
 * Sets up the SDK's runtime, once in a process. Returns a function that reads the SDK's metrics, which it serves only
 * over HTTP.
 */
export async function installRuntime(log: Logger): Promise<() => Promise<string>> {
  sink = log;
  const address = await (exporter ??= sparePort().then((port) => {
    const bindAddress = `127.0.0.1:${port}`;
    Runtime.install({
      logger: new DefaultLogger('INFO', forward),
      shutdownSignals: [],
      telemetryOptions: {
        logging: { filter: makeTelemetryFilterString({ core: 'ERROR', other: 'ERROR' }), forward: {} },
        metrics: {
          prometheus: {
            bindAddress,
            countersTotalSuffix: true,
            unitSuffix: true,
            useSecondsForDurations: true,
          },
        },
      },
    });
    return bindAddress;
  }));
  return async () => (await fetch(`http://${address}/metrics`)).text();
}

/**
 * Sends the workflows' log lines to Tenure's log. Of the SDK's own lines, it keeps only those that show a fault in
 * Tenure. The SDK would log a warning for every retry, which Tenure shows on the machine instead.
 */
function forward({ level, message, meta = {} }: LogEntry): void {
  const { sdkComponent, workflowId, error, namespace, taskQueue, runId, workflowType, ...fields } =
    meta as Record<string, unknown>;
  if (sdkComponent === 'workflow') sink?.info(fields, message);
  else if (level === 'ERROR' || /workflow task|activation/i.test(message)) {
    sink?.error({ workflowId, runId, error: error === undefined ? undefined : messageOf(error) }, message);
  } else sink?.debug({ namespace, taskQueue, workflowType, workflowId }, message);
}
