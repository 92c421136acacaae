import { ROLLOUT, type RolloutAction } from '../../model/kinds/operations';
import { TenureError } from '../../model/problem';
import type { Tenure } from '../tenure';
import { followPool } from './follow';
import { remark, Table } from './output';
import { answer, done, report } from './report';
import { parseOne } from './resources';

export interface PoolCommandOptions {
  uid?: string;
  now?: boolean;
  wait?: boolean;
  timeout?: number;
}

export async function scale(
  tenure: Tenure,
  words: string[],
  options: PoolCommandOptions & { replicas: string },
): Promise<void> {
  const { name } = parseOne(withKind(words), ['pool']);
  if (!/^-?\d+$/.test(options.replicas)) throw new TenureError(400, '--replicas must be a whole number.');
  const { status } = await tenure.pools.scale(name, Number(options.replicas), options);
  done('pool', name, 'scaled', { replicas: Number(options.replicas), warnings: status.warnings });
  for (const warning of status.warnings ?? []) remark(`warning: ${warning}`);
  if (options.wait) await followPool(tenure, name, options.timeout);
}

export async function rollout(
  tenure: Tenure,
  words: string[],
  options: PoolCommandOptions,
  action: RolloutAction | 'status',
): Promise<void> {
  const { name } = parseOne(withKind(words), ['pool']);
  if (action !== 'status') {
    await tenure.pools.rollout(name, action, options);
    done('pool', name, ROLLOUT[action].done);
  }
  if (action === 'status' || options.wait) await followPool(tenure, name, options.timeout);
  if (action === 'status') report({ kind: 'pool', name, outcome: 'settled' });
}

export async function history(tenure: Tenure, words: string[]): Promise<void> {
  const { name } = parseOne(withKind(words), ['pool']);
  const items = await tenure.pools.history(name);
  const rows = items.map(({ number, current, time, by, change }) => [
    `${number}${current ? ' (current)' : ''}`,
    time,
    by,
    change,
  ]);
  await answer({ items }, () => new Table().format([['REVISION', 'TIME', 'BY', 'CHANGE'], ...rows]));
}

export async function undo(
  tenure: Tenure,
  words: string[],
  options: PoolCommandOptions & { toRevision?: string },
): Promise<void> {
  const { name } = parseOne(withKind(words), ['pool']);
  const { toRevision, uid } = options;
  if (toRevision !== undefined && !/^[1-9]\d*$/.test(toRevision)) {
    throw new TenureError(400, '--to-revision must be a number from tenure rollout history.');
  }
  await tenure.pools.undo(name, {
    uid,
    toRevision: toRevision === undefined ? undefined : Number(toRevision),
  });
  done('pool', name, 'rolled back');
  if (options.wait) await followPool(tenure, name, options.timeout);
}

/** These commands take only pools, so the word `pool` may be left out. */
function withKind(words: string[]): string[] {
  return words.length === 1 && !words[0]!.includes('/') ? ['pool', ...words] : words;
}
