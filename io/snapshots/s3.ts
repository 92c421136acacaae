import { Readable } from 'node:stream';
import { DeleteObjectCommand, GetObjectCommand, paginateListObjectsV2, S3Client } from '@aws-sdk/client-s3';
import { Upload } from '@aws-sdk/lib-storage';
import type { S3Settings } from '../../model/cluster/snapshots/stores';
import { codeOf, messageOf } from '../../model/problem';
import type { Bytes } from '../sealed-stream';
import type { Secrets } from '../secrets';
import type { SnapshotStore, StoredFile, WriteOptions } from './store';

/** An upload holds a few parts in memory. These are the smallest that S3 allows, and reach to 48 GiB. */
const UPLOAD = { partSize: 5 * 2 ** 20, queueSize: 1 };
const TIMEOUTS = { connectionTimeout: 3_000, socketTimeout: 60_000 };

export class S3Store implements SnapshotStore {
  private readonly root: string;

  constructor(
    private readonly settings: S3Settings,
    readonly name: string,
    private readonly secrets: Secrets,
  ) {
    this.root = settings.prefix ? `${settings.prefix}/` : '';
  }

  locate(path: string): string {
    return `s3://${this.settings.bucket}/${this.root}${path}`;
  }

  async list(folderPrefix: string): Promise<StoredFile[]> {
    const client = this.connect();
    const files: StoredFile[] = [];
    try {
      const request = { Bucket: this.settings.bucket, Prefix: this.root + folderPrefix };
      for await (const { Contents = [] } of paginateListObjectsV2({ client }, request)) {
        files.push(
          ...Contents.map(({ Key, Size }) => ({ path: Key!.slice(this.root.length), bytes: Size! })),
        );
      }
      return files;
    } catch (error) {
      throw this.failure('list', folderPrefix, error);
    } finally {
      client.destroy();
    }
  }

  async *read(path: string, firstBytes?: number): Bytes {
    const client = this.connect();
    try {
      const Range = firstBytes ? `bytes=0-${firstBytes - 1}` : undefined;
      yield* (await client.send(new GetObjectCommand({ ...this.objectAt(path), Range }))).Body as Readable;
    } catch (error) {
      throw this.failure('read', path, error);
    } finally {
      client.destroy();
    }
  }

  /** S3 shows an object only once its upload is complete, so it needs no draft. */
  async write(path: string, content: Bytes, options: WriteOptions): Promise<void> {
    const client = this.connect();
    const Body = Readable.from(content, { objectMode: false, signal: options.signal });
    try {
      await new Upload({ client, params: { ...this.objectAt(path), Body }, ...UPLOAD }).done();
    } catch (error) {
      throw error === Body.errored ? error : this.failure('write', path, error);
    } finally {
      Body.destroy();
      client.destroy();
    }
    await options.verify(this.read(path)).catch(async (error: unknown) => {
      await this.remove(path);
      throw error;
    });
  }

  async remove(path: string): Promise<void> {
    const client = this.connect();
    try {
      await client.send(new DeleteObjectCommand(this.objectAt(path)));
    } catch (error) {
      throw this.failure('remove', path, error);
    } finally {
      client.destroy();
    }
  }

  private objectAt(path: string): { Bucket: string; Key: string } {
    return { Bucket: this.settings.bucket, Key: this.root + path };
  }

  /** Each call has a client of its own, so that it reads the access key anew and leaves no connection open. */
  private connect(): S3Client {
    const { endpoint, region, profile, accessKey, pathStyle = endpoint !== undefined } = this.settings;
    return new S3Client({
      endpoint,
      region,
      profile,
      forcePathStyle: pathStyle,
      credentials:
        accessKey &&
        (async () => ({
          accessKeyId: await this.secrets.line(accessKey.id),
          secretAccessKey: await this.secrets.line(accessKey.secret),
        })),
      // Many servers other than AWS refuse the SDK's newer checksums, and the seal covers every byte anyway.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
      requestHandler: TIMEOUTS,
    });
  }

  private failure(verb: string, path: string, error: unknown): Error {
    const cause = messageOf(error) || String(codeOf(error));
    const code = error instanceof Error && error.name === 'NoSuchKey' ? 'ENOENT' : undefined;
    const message = `The snapshot store ${this.name} cannot ${verb} ${this.locate(path)}: ${cause}`;
    return Object.assign(new Error(message), { code });
  }
}
