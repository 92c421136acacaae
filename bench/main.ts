// Measures the built program on a real Temporal server. `npm run bench -- machines` runs one part.
import { cpus } from 'node:os';
import installPrograms from '../test/support/programs';

async function main(): Promise<void> {
  await installPrograms();
  console.log(`${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}\n`);
  // Loaded only now, because they look for those programs as they load.
  const parts = {
    ...(await import('./adoption')),
    ...(await import('./audit')),
    ...(await import('./bulk')).sections,
    ...(await import('./capacity')),
    ...(await import('./clusters')),
    ...(await import('./fleet')),
    ...(await import('./gitops')),
    ...(await import('./idle')),
    ...(await import('./libvirt')),
    ...(await import('./machines')),
    ...(await import('./nodes')),
    ...(await import('./notifications')),
    ...(await import('./pools')),
    ...(await import('./proxmox')),
    ...(await import('./restore')),
    ...(await import('./speed')),
    ...(await import('./readers')),
    ...(await import('./upkeep')),
  };
  const wanted = process.argv.slice(2);
  for (const name of [
    'adoption',
    'audit',
    'bulk-pool',
    'bulk-list',
    'bulk-plain',
    'bulk-large',
    'capacity',
    'clusters',
    'fleet',
    'gitops',
    'idle',
    'libvirt',
    'machines',
    'nodes',
    'notifications',
    'pools',
    'proxmox',
    'restore',
    'snapshots',
    'speed',
    'readers',
    'upkeep',
  ] as const) {
    const isWanted = wanted.length === 0 || wanted.includes(name) || wanted.includes(name.split('-')[0]!);
    if (!isWanted) continue;
    // A part that fails must not cost the figures of those after it.
    await parts[name]().catch((error: unknown) => {
      console.error(`The part ${name} has failed.`, error);
      process.exitCode = 1;
    });
  }
}

void main().then(() => process.exit());
