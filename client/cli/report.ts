// What a command says about its work: a line for people, and with `-o json` one document for programs.
import { messageOf, TenureError } from '../../model/problem';
import { invocation, type ReportItem } from './invocation';
import { print, printData, remark } from './output';

/** Adds an item to the report. What is said later about the same thing is added to its item. */
export function report(item: ReportItem): void {
  const { items } = invocation().report;
  const earlier = items.find(({ kind, name }) => kind === item.kind && name === item.name);
  if (earlier) Object.assign(earlier, item);
  else items.push(item);
}

/** Prints a line such as `pool/web scaled`, and reports the same. */
export function done(kind: string, name: string, outcome: string, details: object = {}): void {
  print(`${kind}/${name} ${outcome}`);
  report({ kind, name, outcome, ...details });
}

/** Adds fields about the whole command to the report. */
export function summarize(fields: object): void {
  Object.assign(invocation().report, fields);
}

/** The result of a command that only reads: the data with `-o json`, and otherwise the lines. */
export async function answer(data: object, lines: () => string[]): Promise<void> {
  const { format } = invocation();
  return format ? printData(format, data) : print(...lines());
}

/** Says once which installation the command changes. It comes before the first change, and before any question. */
export function nameInstallation(): void {
  const current = invocation();
  if (!current.installation || current.hasNamedInstallation) return;
  current.hasNamedInstallation = true;
  const { context, url, config } = current.installation;
  remark(`Installation: ${context ? `${context} (${url ?? config})` : (url ?? config)}`);
}

/** A command that has failed halfway still reports what it has done. */
export async function printReport(failure?: unknown): Promise<void> {
  const { format, installation, report, hasPrintedData } = invocation();
  if (!format || hasPrintedData) return;
  const error = failure && {
    message: messageOf(failure),
    status: failure instanceof TenureError ? failure.status : undefined,
  };
  await printData(format, { installation, ...report, error });
}
