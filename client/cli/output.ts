import { ageOf } from '../../model/duration';
import { BEYOND_JSON, escaped, printable } from '../../model/text';
import { invocation } from './invocation';

/** Prints lines for people. With `-o json` they go to standard error, so that standard output can be parsed. */
export function print(...lines: string[]): void {
  (invocation().format ? process.stderr : process.stdout).write(
    lines.map((line) => `${printable(line)}\n`).join(''),
  );
}

/** Prints to standard error. It is for anything that is not the command's result. */
export function remark(line: string): void {
  process.stderr.write(`${printable(line)}\n`);
}

export function printError(message: string): void {
  for (const line of message.split('\n')) remark(`error: ${line}`);
}

/** Aligns rows into columns, which only ever widen, so that rows printed later line up with earlier ones. */
export class Table {
  private readonly widths: number[] = [];

  format(rows: string[][]): string[] {
    const cells = rows.map((row) => row.map(printable));
    for (const row of cells) {
      row.forEach((cell, column) => (this.widths[column] = Math.max(this.widths[column] ?? 0, cell.length)));
    }
    return cells.map((row) =>
      row
        .map((cell, column) => cell.padEnd(this.widths[column]!))
        .join('   ')
        .trimEnd(),
    );
  }
}

export const age = (timestamp: string): string => ageOf(timestamp, Date.now());

export async function printData(format: 'json' | 'yaml', data: unknown): Promise<void> {
  invocation().hasPrintedData = true;
  const text =
    format === 'json'
      ? `${JSON.stringify(data, null, 2)}\n`
      : (await import('../../model/manifests/documents')).writeYaml(data);
  process.stdout.write(text.replace(BEYOND_JSON, escaped));
}
