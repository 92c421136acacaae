import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import { pino } from 'pino';
import { stringify } from 'yaml';
import { type Machine, type Phase, Tenure } from '../../client';
import { signalFifo } from '../../io/fifo';
import { EmbeddedTemporal } from '../../workers/embedded-temporal';
import { CHANNEL } from '../../workers/temporal';
import { findTemporal } from '../../workers/temporal-binary';
import { dataFolder } from './folders';
import { recordHistories } from './histories';
import { freePort } from './ports';
import { ON_POSTGRES, PostgresTemporal } from './postgres-temporal';
import { Program } from './program';
import { eventually, until } from './waiting';

export const ROOT = join(__dirname, '..', '..');
/** TENURE_TEST_PROGRAM names another build, to see a test fail on it. */
export const PROGRAM = process.env.TENURE_TEST_PROGRAM ?? join(ROOT, 'dist/client/cli/main.js');
export const TOKEN = 'token-for-tests';

export function manifest(name: string, spec: object, labels?: Record<string, string>) {
  return { apiVersion: 'tenure/v1', kind: 'Machine', metadata: { name, labels }, spec } as never;
}

/** Tenure as a user runs it: the built program, in a folder of its own, on a real Temporal server. */
export class Installation {
  readonly programs: Program[] = [];
  program = PROGRAM;
  env: NodeJS.ProcessEnv = {
    PATH: process.env.PATH,
    TENURE_TOKEN: TOKEN,
    TENURE_TEMPORAL_BINARY: process.env.TENURE_TEMPORAL_BINARY,
  };
  readonly url: string;
  readonly tenure: Tenure;
  readonly temporal: Client;
  /** Whether `serve` runs its own Temporal, unless one was started outside. */
  embeds = !ON_POSTGRES;
  private outside?: EmbeddedTemporal | PostgresTemporal;

  private constructor(
    readonly ports: { api: number; temporal: number; ui: number },
    readonly dir: string,
  ) {
    this.env.HOME = dir;
    this.url = `http://127.0.0.1:${ports.api}`;
    this.tenure = new Tenure({ url: this.url, token: TOKEN });
    this.temporal = new Client({
      connection: Connection.lazy({ address: `127.0.0.1:${ports.temporal}`, channelArgs: CHANNEL }),
    });
  }

  static async create(dir = dataFolder()) {
    return new Installation({ api: await freePort(), temporal: await freePort(), ui: await freePort() }, dir);
  }

  configure(providers: object, file = 'tenure.yaml', port = this.ports.api, more = {}) {
    const temporal = { port: this.ports.temporal, uiPort: this.ports.ui };
    this.write(file, stringify({ listen: `127.0.0.1:${port}`, temporal, providers, ...more }));
    return this;
  }

  write(file: string, content: string | Buffer) {
    mkdirSync(dirname(join(this.dir, file)), { recursive: true });
    writeFileSync(join(this.dir, file), content);
    return join(this.dir, file);
  }

  spawn(args: string[], options: object = {}) {
    const program = new Program(process.execPath, [this.program, ...args], {
      cwd: this.dir,
      env: this.env,
      ...options,
    });
    this.programs.push(program);
    // Every change prints the line that names the installation. Only the program's own `stderr` keeps it.
    const ended = program.ended.then((all) => ({
      ...all,
      stderr: all.stderr.replace(/^Installation: .*\n/m, ''),
    }));
    return Object.assign(program, { ended });
  }

  cli(...args: string[]) {
    return this.spawn(args).ended;
  }

  async start(role: 'serve' | 'api' | 'worker' = 'serve', ...args: string[]) {
    if (!this.embeds && !this.outside) await this.startOutsideTemporal();
    return this.spawn([role, ...args]).printed(/is ready/);
  }

  /** Ends every process of Tenure's, does what is given, and serves again. */
  async restart(signal: NodeJS.Signals = 'SIGTERM', meanwhile?: () => unknown) {
    await Promise.all(this.programs.map((program) => program.stop(signal)));
    await meanwhile?.();
    return this.start();
  }

  /** Copies Temporal's database while the service is stopped. Returns how to put that copy back. */
  async backUp() {
    const [data, copy] = [join(this.dir, '.tenure'), join(this.dir, `backup-${randomUUID()}`)];
    await this.restart('SIGTERM', () => copyDatabase(data, copy));
    return () => this.restart('SIGTERM', () => copyDatabase(copy, data));
  }

  /** What the service has logged so far. */
  get log() {
    return this.programs.map(({ stderr }) => stderr).join('');
  }

  /** What the API has logged about its answers of 500. */
  get internalErrors() {
    return this.programs.flatMap(
      ({ stdout, stderr }) => (stdout + stderr).match(/^.*[A-Z]+ \/v1\S* failed.*$/gm) ?? [],
    );
  }

  /** As the Reset button in the Temporal UI does. `pick` chooses among the workflow's completed tasks. */
  async reset(workflowId: string, pick = (tasks: number[]) => tasks[0]!) {
    const { runId } = await this.temporal.workflow.getHandle(workflowId).describe();
    const { events } = await this.temporal.workflow.getHandle(workflowId, runId).fetchHistory();
    const tasks = events!.filter((event) => event.workflowTaskCompletedEventAttributes);
    await this.temporal.workflowService.resetWorkflowExecution({
      namespace: 'default',
      workflowExecution: { workflowId, runId },
      workflowTaskFinishEventId: pick(tasks.map(({ eventId }) => Number(eventId))) as never,
      requestId: randomUUID(),
      reason: 'A test.',
    });
  }

