import type { Tenure } from '../tenure';
import { print, remark } from './output';
import { parseOne } from './resources';

export interface LogsCommandOptions {
  uid?: string;
  follow?: boolean;
}

export async function logs(
  tenure: Tenure,
  words: string[],
  { uid, follow }: LogsCommandOptions,
): Promise<void> {
  const { name } = parseOne(words, ['machine']);
  if (follow) {
    for await (const line of tenure.machines.followLogs(name, { uid })) print(line);
    return;
  }
  const text = await tenure.machines.logs(name, { uid });
  if (text) print(...text.replace(/\n$/, '').split('\n'));
  else remark(`Machine ${name} has no output: its instance has printed nothing, or it has none.`);
}
