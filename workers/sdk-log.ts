import { DefaultLogger, type LogEntry, makeTelemetryFilterString, Runtime } from '@temporalio/worker';
import { messageOf } from '../model/problem';
import type { Logger } from './log';

let sink: Logger | undefined;

/**
 * Sends the workflows' own lines to our log. Of the SDK's it keeps only what shows a fault in Tenure:
 * it would write a warning for every retry, and those stand on the machine instead.
 */
export function routeSdkLog(log: Logger): void {
  if (!sink) {
    Runtime.install({
      logger: new DefaultLogger('INFO', forward),
      shutdownSignals: [],
      telemetryOptions: {
        logging: { filter: makeTelemetryFilterString({ core: 'ERROR', other: 'ERROR' }), forward: {} },
      },
    });
  }
  sink = log;
}

function forward({ level, message, meta = {} }: LogEntry): void {
  const { sdkComponent, workflowId, error, namespace, taskQueue, runId, workflowType, ...fields } =
    meta as Record<string, unknown>;
  if (sdkComponent === 'workflow') sink?.info(fields, message);
  else if (level === 'ERROR' || /workflow task|activation/i.test(message)) {
    sink?.error({ workflowId, runId, error: error === undefined ? undefined : messageOf(error) }, message);
  } else sink?.debug({ namespace, taskQueue, workflowType, workflowId }, message);
}
