import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CreateBucketCommand, S3Client } from '@aws-sdk/client-s3';
import { freePort } from './ports';
import { Program } from './program';
import { eventually } from './waiting';

const PROGRAMS = process.env.TENURE_TEST_SEAWEEDFS;
export const S3_MISSING = !PROGRAMS && "conda-forge's SeaweedFS, which needs micromamba";

const [BUCKET, ID, SECRET] = ['tenure', 'tenure-test', 'a-secret-for-the-test'];

/** A real S3 server on loopback, which checks signatures, with one bucket. */
export class S3Server {
  /** The secrets that {@link settings} names. */
  static readonly secrets = { 's3-id': ID, 's3-secret': SECRET };

  private constructor(
    readonly port: number,
    readonly program: Program,
  ) {}

  static async start(dir: string) {
    const [data, identities] = [join(dir, 'seaweedfs'), join(dir, 'identities.json')];
    const credentials = [{ accessKey: ID, secretKey: SECRET }];
    mkdirSync(data, { recursive: true });
    writeFileSync(
      identities,
      JSON.stringify({
        identities: [{ name: ID, credentials, actions: ['Admin', 'Read', 'Write', 'List'] }],
      }),
    );
    const port = await freePort();
    const ports = [`-s3.port=${port}`];
    for (const part of ['master.port', 'volume.port', 'filer.port']) {
      ports.push(`-${part}=${await freePort()}`, `-${part}.grpc=${await freePort()}`);
    }
    const program = new Program(
      join(PROGRAMS!, 'weed'),
      [
        ...'server -s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3.port.iceberg=0 -master.telemetry=false'.split(
          ' ',
        ),
        ...'-master.volumeSizeLimitMB=1024 -volume.max=16 -volume.minFreeSpace=0 -master.electionTimeout=200ms'.split(
          ' ',
        ),
        ...[`-dir=${data}`, `-s3.config=${identities}`, `-s3.port.grpc=${await freePort()}`, ...ports],
      ],
      { cwd: data },
    );
    const server = new S3Server(port, program);
    const { endpoint, region } = server.settings;
    const client = new S3Client({
      endpoint,
      region,
      forcePathStyle: true,
      credentials: { accessKeyId: ID, secretAccessKey: SECRET },
    });
    await eventually(() => client.send(new CreateBucketCommand({ Bucket: BUCKET })), 90_000).finally(() =>
      client.destroy(),
    );
    return server;
  }

  /** Its entry in `snapshotStores`. */
  get settings() {
    const accessKey = { id: { secret: 's3-id' }, secret: { secret: 's3-secret' } };
    return {
      type: 's3',
      endpoint: `http://127.0.0.1:${this.port}`,
      bucket: BUCKET,
      region: 'eu-west-1',
      accessKey,
    };
  }

  stop() {
    return this.program.stop('SIGKILL');
  }
}
