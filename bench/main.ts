// Measures the built program on a real Temporal server. `npm run bench -- machines` runs one part.
import { cpus } from 'node:os';
import installPrograms from '../test/support/programs';
import { machines } from './machines';

const PARTS: Record<string, () => Promise<void>> = { machines };

async function main(): Promise<void> {
  await installPrograms();
  console.log(`${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}\n`);
  const wanted = process.argv.slice(2);
  for (const [name, part] of Object.entries(PARTS)) {
    if (wanted.length === 0 || wanted.includes(name)) await part();
  }
}

void main().then(() => process.exit(0));
