import { TenureError } from '../../model/problem';
import type { Tenure } from '..';
import { print, printData } from './output';
import { report } from './report';
import { parseOne } from './resources';

/** `words` are those after `get kubeconfig`. */
export async function kubeconfig(
  tenure: Tenure,
  words: string[],
  { ttl, output }: { ttl?: string; output?: string },
): Promise<void> {
  const [name, ...others] = words.filter(Boolean);
  if (!name || others.length > 0) throw new TenureError(400, 'Name one cluster: tenure get kubeconfig NAME');
  const issued = await tenure.clusters.kubeconfig(name, { ttl });
  // A kubeconfig is YAML as it is.
  if (output === 'json') return printData(output, (await import('yaml')).parse(issued.kubeconfig));
  process.stdout.write(issued.kubeconfig);
}

export async function snapshot(
  tenure: Tenure,
  words: string[],
  { timeout }: { timeout?: number },
): Promise<void> {
  const { name } = parseOne(words, ['cluster']);
  const snapshot = await tenure.clusters.snapshot(name, { timeoutMs: timeout });
  print(`cluster/${name} snapshot saved as ${snapshot.file}`);
  report({ kind: 'cluster', name, outcome: 'snapshot saved', snapshot });
}
