import { TenureError } from '../../model/problem';
import type { Tenure } from '..';
import { print } from './output';
import { parseOne } from './resources';

/** `words` are those after `get kubeconfig`. */
export async function kubeconfig(tenure: Tenure, words: string[], { ttl }: { ttl?: string }): Promise<void> {
  const [name, ...others] = words.filter(Boolean);
  if (!name || others.length > 0) throw new TenureError(400, 'Name one cluster: tenure get kubeconfig NAME');
  process.stdout.write((await tenure.clusters.kubeconfig(name, { ttl })).kubeconfig);
}

export async function snapshot(
  tenure: Tenure,
  words: string[],
  { timeout }: { timeout?: number },
): Promise<void> {
  const { name } = parseOne(words, ['cluster']);
  const { file } = await tenure.clusters.snapshot(name, { timeoutMs: timeout });
  print(`cluster/${name} snapshot saved as ${file}`);
}
