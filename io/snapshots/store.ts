import type { Bytes } from '../sealed-stream';

export interface StoredFile {
  /** `FOLDER/NAME`, below the store's root. */
  path: string;
  bytes: number;
}

export interface WriteOptions {
  /** Reads what the store has taken, and throws unless that is whole. The file is then not kept. */
  verify(written: Bytes): Promise<void>;
  signal?: AbortSignal;
}

/** A place for files of any size: a folder or an S3 bucket. It knows nothing of what is in them. */
export interface SnapshotStore {
  /** Its name in `snapshotStores`. The folder `snapshotsDir` has none. */
  readonly name?: string;
  /** The path or the URL by which a person finds the file. */
  locate(path: string): string;
  /** The files in the folders whose names begin like this. */
  list(folderPrefix: string): Promise<StoredFile[]>;
  /** The error for a file that does not exist has the code ENOENT. */
  read(path: string, firstBytes?: number): Bytes;
  write(path: string, content: Bytes, options: WriteOptions): Promise<void>;
  remove(path: string): Promise<void>;
}
