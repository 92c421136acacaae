import { type Logger, pino } from 'pino';
import pretty from 'pino-pretty';

export type { Logger };

/** Logs to standard error: readable lines on a terminal, and JSON anywhere else. */
export function createLogger(): Logger {
  const options = { level: process.env.TENURE_LOG_LEVEL?.toLowerCase() ?? 'info', base: undefined };
  return process.stderr.isTTY
    ? pino(options, pretty({ destination: 2, sync: true, singleLine: true, translateTime: 'SYS:HH:MM:ss' }))
    : pino(options, pino.destination({ fd: 2, sync: true }));
}
