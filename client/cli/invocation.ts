// What all the code of one command shares: the options that every command has, and what it has done so far.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { NamedContext } from './contexts/store';

export type DataFormat = 'json' | 'yaml';

/** Where a command acts: a service, or the configuration of one. */
export interface InstallationName {
  context?: string;
  url?: string;
  config?: string;
}

/** One thing that a command has done. `kind` is the word that commands take, such as `pool`. */
export interface ReportItem {
  kind: string;
  name: string;
  outcome: string;
  [detail: string]: unknown;
}

export interface Invocation {
  /** Set if standard output is to hold data, and nothing else. */
  format?: DataFormat;
  /** The context of `--context` or TENURE_CONTEXT. */
  context?: NamedContext;
  installation?: InstallationName;
  /** Set if it uses a session of `tenure login`. */
  hasSession?: boolean;
  hasNamedInstallation?: boolean;
  /** What is printed at the end, unless the command has printed data of its own. */
  report: { items: ReportItem[]; [field: string]: unknown };
  hasPrintedData?: boolean;
}

const storage = new AsyncLocalStorage<Invocation>();

export const invoke = <Result>(command: () => Result): Result =>
  storage.run({ report: { items: [] } }, command);

export const invocation = (): Invocation => storage.getStore() ?? { report: { items: [] } };
