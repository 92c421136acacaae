import { DefaultLogger, type LogEntry, makeTelemetryFilterString, Runtime } from '@temporalio/worker';
import { sparePort } from '../io/ports';
import { messageOf } from '../model/problem';
import type { Logger } from './log';

let sink: Logger | undefined;
let exporter: Promise<string> | undefined;

/** Sets the SDK up, once in a process. Returns how to read its own metrics, which only it can serve. */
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
 * Sends the workflows' own lines to our log. Of the SDK's it keeps only what shows a fault in Tenure:
 * it would write a warning for every retry, and those stand on the machine instead.
 */
function forward({ level, message, meta = {} }: LogEntry): void {
  const { sdkComponent, workflowId, error, namespace, taskQueue, runId, workflowType, ...fields } =
    meta as Record<string, unknown>;
  if (sdkComponent === 'workflow') sink?.info(fields, message);
  else if (level === 'ERROR' || /workflow task|activation/i.test(message)) {
    sink?.error({ workflowId, runId, error: error === undefined ? undefined : messageOf(error) }, message);
  } else sink?.debug({ namespace, taskQueue, workflowType, workflowId }, message);
}