  /** Starts a Temporal server that outlives Tenure's processes, and points them at it. */
  async startOutsideTemporal(settings?: Record<string, number>) {
    const { temporal: port, ui: uiPort } = this.ports;
    this.outside = ON_POSTGRES
      ? new PostgresTemporal(this.dir, port)
      : new EmbeddedTemporal({
          binary: await findTemporal(),
          dataDir: this.dir,
          port,
          uiPort,
          settings,
          log: pino({ level: 'silent' }),
        });
    await this.outside.start();
    this.env.TEMPORAL_ADDRESS = this.outside.address;
    return this.outside;
  }

  async stopOutsideTemporal() {
    await this.outside?.stop();
    this.outside = this.env.TEMPORAL_ADDRESS = undefined;
  }

  request(method: string, path: string, body?: unknown, headers: object = {}) {
    return fetch(this.url + path, {
      method,
      headers: { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json', ...headers },
      body: typeof body === 'object' ? JSON.stringify(body) : (body as string),
    });
  }

  create(name: string, spec: object, labels?: Record<string, string>) {
    return this.tenure.machines.create(manifest(name, spec, labels));
  }

  async running(name: string, spec: object, labels?: Record<string, string>) {
    return this.reaches(await this.create(name, spec, labels), 'Running');
  }

  read({ metadata }: Machine) {
    return this.tenure.machines.get(metadata.name, metadata);
  }

  delete({ metadata: { name, uid } }: Machine, options: object = {}) {
    return this.tenure.machines.delete(name, { uid, ...options });
  }

  async deleted(machine: Machine, options: object = {}) {
    return this.reaches(await this.delete(machine, options), 'Deleted');
  }

  reaches({ metadata: { name, uid } }: Machine, phase: Phase) {
    return this.tenure.machines.waitFor(name, phase, { uid, timeoutMs: 90_000 });
  }

  /** Waits until the machine's status matches. */
  shows(machine: Machine, status: object) {
    return eventually(async () => {
      const current = await this.read(machine);
      expect(current.status).toMatchObject(status);
      return current;
    });
  }

  /** Lists lag. This waits until one has so many machines, each in the phase that a single read gives. */
  listed(length: number, filter?: Parameters<Tenure['machines']['list']>[0]) {
    const phases = (machines: Machine[]) => machines.map(({ status }) => status.phase);
    return eventually(async () => {
      const machines = await this.tenure.machines.list(filter);
      expect(machines).toHaveLength(length);
      expect(phases(machines)).toEqual(phases(await Promise.all(machines.map((each) => this.read(each)))));
      return machines;
    });
  }

  /** Waits until the machine's create has asked its current activity to stop. */
  untilCreateStops({ metadata }: Machine) {
    return until(async () => {
      const { events } = await this.temporal.workflow.getHandle(`create/${metadata.uid}`).fetchHistory();
      return events!.some((event) => event.activityTaskCancelRequestedEventAttributes);
    });
  }

  async workflowStatus(id: string) {
    const run = await this.temporal.workflow
      .getHandle(id)
      .describe()
      .catch(() => undefined);
    return run?.status.name;
  }

  async expectNoOpenWorkflow({ metadata: { name, uid } }: Machine) {
    await eventually(async () => {
      const statuses = await Promise.all(
        [`machine/${name}`, `create/${uid}`, `delete/${uid}`].map((id) => this.workflowStatus(id)),
      );
      expect(statuses).not.toContain('RUNNING');
    });
  }

  /** Every history in the namespace and every line that was logged, as text. */
  async everythingRecorded() {
    const texts = this.programs.map(({ stdout, stderr }) => stdout + stderr);
    // Without the client's help, which would try to read encrypted memos.
    const { executions } = await this.temporal.workflowService.listWorkflowExecutions({
      namespace: 'default',
      pageSize: 1_000,
    });
    for (const { execution } of executions) {
      const history = await this.temporal.workflow
        .getHandle(execution!.workflowId!, execution!.runId!)
        .fetchHistory();
      const strings = (value: unknown): string[] =>
        value instanceof Uint8Array || Buffer.isBuffer(value)
          ? [Buffer.from(value).toString()]
          : typeof value === 'object' && value
            ? Object.values(value).flatMap(strings)
            : [String(value)];
      texts.push(strings(history).join('\n'));
    }
    return texts.join('\n');
  }

  /** Saves the histories as they are now, if `npm run record` runs the test. */
  async record() {
    if (process.env.TENURE_RECORD) await recordHistories(this.temporal);
  }

  async close() {
    await this.record();
    await this.temporal.connection.close();
    await Promise.all(this.programs.map((program) => program.stop('SIGKILL')));
    // The answer itself only points to the log, which is about to go.
    for (const line of this.internalErrors) console.error(line);
    await this.stopOutsideTemporal();
    stopLocalInstances(join(this.dir, '.tenure'));
    await eventually(() => rmSync(this.dir, { recursive: true, force: true }));
  }
}

export function copyDatabase(from: string, to: string) {
  mkdirSync(to, { recursive: true });
  for (const file of [
    'temporal.db',
    'temporal.db-wal',
    'temporal.db-shm',
    'temporal.db-journal',
    'postgres',
  ]) {
    rmSync(join(to, file), { recursive: true, force: true });
    if (existsSync(join(from, file))) execFileSync('cp', ['-pR', join(from, file), to]);
  }
}

export function stopLocalInstances(dataDir: string) {
  const instances = join(dataDir, 'instances');
  if (!existsSync(instances)) return;
  for (const file of readdirSync(instances, { recursive: true }) as string[]) {
    if (file.endsWith('console')) signalFifo(join(instances, file), 'stop\n');
  }
}
