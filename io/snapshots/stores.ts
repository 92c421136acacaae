import { resolve } from 'node:path';
import type { StoreSettings } from '../../model/cluster/snapshots/stores';
import { TenureError } from '../../model/problem';
import type { Secrets } from '../secrets';
import { FolderStore } from './folder';
import type { SnapshotStore } from './store';

interface Settings {
  snapshotsDir: string;
  snapshotStores: Record<string, StoreSettings>;
  baseDir: string;
  secrets: Secrets;
}

/** The folder `snapshotsDir`, and the stores that the configuration names. */
export class SnapshotStores {
  constructor(private readonly settings: Settings) {}

  get names(): string[] {
    return Object.keys(this.settings.snapshotStores);
  }

  /** Without a name, it returns the folder `snapshotsDir`. */
  async get(name?: string): Promise<SnapshotStore> {
    const { snapshotsDir, snapshotStores, baseDir, secrets } = this.settings;
    if (name === undefined) return new FolderStore(snapshotsDir);
    if (!this.names.includes(name)) {
      throw new TenureError(
        409,
        `The configuration has no snapshot store ${name}. Add it to snapshotStores.`,
      );
    }
    const settings = snapshotStores[name]!;
    if (settings.type === 'folder') return new FolderStore(resolve(baseDir, settings.path), name);
    // The SDK takes time and memory to load, and most installations never need it.
    return new (await import('./s3')).S3Store(settings, name, secrets);
  }
}
