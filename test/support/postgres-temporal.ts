// Temporal as production runs it: the server's four services on PostgreSQL, with its default settings.
import { type ChildProcess, execFileSync, spawn, type SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, chownSync, existsSync, mkdirSync, openSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Connection } from '@temporalio/client';
import { stringify } from 'yaml';
import { freePort } from './ports';
import { until } from './waiting';

/** With this set, every installation runs on PostgreSQL unless its test asks for the embedded server. */
export const ON_POSTGRES = Boolean(process.env.TENURE_TEST_POSTGRES);

/** PostgreSQL refuses to run as root. */
const OWNER = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : undefined;
const SCHEMAS = { temporal: 'temporal', temporal_visibility: 'visibility' };

const postgresProgram = (name: string) =>
  join('/usr/lib/postgresql', readdirSync('/usr/lib/postgresql').sort().at(-1)!, 'bin', name);
const temporalProgram = (name: string) => join(process.env.TENURE_TEST_TEMPORAL_SERVER!, name);

/** A process that is started again whenever it ends, as its service manager would do. */
class Supervised {
  child?: ChildProcess;
  private stopping = false;

  constructor(
    private readonly command: string[],
    private readonly logFile: string,
    private readonly options: SpawnOptions = {},
  ) {}

  start() {
    if (this.stopping) return this;
    const log = openSync(this.logFile, 'a');
    this.child = spawn(this.command[0]!, this.command.slice(1), {
      ...this.options,
      stdio: ['ignore', log, log],
    });
    this.child.once('exit', () => void sleep(500).then(() => this.start()));
    return this;
  }

  async stop(signal: NodeJS.Signals) {
    this.stopping = true;
    const { child } = this;
    if (child?.kill(signal)) await once(child, 'exit');
  }
}

export class PostgresTemporal {
  readonly address: string;
  database!: Supervised;
  private server?: Supervised;

  constructor(
    private readonly dir: string,
    private readonly port: number,
  ) {
    this.address = `127.0.0.1:${port}`;
  }

  get child() {
    return this.server?.child;
  }

  async start() {
    const { dir } = this;
    const [data, port] = [join(dir, 'postgres'), String(await freePort())];
    const isNew = !existsSync(data);
    if (isNew) {
      chmodSync(dir, 0o711);
      mkdirSync(data);
      if (OWNER) chownSync(data, OWNER.uid, OWNER.gid);
      execFileSync(postgresProgram('initdb'), ['-D', data, '-U', 'temporal', '-A', 'trust'], {
        ...OWNER,
        cwd: data,
      });
    }
    const postgres = [
      postgresProgram('postgres'),
      '-D',
      data,
      '-p',
      port,
      '-h',
      '127.0.0.1',
      '-k',
      '',
      '-N',
      '200',
    ];
    this.database = new Supervised(postgres, join(dir, 'postgres.log'), { ...OWNER, cwd: data }).start();
    await until(() => execFileSync(postgresProgram('pg_isready'), ['-h', '127.0.0.1', '-p', port]));
    if (isNew) createSchemas(port);

    const config = join(dir, 'temporal-server.yaml');
    writeFileSync(config, stringify(await serverConfig(port, this.port)));
    const server = [temporalProgram('server'), '--config-file', config, '--allow-no-auth', 'start'];
    this.server = new Supervised(server, join(dir, 'temporal.log')).start();
    await this.untilServing(isNew);
  }

  async stop() {
    await this.server?.stop('SIGKILL');
    await this.database.stop('SIGINT');
  }

  private async untilServing(isNew: boolean) {
    const connection = await until(() =>
      Connection.connect({ address: this.address, connectTimeout: 1_000 }),
    );
    const namespace = 'default';
    const { workflowService } = connection;
    const workflowExecutionRetentionPeriod = { seconds: (30 * 86_400) as never };
    if (isNew) {
      await until(() => workflowService.registerNamespace({ namespace, workflowExecutionRetentionPeriod }));
    }
    await until(() => workflowService.countWorkflowExecutions({ namespace }));
    await connection.close();
  }
}

function createSchemas(port: string) {
  for (const [database, schema] of Object.entries(SCHEMAS)) {
    const sql = (...args: string[]) =>
      execFileSync(
        temporalProgram('sql'),
        [
          '--plugin',
          'postgres12',
          '--ep',
          '127.0.0.1',
          '-p',
          port,
          '-u',
          'temporal',
          '--db',
          database,
          ...args,
        ],
        { stdio: 'pipe' },
      );
    sql('create');
    sql('setup-schema', '-v', '0.0');
    sql('update-schema', '--schema-name', `postgresql/v12/${schema}`);
  }
}

async function serverConfig(databasePort: string, frontendPort: number) {
  const datastore = (databaseName: string) => ({
    sql: {
      pluginName: 'postgres12',
      databaseName,
      connectAddr: `127.0.0.1:${databasePort}`,
      connectProtocol: 'tcp',
      user: 'temporal',
      maxConns: 10,
      maxIdleConns: 10,
    },
  });
  const service = async (grpcPort?: number) => ({
    rpc: {
      grpcPort: grpcPort ?? (await freePort()),
      membershipPort: await freePort(),
      bindOnLocalHost: true,
    },
  });
  return {
    log: { stdout: true, level: 'error' },
    persistence: {
      defaultStore: 'temporal',
      visibilityStore: 'temporal_visibility',
      numHistoryShards: 4,
      datastores: Object.fromEntries(Object.keys(SCHEMAS).map((name) => [name, datastore(name)])),
    },
    global: { membership: { broadcastAddress: '127.0.0.1' } },
    services: {
      frontend: await service(frontendPort),
      matching: await service(),
      history: await service(),
      worker: await service(),
    },
    clusterMetadata: {
      failoverVersionIncrement: 10,
      masterClusterName: 'active',
      currentClusterName: 'active',
      clusterInformation: {
        active: { enabled: true, initialFailoverVersion: 1, rpcAddress: `127.0.0.1:${frontendPort}` },
      },
    },
  };
}
