// Measures the built program on a real Temporal server. `npm run bench -- machines` runs one part.
import { cpus } from 'node:os';
import { findTemporal } from '../workers/temporal-binary';
import { machines } from './machines';

const PARTS: Record<string, () => Promise<void>> = { machines };

async function main(): Promise<void> {
  process.env.TENURE_TEMPORAL_BINARY = await findTemporal({ announce: console.log });
  console.log(`${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}\n`);
  const wanted = process.argv.slice(2);
  for (const [name, part] of Object.entries(PARTS)) {
    if (wanted.length === 0 || wanted.includes(name)) await part();
  }
}

void main().then(() => process.exit(0));
